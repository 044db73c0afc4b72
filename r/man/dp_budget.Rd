\name{dp_budget}
\alias{dp_budget}
\alias{dp_history}
\title{What Has Been Spent}
\description{
The state of a budget, and its charges. On a service, these are your own.
}
\usage{
dp_budget(context)
dp_history(context)
}
\arguments{
  \item{context}{A context.}
}
\value{
\code{dp_budget} gives a data frame with the rows \code{spent} and \code{left}. \code{dp_history}
gives one with a row for each entry, oldest first.
}
\examples{
staff <- dp_example("employee_survey")
context <- dp_context(staff, unit_of(contributions = 1), loss_of(epsilon = 1))
dp_history(context)
}
