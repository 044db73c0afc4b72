\name{dp_query}
\alias{dp_query}
\alias{dp_sql}
\title{Start a Query}
\description{
\code{dp_query} starts a query that the \link{verbs} of dplyr continue. \code{dp_sql} makes one
from a \code{SELECT}. Neither reads a row or spends anything.
}
\usage{
dp_query(context, epsilon = NULL, delta = NULL, rho = NULL, share = NULL, table = NULL,
  ...)
dp_sql(context, sql, epsilon = NULL, delta = NULL, rho = NULL, share = NULL,
  tables = NULL, ...)
}
\arguments{
  \item{context}{A context, from \link{dp_context}.}
  \item{epsilon, delta, rho}{The budget of this query.}
  \item{share}{A share of the total, in place of a budget.}
  \item{table}{Which table to query, if there are several.}
  \item{sql}{One \code{SELECT} in DuckDB's dialect, with bounds as in \code{AVG(x, 0, 80)}. The
    table has the dataset's name, or else is \code{data}.}
  \item{tables}{A named list of public data frames that the SQL may join.}
  \item{\dots}{An \code{accuracy} to reach in place of a budget, perhaps with its \code{column}
    and a \code{group_size}.}
}
\value{
A query.
}
\examples{
staff <- dp_example("employee_survey")
context <- dp_context(staff, unit_of(contributions = 1), loss_of(epsilon = 1))
dp_sql(context, "SELECT AVG(engagement, 1, 5) AS mean FROM data", epsilon = 0.5) |>
  dp_release()
}
