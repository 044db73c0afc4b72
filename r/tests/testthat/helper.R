suppressPackageStartupMessages(library(dplyr))

one_row_each <- function() unit_of(contributions = 1)

# A query with no noise, which publishes every key.
exactly <- function(data, unit = one_row_each(), table = NULL, ...) {
  dp_query(dp_context(data, unit, dp()$testing$unlimited(), ...), table = table)
}

released <- function(query) {
  answer <- dp_release(query, alpha = NULL)
  structure(answer, class = "data.frame", guarantee = NULL, notes = NULL, digest = NULL)
}

# Runs code in a Python process of its own, and gives what it prints.
in_python <- function(...) {
  code <- paste("import reticent as dp", ..., sep = "\n")
  system2(reticulate::py_exe(), c("-c", shQuote(code)), stdout = TRUE)
}

awkward <- data.frame(
  row = 1:7,
  x = c(1.5, NA, NaN, -2.5, 0, Inf, 18),
  y = c(2, 3, NA, 0.5, -4, 1, 7),
  i = c(1L, NA, 3L, -7L, 0L, .Machine$integer.max, 18L),
  b = c(TRUE, NA, FALSE, TRUE, NA, FALSE, TRUE),
  s = c("a", NA, "", "NA", " 3.5 ", "Zo\u00eb $1", "ab'\"c"),
  f = factor(
    c("lo", "hi", NA, "mid", "lo", "hi", "mid"),
    c("lo", "mid", "hi", "top"),
    ordered = TRUE
  ),
  g = factor(c("u", "v", NA, "u", "w", "w", "v")),
  d = as.Date(c(
    "2024-02-29",
    NA,
    "1969-12-31",
    "2000-01-01",
    "2023-12-31",
    "1900-03-04",
    "2024-06-30"
  )),
  t = as.POSIXct("2024-03-10 01:30:00", "America/New_York") +
    c(0, NA, 3600.25, -2e9, 86400, 8e4, 1e7),
  w = bit64::as.integer64(c(
    "9007199254740993",
    NA,
    "-9223372036854775807",
    "0",
    "1",
    "9223372036854775807",
    "5"
  ))
)
