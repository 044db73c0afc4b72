\name{conditions}
\alias{conditions}
\title{The Errors of Reticent}
\description{
Every error is a condition of class \code{reticent_error}, whose message names the cause and a
fix. Most have one of these classes too.
}
\details{
\describe{
  \item{\code{reticent_invalid_input}}{An argument or a query was refused. Nothing was charged.}
  \item{\code{reticent_untranslatable}}{That, for an expression with no translation.}
  \item{\code{reticent_budget_exceeded}}{A release needs more than is left. Nothing was charged.
    For a context's budget, the condition has the losses \code{needed} and \code{remaining}.}
  \item{\code{reticent_ledger_error}}{The budget could not be read or charged. No answer was shown.}
  \item{\code{reticent_data_error}}{The data could not be read.}
  \item{\code{reticent_setup_error}}{The Python library could not be loaded.}
  \item{\code{reticent_python_error}}{Python raised some other error, as for an unknown option.}
}
}
\examples{
tryCatch(loss_of(epsilon = -1), reticent_invalid_input = conditionMessage)
}
