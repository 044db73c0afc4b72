\name{verbs}
\alias{verbs}
\title{The Verbs of dplyr on a Query}
\description{
A query takes \code{filter}, \code{mutate}, \code{transmute}, \code{select}, \code{rename},
\code{group_by}, \code{ungroup}, \code{summarise}, \code{count}, \code{tally} and
\code{distinct}, with \code{across}, \code{pick} and \code{.by}. It takes \code{inner_join},
\code{left_join}, \code{semi_join} and \code{anti_join} with a public data frame, or with another
query of its context. See \link{expressions} for what they may hold.
}
\details{
The first \code{summarise} takes these private statistics, and arithmetic on them. Values are
clamped to \code{bounds}, which must be named and public. A declaration's bounds are the default,
a condition needs none, and \code{"auto"} chooses them privately.

\itemize{
  \item \code{n()} and \code{n_distinct(x)}
  \item \code{sum(x, bounds)}, \code{mean(x, bounds)}, \code{var(x, bounds)} and \code{sd(x, bounds)}
  \item \code{median(x, bounds)} and \code{quantile(x, probs, bounds)}, or with \code{candidates} for \code{bounds}
  \item \code{weighted.mean(x, w, bounds, weight_bounds)}
  \item \code{cov(x, y, bounds)} and \code{cor(x, y, bounds)}, with a list of two pairs of bounds
}

A statistic may be of some values only, as in \code{mean(pay[age > 30], bounds = c(0, 9))}. All
the columns of one statistic then need the same subscript. Every
summary skips \code{NA} and \code{NaN}, and \code{na.rm = FALSE} is refused.

Verbs after the statistics act on noisy values, so they are free, and \code{arrange} and
\code{head} work there too. There, and among rows that are grouped by the identifier, the
summaries are exact ones: \code{n}, \code{n_distinct}, \code{sum}, \code{mean}, \code{min},
\code{max}, \code{any}, \code{all} and \code{cumsum}.
}
\examples{
library(dplyr)
staff <- dp_example("employee_survey")
context <- dp_context(staff, unit_of(contributions = 1), loss_of(epsilon = 1))
dp_query(context, epsilon = 0.5) |>
  group_by(happy = engagement > 3) |>
  summarise(n = n(), support = mean(manager_support, bounds = c(1, 5))) |>
  mutate(share = n / sum(n)) |>
  dp_release()
}
