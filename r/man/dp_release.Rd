\name{dp_release}
\alias{dp_release}
\alias{dp_accuracy}
\alias{dp_cost}
\alias{dp_cost_for}
\title{Pay for an Answer, or See Its Cost and Error}
\description{
\code{dp_release} charges the budget, reads the data and adds noise. The others are free, and
read no row.
}
\usage{
dp_release(query, alpha = 0.05, fresh = FALSE)
dp_accuracy(query, alpha = 0.05)
dp_cost(query)
dp_cost_for(query, accuracy, alpha = 0.05, column = NULL, group_size = NULL)
}
\arguments{
  \item{query}{A query that ends in statistics.}
  \item{alpha}{The chance that an interval misses. \code{dp_release} gives no intervals if it is
    \code{NULL}.}
  \item{fresh}{Whether to pay for a new answer where a ledger has one stored.}
  \item{accuracy}{The error that is not to be passed.}
  \item{column}{The statistic that is to reach it, if not all of them.}
  \item{group_size}{A public guess of the number of rows, which the error of a mean depends on.}
}
\value{
\code{dp_release} gives a data frame with the attributes \code{guarantee} and \code{notes}. A
statistic \code{x} gains \code{x_low} and \code{x_high}, or \code{x_rank_error} if it is a
quantile. Intervals cover the noise, and not clamping or sampling. Keys that were chosen
privately add the column \code{biased_upward}.
The guarantee and the notes are printed below the data frame while it is unchanged.

\code{dp_accuracy} gives a data frame of the noise in each statistic. The row of a mean is for
the mean times its count, so divide it by the count that you expect.

\code{dp_cost} gives the loss that a release would charge now, and \code{dp_cost_for} the least
that reaches an accuracy.
}
\examples{
staff <- dp_example("employee_survey")
context <- dp_context(staff, unit_of(contributions = 1), loss_of(epsilon = 1))
query <- dp_query(context, epsilon = 0.5) |> dplyr::count(responded)
dp_accuracy(query)
dp_release(query)
}
