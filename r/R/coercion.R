# The types of terms, and R's ways of converting between them.

is_integer <- function(x) type_of(x) %in% c("integer", "integer64")

is_text <- function(x) type_of(x$like) %in% c("character", "factor")

is_number <- function(x) type_of(x$like) %in% c("logical", "integer", "integer64", "double")

is_type <- function(x, type) type_of(x$like) == type

needing <- function(x, types, what = "This function") {
  if (!type_of(x$like) %in% types && !identical(x$value, NA)) {
    refuse(
      sprintf(
        "%s needs %s, but is given %s.",
        what,
        paste(types, collapse = " or "),
        type_of(x$like)
      ),
      "Convert it first, with a function such as as.numeric() or as.character()."
    )
  }
  x
}

logical_term <- function(expr) term(expr, logical())

# As in R, a result that an integer cannot hold is NA.
integer_term <- function(expr) {
  term(expr$cast(pl()$Int32, strict = FALSE)$cast(pl()$Int64), integer())
}

number <- function(x) {
  needing(x, c("logical", "integer", "integer64", "double"), "Arithmetic")
  if (is_type(x, "logical")) term(x$expr$cast(pl()$Int64), integer()) else x
}

float <- function(x) number(x)$expr$cast(pl()$Float64)

text <- function(x) {
  needing(x, c("character", "factor"))
  if (nlevels(x$like)) x$expr$cast(pl()$String) else x$expr
}

# Polars sorts NaN above every number, where R takes it as missing.
without_nan <- function(x) {
  may_be_nan <- is_type(x, "double") && !isFALSE(is.nan(x$value %||% NaN))
  if (may_be_nan) x$expr$fill_nan(NULL) else x$expr
}

condition <- function(x) {
  if (identical(x$value, NA)) {
    return(x$expr$cast(pl()$Boolean))
  }
  if (is_type(x, "logical")) x$expr else without_nan(number(x))$ne(0L)
}

orderable <- function(x) {
  if (is_type(x, "factor") && !is.ordered(x$like)) {
    refuse(
      "The levels of this factor have no public order.",
      "Give one with factor(x, levels = ..., ordered = TRUE)."
    )
  }
  x
}

# A constant in the type of the term that it meets, as R would read it.
meeting <- function(x, other) {
  value <- x$value
  if (is.null(value) || identical(value, NA)) {
    return(x)
  }
  literal(as_type_of(value, other$like))
}

as_type_of <- function(value, like) {
  read <- function(f) tryCatch(f(value), error = function(error) refuse(conditionMessage(error)))
  if (is.character(value) && inherits(like, "Date")) {
    return(read(as.Date))
  }
  if (is.character(value) && inherits(like, "POSIXct")) {
    return(read(as.POSIXct))
  }
  if (is.numeric(value) && inherits(like, "difftime")) {
    return(.difftime(as.double(value), units_of(like)))
  }
  if (is.numeric(value) && (is.factor(like) || is.character(like))) {
    return(as.character(value))
  }
  if (is_integer(like)) as_whole(value) else value
}

units_of <- function(like) {
  if (isTRUE(attr(like, "unstated"))) {
    refuse("This difference of times has no stated units.", 'Write as.numeric(x, units = "days").')
  }
  units(like)
}

# Terms that are to share a column, in one type.
unified <- function(terms) {
  typed <- Filter(function(x) !identical(x$value, NA), terms)
  if (!length(typed)) {
    return(list(exprs = lapply(terms, condition), like = logical()))
  }
  types <- unique(vapply(typed, function(x) type_of(x$like), ""))
  convert <- function(x) x$expr
  like <- typed[[1]]$like
  if (all(vapply(typed, is_text, NA))) {
    if (!all(vapply(typed, function(x) identical(x$like, like), NA))) {
      convert <- text
      like <- character()
    }
  } else if (length(types) > 1) {
    if (!all(vapply(typed, is_number, NA))) {
      refuse(sprintf("Values of the types %s are mixed.", toString(types)), "Convert them to one.")
    }
    like <- widest(typed)
    convert <- if (is_integer(like)) {
      function(x) number(meeting(x, list(like = like)))$expr
    } else {
      float
    }
  }
  list(
    exprs = lapply(terms, function(x) if (identical(x$value, NA)) x$expr else convert(x)),
    like = like
  )
}

widest <- function(terms) {
  wide <- any(vapply(terms, is_type, NA, "integer64"))
  is_real <- vapply(terms, function(x) is_type(x, "double") && !(wide && is_whole(x$value)), NA)
  if (any(is_real)) {
    double()
  } else if (wide) {
    bit64::integer64()
  } else {
    integer()
  }
}
