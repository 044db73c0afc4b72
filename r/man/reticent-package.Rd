\name{reticent-package}
\alias{reticent-package}
\alias{reticent}
\title{Publish Statistics with Differential Privacy}
\description{
Open data with \link{dp_context}, start a query with \link{dp_query}, add the \link{verbs} of
dplyr, and pay for the answer with \link{dp_release}. The parts beneath are in \link{domains},
\link{transformations} and \link{measurements}.

The Python library \code{reticent} does all the work that bears on privacy. Set the environment
variable \code{RETICULATE_PYTHON} to a Python that has it, before the first call. The objects of
this package stand for Python objects, so they cannot be saved, or passed to another process. The
data frame of a release can.
}
