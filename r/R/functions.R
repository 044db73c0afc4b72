# The R functions that have a translation. Each rule gives R's result, for NA too, and a type that
# follows from the types of its arguments. `applied` in translate.R says how one is called.

# Choices

chosen <- function(tests, values) {
  values <- unified(values)
  expr <- pl()
  for (i in seq_along(tests)) {
    expr <- expr$when(tests[[i]])$then(values$exprs[[i]])
  }
  term(expr$otherwise(values$exprs[[length(tests) + 1]]), values$like)
}

either <- function(test, yes, no, missing = literal(NA)) {
  chosen(list(condition(test), condition(test)$not_()), list(yes, no, missing))
}

# As in R, a subscript of NA keeps its row and makes the value NA.
only_where <- function(x, test) {
  x$expr <- pl()$when(needing(test, "logical", "A subscript")$expr)$then(x$expr)
  x$kept <- condition(test)$fill_null(TRUE)
  x$value <- NULL
  x
}

first_present <- function(...) {
  terms <- list(...)
  tests <- lapply(utils::head(terms, -1), function(x) without_nan(x)$is_not_null())
  if (length(tests)) chosen(tests, terms) else terms[[1]]
}

parallel_extreme <- function(method) {
  function(..., .na.rm = FALSE) {
    values <- unified(lapply(list(...), orderable))
    exprs <- lapply(values$exprs, function(expr) without_nan(term(expr, values$like)))
    expr <- pl()[[method]](exprs)
    present <- pl()$all_horizontal(lapply(exprs, function(x) x$is_not_null()))
    term(if (.na.rm) expr else pl()$when(present)$then(expr), values$like)
  }
}

# A factor of public levels, with the label of the first test that passes.
labelled <- function(tests, labels, ordered) {
  like <- factor(character(), unique(labels), ordered = ordered)
  expr <- chosen(tests, c(lapply(labels, literal), list(literal(NA))))$expr
  term(expr$cast(pl()$Enum(as.list(levels(like))), strict = FALSE), like)
}

as_factor <- function(x, .levels = NULL, .labels = .levels, ..., .ordered = is.ordered(x$like)) {
  if (is.null(.levels)) {
    if (is_type(x, "factor") && is.null(.labels) && .ordered == is.ordered(x$like)) {
      return(x)
    }
    if (.ordered || !is.null(.labels) || !is_text(x)) {
      refuse(
        "These levels would be read off the rows.",
        "List them, as in factor(x, levels = 1:5)."
      )
    }
    return(term(x$expr, factor()))
  }
  if (!length(.levels) || length(.labels) != length(.levels) || anyNA(.levels) || anyNA(.labels)) {
    refuse("factor() needs levels other than NA, and one label for each.")
  }
  like <- factor(character(), unique(as.character(.labels)), ordered = .ordered)
  if (is_text(x) && missing(.labels)) {
    return(term(text(x)$cast(pl()$Enum(as.list(levels(like))), strict = FALSE), like))
  }
  tests <- lapply(seq_along(.levels), function(i) comparison("eq")(x, literal(.levels[i]))$expr)
  labelled(tests, as.character(.labels), .ordered)
}

binned <- function(
  x,
  .breaks,
  .labels = NULL,
  .include.lowest = FALSE,
  .right = TRUE,
  .dig.lab = 3,
  .ordered_result = FALSE
) {
  if (!is.numeric(.breaks) || length(.breaks) < 2 || anyNA(.breaks) || isFALSE(.labels)) {
    refuse("cut() needs its breaks listed, and gives a factor.", "Write cut(x, c(0, 18, 65, Inf)).")
  }
  breaks <- sort(as.double(.breaks))
  last <- length(breaks) - 1
  labels <- tryCatch(
    as.character(cut(
      breaks[seq_len(last) + .right],
      breaks,
      .labels,
      .include.lowest,
      .right,
      .dig.lab
    )),
    error = function(error) refuse(conditionMessage(error))
  )
  values <- without_nan(number(x))
  tests <- lapply(seq_len(last), function(i) {
    is_closed <- .include.lowest && i == if (.right) 1 else last
    closed <- if (is_closed) {
      "both"
    } else if (.right) {
      "right"
    } else {
      "left"
    }
    values$is_between(breaks[[i]], breaks[[i + 1]], closed = closed)
  })
  labelled(tests, labels, .ordered_result)
}

# Conversions

as_double <- function(x, ..., .units = NULL) {
  if (!is.null(.units)) {
    needing(x, "difftime", "A conversion with units")
  }
  term(
    like = double(),
    switch(
      type_of(x$like),
      character = x$expr$str$strip_chars()$cast(pl()$Float64, strict = FALSE),
      factor = {
        if (!nlevels(x$like)) {
          refuse(
            "The codes of a factor depend on its levels, which are private here.",
            "List them with factor(x, levels = ...), or convert as.character(x)."
          )
        }
        text(x)$replace_strict(
          as.list(levels(x$like)),
          as.list(as.double(seq_len(nlevels(x$like)))),
          default = NULL
        )
      },
      difftime = in_units(x, .units %||% units_of(x$like)),
      Date = x$expr$dt$epoch("d")$cast(pl()$Float64),
      POSIXct = x$expr$dt$epoch("us")$truediv(1e6),
      float(x)
    )
  )
}

as_text <- function(x) {
  if (!is.null(x$value)) {
    return(literal(as.character(x$value)))
  }
  if (is_type(x, "logical")) {
    return(either(x, literal("TRUE"), literal("FALSE")))
  }
  if (!type_of(x$like) %in% c("character", "factor", "integer", "integer64", "Date")) {
    refuse(
      sprintf("A %s is not converted to text, which would be spelt unlike R's.", type_of(x$like)),
      "Apply as.integer() to a number first, or format() to a date-time."
    )
  }
  term(x$expr$cast(pl()$String), character())
}

pasted <- function(terms, separator) {
  parts <- lapply(terms, function(x) as_text(x)$expr$fill_null("NA"))
  term(pl()$concat_str(parts, separator = separator), character())
}

as_date <- function(x, .format = "%Y-%m-%d", ..., .tz = "UTC") {
  term(
    like = .Date(double()),
    switch(
      type_of(x$like),
      Date = x$expr,
      POSIXct = x$expr$dt$convert_time_zone(zone_of(.POSIXct(0, .tz)))$dt$date(),
      text(x)$str$to_date(.format, strict = FALSE)
    )
  )
}

real <- function(method) function(x) term(float(x)[[method]](), double())

# Of a function that leaves an integer one.
whole_or_real <- function(x, f) {
  x <- number(x)
  term(f(if (is_integer(x$like)) x$expr else float(x)), x$like)
}

# R takes the nearer of the two candidates as doubles, so 0.15 gives 0.1, and the even one in a tie.
# A statistic is rounded plainly instead, which keeps its interval.
rounded_on_rows <- function(x, .digits = 0) {
  if (.digits < 1 || !is_type(x, "double")) {
    return(functions$round(x, .digits))
  }
  power <- 10^round(.digits)
  size <- float(x)$abs()
  scaled <- size$mul(power)
  down <- scaled$floor()$truediv(power)
  up <- scaled$ceil()$truediv(power)
  lean <- size$sub(down)$sub(up$sub(size))
  falls <- lean$lt(0)$or_(lean$eq(0)$and_(scaled$floor()$mod(2)$eq(0)))
  nearer <- pl()$when(falls)$then(down)$otherwise(up)$mul(float(x)$sign())
  term(pl()$when(scaled$lt(1e15))$then(nearer)$otherwise(float(x)), double())
}

on_text <- function(method) function(x) term(text(x)$str[[method]](), character())

matches <- function(x, pattern, fixed = FALSE) text(x)$str$contains(pattern, literal = fixed)

substring_of <- function(x, .start, .stop) {
  start <- max(1L, as.integer(.start))
  term(text(x)$str$slice(start - 1L, max(0L, as.integer(.stop) - start + 1L)), character())
}

replacing <- function(method) {
  function(.pattern, .replacement, x, ..., .fixed = FALSE) {
    if (!.fixed) {
      .replacement <- gsub("\\\\([0-9])", "${\\1}", gsub("$", "$$", .replacement, fixed = TRUE))
      .replacement <- gsub("\\\\(.)", "\\1", .replacement)
    }
    term(text(x)$str[[method]](.pattern, .replacement, literal = .fixed), character())
  }
}

time_part <- function(method) {
  function(x) integer_term(needing(x, c("Date", "POSIXct"))$expr$dt[[method]]())
}

functions <- list(
  is.na = function(x) logical_term(without_nan(x)$is_null()),
  is.nan = function(x) logical_term(float(x)$is_nan()$fill_null(FALSE)),
  is.finite = function(x) logical_term(float(x)$is_finite()$fill_null(FALSE)),
  is.infinite = function(x) logical_term(float(x)$is_infinite()$fill_null(FALSE)),
  coalesce = first_present,
  replace_na = function(data, replace) first_present(data, replace),
  na_if = function(x, y) {
    term(pl()$when(comparison("eq")(x, y)$expr$fill_null(FALSE)$not_())$then(x$expr), x$like)
  },
  ifelse = function(test, yes, no) either(test, yes, no),
  if_else = function(condition, true, false, missing = literal(NA)) {
    either(condition, true, false, missing)
  },
  case_when = function(..., .default = literal(NA)) {
    cases <- list(...)
    chosen(lapply(cases[c(TRUE, FALSE)], condition), c(cases[c(FALSE, TRUE)], list(.default)))
  },
  pmin = parallel_extreme("min_horizontal"),
  pmax = parallel_extreme("max_horizontal"),
  cut = binned,
  factor = as_factor,
  as.factor = function(x) as_factor(x),
  abs = function(x) whole_or_real(x, function(expr) expr$abs()),
  sign = function(x) whole_or_real(x, function(expr) expr$sign()),
  round = function(x, .digits = 0) {
    if (.digits >= 0) {
      return(whole_or_real(x, function(expr) expr$round(as.integer(.digits))))
    }
    term(float(x)$truediv(10^-.digits)$round()$mul(10^-.digits), double())
  },
  floor = real("floor"),
  ceiling = real("ceil"),
  trunc = function(x) term(float(x)$abs()$floor()$mul(float(x)$sign()), double()),
  sqrt = real("sqrt"),
  exp = real("exp"),
  log = function(x, .base = exp(1)) term(float(x)$log(.base), double()),
  log2 = function(x) term(float(x)$log(2), double()),
  log10 = real("log10"),
  log1p = real("log1p"),
  as.numeric = as_double,
  as.double = as_double,
  as.integer = function(x) integer_term(if (is_number(x)) number(x)$expr else as_double(x)$expr),
  as.logical = function(x) logical_term(condition(x)),
  as.character = as_text,
  as.Date = as_date,
  paste = function(..., .sep = " ") pasted(list(...), .sep),
  paste0 = function(...) pasted(list(...), ""),
  toupper = on_text("to_uppercase"),
  tolower = on_text("to_lowercase"),
  trimws = function(x) term(text(x)$str$strip_chars(" \t\r\n"), character()),
  nchar = function(x) integer_term(text(x)$str$len_chars()),
  substr = substring_of,
  startsWith = function(x, .prefix) logical_term(text(x)$str$starts_with(.prefix)),
  endsWith = function(x, .suffix) logical_term(text(x)$str$ends_with(.suffix)),
  grepl = function(.pattern, x, .ignore.case = FALSE, ..., .fixed = FALSE) {
    if (.ignore.case && !.fixed) {
      .pattern <- paste0("(?i)", .pattern)
    }
    logical_term(matches(x, .pattern, .fixed)$fill_null(FALSE))
  },
  sub = replacing("replace"),
  gsub = replacing("replace_all"),
  year = time_part("year"),
  quarter = time_part("quarter"),
  month = time_part("month"),
  day = time_part("day"),
  yday = time_part("ordinal_day"),
  wday = function(x) integer_term(time_part("weekday")(x)$expr$mod(7L)$add(1L)),
  hour = time_part("hour"),
  minute = time_part("minute"),
  format = function(x, .format) {
    term(needing(x, c("Date", "POSIXct"))$expr$dt$strftime(.format), character())
  },
  difftime = function(time1, time2, ..., .units) {
    elapsed(time1, time2, .difftime(double(), known_units(.units)))
  }
)
