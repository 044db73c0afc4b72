\name{combinators}
\alias{combinators}
\alias{make_composition}
\alias{make_adaptive_composition}
\alias{then_adaptive_composition}
\alias{make_fully_adaptive_composition}
\alias{then_fully_adaptive_composition}
\alias{make_privacy_filter}
\alias{make_approximate}
\alias{then_approximate}
\alias{make_pureDP_to_zCDP}
\alias{then_pureDP_to_zCDP}
\alias{make_zCDP_to_approxDP}
\alias{then_zCDP_to_approxDP}
\alias{make_fix_delta}
\alias{then_fix_delta}
\alias{make_poisson_amplification}
\alias{then_poisson_amplification}
\alias{make_select_private_candidate}
\alias{then_select_private_candidate}
\alias{make_chain_tt}
\alias{make_chain_mt}
\title{Combine and Convert Measurements}
\description{
These make one measurement of several, or state its loss in another measure.
}
\usage{
make_composition(measurements)
make_adaptive_composition(input_domain, input_metric, output_measure, d_in, d_mids)
then_adaptive_composition(lhs, output_measure, d_in, d_mids)
make_fully_adaptive_composition(input_domain, input_metric, output_measure)
then_fully_adaptive_composition(lhs, output_measure)
make_privacy_filter(odometer, d_in, d_out)
make_approximate(measurement)
then_approximate(lhs)
make_pureDP_to_zCDP(measurement)
then_pureDP_to_zCDP(lhs)
make_zCDP_to_approxDP(measurement)
then_zCDP_to_approxDP(lhs)
make_fix_delta(measurement, delta)
then_fix_delta(lhs, delta)
make_poisson_amplification(measurement, rate)
then_poisson_amplification(lhs, rate)
make_select_private_candidate(measurement, stop_probability, threshold)
then_select_private_candidate(lhs, stop_probability, threshold)
make_chain_tt(transformation1, transformation0)
make_chain_mt(measurement1, transformation0)
}
\arguments{
  \item{input_domain, input_metric}{The space that the step takes.}
  \item{lhs}{The space or the chain that the step follows.}
  \item{measurements}{A list of measurements on one space.}
  \item{measurement}{A measurement.}
  \item{output_measure}{The measure of the losses.}
  \item{d_in, d_out}{The distance between neighbours, and the most loss to allow.}
  \item{d_mids}{The loss of each query, in order.}
  \item{odometer}{What \code{make_fully_adaptive_composition} gives.}
  \item{delta}{The delta at which to state the loss.}
  \item{rate}{The chance that a row is in the secret sample.}
  \item{stop_probability, threshold}{The chance of giving up after each try, and the score that a
    candidate must reach.}
  \item{transformation0, transformation1, measurement1}{Steps to run in the order of their
    numbers.}
}
\value{
A measurement, an odometer or, from \code{make_chain_tt}, a transformation. Running an adaptive
composition gives a queryable. Call that with \code{query = measurement}, or with \code{d_in =}
for its loss so far. The map of \code{make_zCDP_to_approxDP} gives a curve, which is called with
\code{epsilon =} or \code{delta =}.
}
\examples{
space <- c(vector_domain(atom_domain(.T = f64)), symmetric_distance())
count <- space |> then_count() |> then_laplace(2)
make_composition(list(count, count))(d_in = 1)
}
