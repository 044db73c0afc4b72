\name{unit_of}
\alias{unit_of}
\alias{loss_of}
\title{Who Is Protected, and How Much}
\description{
\code{unit_of} says what one person is in the data, and \code{loss_of} gives a total budget.
}
\usage{
unit_of(contributions = NULL, changes = NULL, identifier = NULL, id_space = NULL)
loss_of(epsilon = NULL, delta = NULL, rho = NULL, composition = "basic")
}
\arguments{
  \item{contributions}{The most rows that one person has or, with an identifier, the most of its
    values.}
  \item{changes}{The most rows that one person replaces.}
  \item{identifier}{The name of a column. All the rows with one of its values are protected
    together.}
  \item{id_space}{A name that tables share if their identifiers mean the same people.}
  \item{epsilon, rho}{The budget, in pure or in zero-concentrated privacy. Give one.}
  \item{delta}{The chance that the guarantee fails. Choosing keys privately needs some.}
  \item{composition}{With \code{"gaussian"}, a total in epsilon and delta goes further over many
    queries.}
}
\value{
A unit, or a loss. A loss has the elements \code{epsilon}, \code{delta} and \code{rho}.
}
\examples{
unit_of(identifier = "patient")
loss_of(epsilon = 1, delta = 1e-7)
}
