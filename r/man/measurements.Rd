\name{measurements}
\alias{measurements}
\alias{make_laplace}
\alias{then_laplace}
\alias{make_gaussian}
\alias{then_gaussian}
\alias{make_laplace_threshold}
\alias{then_laplace_threshold}
\alias{make_gaussian_threshold}
\alias{then_gaussian_threshold}
\alias{make_noisy_max}
\alias{then_noisy_max}
\alias{make_noisy_top_k}
\alias{then_noisy_top_k}
\alias{make_private_quantile}
\alias{then_private_quantile}
\alias{make_randomized_response_bool}
\alias{then_randomized_response_bool}
\alias{make_randomized_response}
\alias{then_randomized_response}
\alias{make_randomized_response_bitvec}
\alias{then_randomized_response_bitvec}
\alias{estimate_randomized_response}
\alias{estimate_randomized_response_bitvec}
\alias{estimate_randomized_response_bool}
\title{Measurements}
\description{
A measurement adds noise, and its map gives the privacy loss. One that you call yourself keeps no
budget, so each call loses that much again. Call a step with \code{arg = x} to run it, with
\code{d_in =} for its map, and with \code{d_in =} and \code{d_out =} to check that pair. A name
such as \code{"input_domain"} gives that part of it.
}
\usage{
make_laplace(input_domain, input_metric, scale)
then_laplace(lhs, scale)
make_gaussian(input_domain, input_metric, scale)
then_gaussian(lhs, scale)
make_laplace_threshold(input_domain, input_metric, scale, threshold)
then_laplace_threshold(lhs, scale, threshold)
make_gaussian_threshold(input_domain, input_metric, scale, threshold)
then_gaussian_threshold(lhs, scale, threshold)
make_noisy_max(input_domain, input_metric, output_measure, scale, negate = FALSE)
then_noisy_max(lhs, output_measure, scale, negate = FALSE)
make_noisy_top_k(input_domain, input_metric, output_measure, k, scale, negate = FALSE)
then_noisy_top_k(lhs, output_measure, k, scale, negate = FALSE)
make_private_quantile(input_domain, input_metric, output_measure, candidates, alpha,
  scale)
then_private_quantile(lhs, output_measure, candidates, alpha, scale)
make_randomized_response_bool(prob)
then_randomized_response_bool(lhs, prob)
make_randomized_response(categories, prob)
then_randomized_response(lhs, categories, prob)
make_randomized_response_bitvec(input_domain, input_metric, f)
then_randomized_response_bitvec(lhs, f)
estimate_randomized_response(answers, categories, prob, alpha = 0.05)
estimate_randomized_response_bitvec(answers, f, alpha = 0.05)
estimate_randomized_response_bool(answers, prob, alpha = 0.05)
}
\arguments{
  \item{input_domain, input_metric}{The space that the step takes.}
  \item{lhs}{The space or the chain that the step follows.}
  \item{scale}{The scale of the noise.}
  \item{threshold}{A key is kept if its noisy value is above this.}
  \item{output_measure}{\code{max_divergence()} or \code{zero_concentrated_divergence()}.}
  \item{negate}{Whether the least score is the best.}
  \item{k}{How many positions to pick. They count from 0.}
  \item{candidates}{The possible answers.}
  \item{alpha}{The rank of a quantile, or the chance that the interval of an estimate misses.}
  \item{prob}{The chance of the true answer.}
  \item{categories}{The answers that a person can give.}
  \item{f}{The chance that a bit is replaced by a fair coin.}
  \item{answers}{The randomized answers of many people.}
}
\value{
A measurement. The \code{estimate_} functions give a data frame of the population's shares, with
intervals.
}
\examples{
space <- c(vector_domain(atom_domain(.T = f64)), symmetric_distance())
noisy <- space |> then_count() |> then_laplace(scale = 2)
noisy(arg = c(1, 25))
noisy(d_in = 1)
}
