\name{with_keys}
\alias{with_keys}
\title{List the Groups to Publish}
\description{
Publishes exactly these groups, whether or not they have rows. It follows \code{summarise} or
\code{count}. The keys must be public, and never read off the rows.
}
\usage{
with_keys(.query, ...)
}
\arguments{
  \item{.query}{A query that ends in grouped statistics.}
  \item{\dots}{The values of each grouping column by name, for every combination of them. Or one
    data frame, with a row for each group.}
}
\value{
A query.
}
\examples{
staff <- dp_example("employee_survey")
context <- dp_context(staff, unit_of(contributions = 1), loss_of(epsilon = 1))
dp_query(context, epsilon = 0.5) |>
  dplyr::count(region) |>
  with_keys(region = c("North", "South")) |>
  dp_release()
}
