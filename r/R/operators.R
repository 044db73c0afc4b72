# Arithmetic, comparison and logic, as rules like those of functions.R.

arithmetic <- function(method) {
  function(x, y) {
    like <- widest(list(number(x), number(y)))
    if (!is_integer(like)) {
      return(term(float(x)[[method]](float(y)), like))
    }
    expr <- number(meeting(x, y))$expr[[method]](number(meeting(y, x))$expr)
    if (is.integer(like)) integer_term(expr) else term(expr, like)
  }
}

is_time <- function(x) type_of(x$like) %in% c("Date", "POSIXct")

moved <- function(x, by, method) {
  if (is_type(x, "Date")) {
    days <- if (is_type(by, "difftime")) in_units(by, "days")$round() else float(by)
    days <- if (method == "add") days else days$neg()
    return(term(x$expr$add(pl()$duration(days = days$floor()$cast(pl()$Int64))), x$like))
  }
  if (!is_type(by, "difftime")) {
    by$expr <- pl()$duration(microseconds = float(by)$mul(1e6)$round()$cast(pl()$Int64))
  }
  term(x$expr[[method]](by$expr), x$like)
}

elapsed <- function(x, y, like) {
  needing(x, c("Date", "POSIXct"))
  term(x$expr$sub(needing(y, type_of(x$like))$expr), like)
}

seconds_in <- c(secs = 1, mins = 60, hours = 3600, days = 86400, weeks = 604800)

known_units <- function(units) {
  if (!is_string(units, names(seconds_in))) {
    refuse("These units are not known.", sprintf("Use one of %s.", toString(names(seconds_in))))
  }
  units
}

in_units <- function(x, units) {
  x$expr$dt$total_microseconds()$truediv(1e6 * seconds_in[[known_units(units)]])
}

comparison <- function(method) {
  function(x, y) {
    sides <- list(meeting(x, y), meeting(y, x))
    if (!method %in% c("eq", "ne")) {
      lapply(sides, orderable)
    }
    if (identical(x$value, NA) || identical(y$value, NA)) {
      return(logical_term(condition(literal(NA))))
    }
    if (all(vapply(sides, is_number, NA))) {
      if (!is_type(x, "logical") || !is_type(y, "logical")) sides <- lapply(sides, number)
    } else if (!all(vapply(sides, is_text, NA))) {
      needing(sides[[2]], type_of(sides[[1]]$like), "This comparison")
    }
    logical_term(without_nan(sides[[1]])[[method]](without_nan(sides[[2]])))
  }
}

is_among <- function(x, .table) {
  values <- bare(.table %||% logical())
  if (is.factor(values)) {
    values <- as.character(values)
  }
  nan <- is.double(values) && !is.object(values) && any(is.nan(values))
  missing <- if (nan) any(is.na(values) & !is.nan(values)) else anyNA(values)
  values <- values[!is.na(values)]
  if (is_type(x, "logical") && !is.logical(values)) {
    x <- number(x)
  }
  if (is_integer(x$like) && type_of(values) == "double") {
    values <- values[vapply(values, is_whole, NA)]
  }
  if (is_type(x, "double") && is.numeric(values)) {
    values <- as.double(values)
  }
  expr <- if (is_text(x)) text(x) else x$expr
  found <- if (length(values)) {
    expr$is_in(to_python(as_type_of(values, x$like), listed = TRUE))
  } else {
    expr$ne(expr)$and_(expr$is_not_null())
  }
  if (nan && is_type(x, "double")) {
    found <- found$or_(expr$is_nan())
  }
  logical_term(pl()$when(expr$is_null())$then(missing)$otherwise(found))
}

operators <- list(
  "+" = function(x, y = NULL) {
    if (is.null(y)) {
      return(number(x))
    }
    if (is_time(x)) {
      moved(x, y, "add")
    } else if (is_time(y)) {
      moved(y, x, "add")
    } else {
      arithmetic("add")(x, y)
    }
  },
  "-" = function(x, y = NULL) {
    if (is.null(y)) {
      return(whole_or_real(x, function(expr) expr$neg()))
    }
    if (!is_time(x)) {
      return(arithmetic("sub")(x, y))
    }
    if (!is_time(y)) {
      return(moved(x, y, "sub"))
    }
    elapsed(
      x,
      y,
      if (is_type(x, "Date")) .difftime(double(), "days") else prototype(.difftime(0, "secs"))
    )
  },
  "*" = arithmetic("mul"),
  "%/%" = arithmetic("floordiv"),
  "%%" = arithmetic("mod"),
  "/" = function(x, y) term(float(x)$truediv(float(y)), double()),
  "^" = function(x, y) {
    is_one <- float(x)$eq(1)$or_(float(y)$eq(0))
    term(pl()$when(is_one)$then(1)$otherwise(float(x)$pow(float(y))), double())
  },
  "==" = comparison("eq"),
  "!=" = comparison("ne"),
  "<" = comparison("lt"),
  "<=" = comparison("le"),
  ">" = comparison("gt"),
  ">=" = comparison("ge"),
  "&" = function(x, y) logical_term(condition(x)$and_(condition(y))),
  "|" = function(x, y) logical_term(condition(x)$or_(condition(y))),
  "!" = function(x) logical_term(condition(x)$not_()),
  xor = function(x, y) logical_term(condition(x)$ne(condition(y))),
  "%in%" = is_among,
  between = function(x, left, right) {
    logical_term(comparison("ge")(x, left)$expr$and_(comparison("le")(x, right)$expr))
  }
)
