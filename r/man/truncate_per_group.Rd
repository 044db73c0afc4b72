\name{truncate_per_group}
\alias{truncate_per_group}
\alias{truncate_num_groups}
\alias{clip_per_person}
\title{Limit What One Person Adds}
\description{
Where the unit has an identifier, a query must limit each person before its statistics.
\code{truncate_per_group} keeps a random \code{k} of their rows in each group, or in all.
\code{truncate_num_groups} keeps their rows in a random \code{k} groups. \code{clip_per_person}
scales their totals down, and drops no row.
}
\usage{
truncate_per_group(.query, k, by = NULL)
truncate_num_groups(.query, k, by)
clip_per_person(.query, bound = NULL)
}
\arguments{
  \item{.query}{A query of rows.}
  \item{k}{The most rows or groups to keep.}
  \item{by}{The columns that make the groups, written as for \code{select}.}
  \item{bound}{The most that a person adds: in its own units for a sum, and otherwise in rows. It
    may be named by statistic. One that is left out is chosen privately.}
}
\value{
A query.
}
\examples{
loans <- dp_example("library_checkouts", people = 1000)
context <- dp_context(loans, unit_of(identifier = "member_id"), loss_of(epsilon = 1))
dp_query(context, epsilon = 1) |> truncate_per_group(20) |> dplyr::count() |> dp_release()
}
