# What a query will cost and how wrong it may be, and its answer.

dp_release <- function(query, alpha = 0.05, fresh = FALSE) {
  asked <- python_of(query, "query")
  # Python would refuse these only after the charge, or take them for true.
  if (!is.null(alpha) && !(is_scalar_double(alpha) && isTRUE(alpha > 0 && alpha < 1))) {
    refuse("alpha must be between 0 and 1.", "Pass 0.05 for 95% intervals, or NULL for none.")
  }
  if (!is_bool(fresh)) {
    refuse("fresh must be TRUE or FALSE.")
  }
  python({
    release <- asked$release(fresh = fresh)
    shown <- unlist(plain(release$collect()$columns))
    frame <- release$intervals(alpha %||% 0.05)
    added <- setdiff(unlist(plain(frame$columns)), shown)
    noisy <- sub("_(low|high|rank_error)_*$", "", added)
    like <- query$columns
    like[c(added, intersect(noisy, shown))] <- list(double())
    answer <- from_frame(if (is.null(alpha)) release$collect() else frame, like)
    structure(
      answer,
      digest = digest_of(answer),
      guarantee = plain(release$guarantee),
      notes = as.character(unlist(plain(release$notes))),
      class = c("reticent_release", "data.frame")
    )
  })
}

digest_of <- function(x) hash(lapply(x, as.character))

# R keeps attributes through rbind() and joins, whose other rows the guarantee does not cover.
print.reticent_release <- function(x, ...) {
  NextMethod()
  if (identical(attr(x, "digest"), digest_of(x))) {
    writeLines(strwrap(c(attr(x, "notes"), attr(x, "guarantee")), exdent = 2))
  }
  invisible(x)
}

dp_accuracy <- function(query, alpha = 0.05) {
  summary <- call_with(python_of(query, "query")$summarize, list(alpha = alpha))
  from_frame(summary, otherwise = double())
}

dp_cost <- function(query) as_loss(python(python_of(query, "query")$cost()))

dp_cost_for <- function(query, accuracy, alpha = 0.05, column = NULL, group_size = NULL) {
  aim <- list(accuracy = accuracy, alpha = alpha, column = column, group_size = group_size)
  as_loss(call_with(python_of(query, "query")$cost_for, aim))
}
