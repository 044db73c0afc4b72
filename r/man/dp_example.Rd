\name{dp_example}
\alias{dp_example}
\title{Made-Up Data}
\description{
Generates rows to try the package on. No row describes a real person.
}
\usage{
dp_example(name, people = NULL, seed = NULL)
}
\arguments{
  \item{name}{\code{"employee_survey"}, \code{"labour_survey"}, \code{"library_members"} or
    \code{"library_checkouts"}.}
  \item{people}{How many people to make up.}
  \item{seed}{Another seed gives other rows.}
}
\value{
A data frame.
}
\examples{
head(dp_example("library_checkouts", people = 10))
}
