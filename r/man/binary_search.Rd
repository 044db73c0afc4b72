\name{binary_search}
\alias{binary_search}
\alias{binary_search_chain}
\alias{binary_search_param}
\alias{accuracy_to_discrete_gaussian_scale}
\alias{accuracy_to_discrete_laplacian_scale}
\alias{accuracy_to_gaussian_scale}
\alias{accuracy_to_laplacian_scale}
\alias{discrete_gaussian_scale_to_accuracy}
\alias{discrete_laplacian_scale_to_accuracy}
\alias{gaussian_scale_to_accuracy}
\alias{laplacian_scale_to_accuracy}
\title{Find a Scale}
\description{
\code{binary_search} finds the value that passes a test, next to one that fails.
\code{binary_search_param} finds the parameter at which a chain just passes its check, and
\code{binary_search_chain} gives that chain. The others convert between the scale of noise and
the error that it passes with the chance \code{alpha}.
}
\usage{
binary_search(predicate, bounds = NULL, .T = NULL, return_sign = FALSE)
binary_search_chain(make_chain, d_in, d_out, bounds = NULL, .T = NULL)
binary_search_param(make_chain, d_in, d_out, bounds = NULL, .T = NULL)
accuracy_to_discrete_gaussian_scale(accuracy, alpha)
accuracy_to_discrete_laplacian_scale(accuracy, alpha)
accuracy_to_gaussian_scale(accuracy, alpha)
accuracy_to_laplacian_scale(accuracy, alpha)
discrete_gaussian_scale_to_accuracy(scale, alpha)
discrete_laplacian_scale_to_accuracy(scale, alpha)
gaussian_scale_to_accuracy(scale, alpha)
laplacian_scale_to_accuracy(scale, alpha)
}
\arguments{
  \item{predicate}{A function of a number that gives \code{TRUE} or \code{FALSE}.}
  \item{make_chain}{A function of a number that gives a chain.}
  \item{d_in, d_out}{The distance between neighbours, and the most loss to allow.}
  \item{bounds}{Two numbers to search between.}
  \item{.T}{The type of the number, if it is not that of the bounds.}
  \item{return_sign}{Whether to give 1 too if larger values pass, and else -1.}
  \item{scale, accuracy, alpha}{The scale of the noise, an error, and the chance of a larger
    one.}
}
\value{
A number or a chain.
}
\examples{
space <- c(vector_domain(atom_domain(.T = f64)), symmetric_distance())
binary_search_param(function(s) space |> then_count() |> then_laplace(s), d_in = 1, d_out = 0.5)
}
