\name{dp_context}
\alias{dp_context}
\alias{dp_open}
\alias{dp_connect}
\title{Open Private Data under a Budget}
\description{
\code{dp_context} opens a data frame, \code{dp_open} opens the dataset of a declaration file, and
\code{dp_connect} opens one that a service holds.
}
\usage{
dp_context(data, privacy_unit, privacy_loss, ledger = NULL, dataset = NULL,
  keys = NULL, public_levels = character(), ...)
dp_open(path, user = NULL)
dp_connect(url, token, dataset = NULL)
}
\arguments{
  \item{data}{A data frame, or a named list of them.}
  \item{privacy_unit}{Who is protected, from \link{unit_of}. Several tables may have a named list
    of units.}
  \item{privacy_loss}{The total budget, from \link{loss_of}.}
  \item{ledger}{A SQLite file or a PostgreSQL address in which the budget lasts. Without one, it
    lasts only as long as the context.}
  \item{dataset}{The name of the dataset, which is also its table in SQL.}
  \item{keys}{A named list of the public values of columns. A query that groups by them publishes
    exactly these.}
  \item{public_levels}{The names of the factors whose levels are public. Name only those whose
    levels were not read off the rows.}
  \item{\dots}{Other options of the Python library's context, such as \code{split_evenly_over},
    \code{reuse}, \code{snapshot} and \code{create}.}
  \item{path}{The path of a declaration.}
  \item{user}{Who is recorded in the history.}
  \item{url}{The address of the service.}
  \item{token}{The token that the curator gave you.}
}
\details{
A column may be logical, integer, double, character, a factor, \code{integer64}, \code{Date},
\code{POSIXct} or \code{difftime}. Its type follows from its class alone. Row names are left out.

A factor's levels usually come from the rows, so a factor is read as plain text unless it is
named in \code{public_levels}. As a key, it then comes back with only the published values as its
levels.
}
\value{
A context.
}
\examples{
staff <- dp_example("employee_survey")
context <- dp_context(staff, unit_of(contributions = 1), loss_of(epsilon = 1))
dp_budget(context)
}
