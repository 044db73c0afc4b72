\name{then_postprocess}
\alias{then_postprocess}
\alias{make_chain_pm}
\alias{make_cdf}
\alias{then_cdf}
\alias{make_consistent_b_ary_tree}
\alias{then_consistent_b_ary_tree}
\alias{make_quantiles_from_counts}
\alias{then_quantiles_from_counts}
\title{Compute with a Release}
\description{
A function that follows a measurement costs nothing. Three are built in: cumulative shares from
noisy counts, the leaves of a noisy tree of sums, and quantiles from noisy counts.
}
\usage{
then_postprocess(lhs, f)
make_chain_pm(postprocess1, measurement0)
make_cdf()
then_cdf(lhs)
make_consistent_b_ary_tree(branching_factor)
then_consistent_b_ary_tree(lhs, branching_factor)
make_quantiles_from_counts(bin_edges, alphas, interpolation = "linear")
then_quantiles_from_counts(lhs, bin_edges, alphas, interpolation = "linear")
}
\arguments{
  \item{lhs, measurement0}{A measurement.}
  \item{f, postprocess1}{A function of its release.}
  \item{branching_factor}{That of the tree.}
  \item{bin_edges}{The edges of the bins that were counted.}
  \item{alphas}{The ranks of the quantiles.}
  \item{interpolation}{\code{"linear"} or \code{"nearest"}.}
}
\value{
A measurement or, from the \code{make_} form of those three, a function.
}
\examples{
space <- c(vector_domain(atom_domain(.T = f64)), symmetric_distance())
(space |> then_count() |> then_laplace(2) |> then_postprocess(abs))(arg = 1)
}
