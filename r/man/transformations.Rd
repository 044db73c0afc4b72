\name{transformations}
\alias{transformations}
\alias{make_split_lines}
\alias{then_split_lines}
\alias{make_split_records}
\alias{then_split_records}
\alias{make_split_dataframe}
\alias{then_split_dataframe}
\alias{make_select_column}
\alias{then_select_column}
\alias{make_cast}
\alias{then_cast}
\alias{make_cast_default}
\alias{then_cast_default}
\alias{make_impute_constant}
\alias{then_impute_constant}
\alias{make_is_null}
\alias{then_is_null}
\alias{make_is_equal}
\alias{then_is_equal}
\alias{make_find}
\alias{then_find}
\alias{make_find_bin}
\alias{then_find_bin}
\alias{make_index}
\alias{then_index}
\alias{make_clamp}
\alias{then_clamp}
\alias{make_drop_null}
\alias{then_drop_null}
\alias{make_resize}
\alias{then_resize}
\alias{make_count}
\alias{then_count}
\alias{make_count_distinct}
\alias{then_count_distinct}
\alias{make_count_by}
\alias{then_count_by}
\alias{make_count_by_categories}
\alias{then_count_by_categories}
\alias{make_sum}
\alias{then_sum}
\alias{make_mean}
\alias{then_mean}
\alias{make_variance}
\alias{then_variance}
\alias{make_quantile_score_candidates}
\alias{then_quantile_score_candidates}
\alias{make_b_ary_tree}
\alias{then_b_ary_tree}
\alias{choose_branching_factor}
\title{Transformations}
\description{
A transformation prepares data for a measurement, and bounds how far its outputs move. It
protects nothing until noise follows it. \code{make_} builds a step, and \code{then_} adds it to
a chain. Call a step with \code{arg = x} to run it, with \code{d_in =} for its map, and with
\code{d_in =} and \code{d_out =} to check that pair. A name such as \code{"input_domain"} gives
that part of it.
}
\usage{
make_split_lines()
then_split_lines(lhs)
make_split_records(separator)
then_split_records(lhs, separator)
make_split_dataframe(separator, col_names)
then_split_dataframe(lhs, separator, col_names)
make_select_column(key, .TOA = NULL)
then_select_column(lhs, key, .TOA = NULL)
make_cast(input_domain, input_metric, .TOA)
then_cast(lhs, .TOA)
make_cast_default(input_domain, input_metric, .TOA)
then_cast_default(lhs, .TOA)
make_impute_constant(input_domain, input_metric, constant)
then_impute_constant(lhs, constant)
make_is_null(input_domain, input_metric)
then_is_null(lhs)
make_is_equal(input_domain, input_metric, value)
then_is_equal(lhs, value)
make_find(input_domain, input_metric, categories)
then_find(lhs, categories)
make_find_bin(input_domain, input_metric, edges)
then_find_bin(lhs, edges)
make_index(input_domain, input_metric, categories, null)
then_index(lhs, categories, null)
make_clamp(input_domain, input_metric, bounds, nan = NULL)
then_clamp(lhs, bounds, nan = NULL)
make_drop_null(input_domain, input_metric)
then_drop_null(lhs)
make_resize(input_domain, input_metric, size, constant)
then_resize(lhs, size, constant)
make_count(input_domain, input_metric, .TO = NULL)
then_count(lhs, .TO = NULL)
make_count_distinct(input_domain, input_metric, .TO = NULL)
then_count_distinct(lhs, .TO = NULL)
make_count_by(input_domain, input_metric, .TV = NULL)
then_count_by(lhs, .TV = NULL)
make_count_by_categories(input_domain, input_metric, categories, null_category = TRUE,
  .MO = NULL, .TOA = NULL)
then_count_by_categories(lhs, categories, null_category = TRUE, .MO = NULL,
  .TOA = NULL)
make_sum(input_domain, input_metric)
then_sum(lhs)
make_mean(input_domain, input_metric)
then_mean(lhs)
make_variance(input_domain, input_metric, ddof = 1)
then_variance(lhs, ddof = 1)
make_quantile_score_candidates(input_domain, input_metric, candidates, alpha)
then_quantile_score_candidates(lhs, candidates, alpha)
make_b_ary_tree(input_domain, input_metric, leaf_count, branching_factor)
then_b_ary_tree(lhs, leaf_count, branching_factor)
choose_branching_factor(size_guess)
}
\arguments{
  \item{input_domain, input_metric}{The space that the step takes.}
  \item{lhs}{The space or the chain that the step follows.}
  \item{separator}{The text between fields.}
  \item{col_names}{The names of the columns.}
  \item{key}{One of those names.}
  \item{.TOA, .TO, .TV}{The type of the output.}
  \item{.MO}{The metric of the output, \code{l1_distance()} or \code{l2_distance()}.}
  \item{constant}{The value that fills in or pads.}
  \item{value}{The value to compare with.}
  \item{categories}{Public values. Their positions count from 0.}
  \item{edges}{The edges of the bins, in order.}
  \item{null}{What a position with no category gives.}
  \item{bounds}{The least and the greatest value.}
  \item{nan}{What \code{NaN} becomes. By default it is the lower bound.}
  \item{size}{The public number of rows.}
  \item{null_category}{Whether to count all other values in one more cell.}
  \item{ddof}{1 for the variance of a sample, or 0 for that of a population.}
  \item{candidates, alpha}{The possible answers, and the rank of the quantile.}
  \item{leaf_count, branching_factor}{The shape of a tree of sums.}
  \item{size_guess}{About how many leaves the tree has.}
}
\value{
A transformation. \code{choose_branching_factor} gives a number.
}
\examples{
space <- c(vector_domain(atom_domain(.T = f64)), symmetric_distance())
total <- space |> then_clamp(c(0, 10)) |> then_sum()
total(arg = c(1, 25))
total(d_in = 1)
}
