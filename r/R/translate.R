# From R expressions to Polars expressions. A part that names no column is evaluated, as a
# constant. Any other part has a rule in operators.R or functions.R, or is refused.

# A translated expression, with a prototype of its R type.
term <- function(expr, like, ...) list(expr = expr, like = like, ...)

scope_of <- function(query) list(query = query, columns = query$columns, is_in_summary = FALSE)

label_of <- function(x) paste(trimws(deparse(quo_squash(x), 500L)), collapse = " ")

untranslatable <- function(x, fix = "See ?reticent::expressions for the functions that it knows.") {
  refuse(
    sprintf("Reticent cannot translate `%s`.", label_of(x)),
    fix,
    class = c("reticent_untranslatable", "reticent_invalid_input")
  )
}

function_name <- function(x) if (is_call(x) && !is_quosure(x)) call_name(x) %||% "" else ""

# The column that a name or the .data pronoun refers to, or NULL.
column_name <- function(x, env, known) {
  if (is_symbol(x)) {
    return(if (as_string(x) %in% known) as_string(x))
  }
  if (is_call(x, c("$", "[["), 2) && is_symbol(x[[2]], ".data")) {
    as_string(if (is_call(x, "$")) x[[3]] else eval_tidy(x[[3]], env = env))
  }
}

columns_in <- function(x, env, known) {
  if (is_quosure(x)) {
    return(columns_in(quo_get_expr(x), quo_get_env(x), known))
  }
  if (!is.null(name <- column_name(x, env, known))) {
    return(intersect(name, known))
  }
  if (!is_call(x)) {
    return(character())
  }
  parts <- if (is_call(x, c("$", "@"))) list(x[[2]]) else as.list(x)[-1]
  unlist(lapply(parts, columns_in, env, known))
}

# Whether it reads the rows without naming a column, as n() does.
reads_rows <- function(x) {
  if (is_quosure(x)) {
    return(reads_rows(quo_get_expr(x)))
  }
  if (!is_call(x)) {
    return(is_symbol(x, ".data"))
  }
  function_name(x) %in%
    c("n", "row_number", "if_any", "if_all", "across", "pick") ||
    any(vapply(as.list(x)[-1], reads_rows, NA))
}

is_constant <- function(x, env, scope) {
  !reads_rows(x) && !length(columns_in(x, env, names(scope$columns)))
}

constant <- function(x, env, scope) {
  if (!is_constant(x, env, scope)) {
    untranslatable(x, "A constant is needed there, and not a column.")
  }
  require_public(x, env, scope$query$source)
  tryCatch(eval_tidy(x, list(), env), error = function(error) {
    # A name that holds nothing, or a function such as `date`, was meant for a column.
    names <- columns_in(x, env, setdiff(all.vars(quo_squash(x)), ".env"))
    unknown <- Filter(function(name) is.function(get0(name, env, ifnotfound = identity)), names)
    if (length(unknown)) {
      no_column(unknown[[1]], scope)
    }
    untranslatable(x, paste("It names no column, and R gave:", conditionMessage(error)))
  })
}

# It is easy to write mean(staff$pay) for mean(pay), and that would be published with no noise.
# A data frame with all the columns of a private table in `source` is taken to be that table.
require_public <- function(x, env, source) {
  if (is_quosure(x)) {
    return(require_public(quo_get_expr(x), quo_get_env(x), source))
  }
  value <- list_named(x, env)
  if (is.null(value) && is_call(x)) {
    parts <- if (is_call(x, c("$", "@"))) list(x[[2]]) else as.list(x)[-1]
    return(lapply(parts, require_public, env, source))
  }
  is_private <- function(value) {
    if (!is.data.frame(value)) {
      return(is_bare_list(value) && any(vapply(value, is_private, NA)))
    }
    any(vapply(source, function(columns) all(columns %in% names(value)), NA))
  }
  if (is_private(value)) {
    refuse(
      sprintf(
        "`%s` has the private table's columns, and what R reads from it gets no noise.",
        label_of(x)
      ),
      sprintf(
        "Name a column alone, and type keys and bounds yourself. If it is public, write (!!%s).",
        label_of(x)
      )
    )
  }
}

# The list or data frame that a name holds, or that a path such as tables$staff leads to.
list_named <- function(x, env) {
  if (is_symbol(x)) {
    return(if (!is_missing(x)) get0(as_string(x), env, mode = "list"))
  }
  if (!is_call(x, "$", 2) && !(is_call(x, "[[", 2) && is_string(x[[3]]))) {
    return(NULL)
  }
  if (is_symbol(x[[2]], ".env")) {
    return(list_named(sym(x[[3]]), env))
  }
  # Any other item of a plain list is given as an empty one, since it holds no data frame.
  if (is_bare_list(outer <- list_named(x[[2]], env))) {
    item <- outer[[as_string(x[[3]]), exact = FALSE]]
    if (is.list(item)) item else list()
  }
}

no_column <- function(name, scope) {
  refuse(
    sprintf('There is no column "%s".', name),
    sprintf("Use one of %s.", toString(dQuote(names(scope$columns), FALSE), width = 300))
  )
}

literal <- function(value) {
  value <- unname(bare(value))
  like <- if (inherits(value, "difftime")) value[0] else prototype(value)
  if (is.factor(value)) {
    like <- character()
  }
  if (identical(value, NA)) {
    return(term(pl()$lit(NULL), like, value = value))
  }
  values <- to_series(value)
  expr <- if (is.na(value) && !identical(value, NaN)) {
    pl()$lit(NULL)$cast(values$dtype)
  } else {
    pl()$lit(values$item())
  }
  term(expr, like, value = value)
}

translate <- function(x, scope, env = emptyenv()) {
  if (is_quosure(x)) {
    return(translate(quo_get_expr(x), scope, quo_get_env(x)))
  }
  if (!is.null(name <- column_name(x, env, names(scope$columns)))) {
    if (!name %in% names(scope$columns)) {
      no_column(name, scope)
    }
    query <- object_of(scope$query)
    return(term(column(name), scope$columns[[name]], name = name, query = query))
  }
  if (is_constant(x, env, scope)) {
    value <- constant(x, env, scope)
    if (is_symbol(x) && is.function(value)) {
      no_column(as_string(x), scope)
    }
    if (length(value) != 1) {
      untranslatable(x, "It is neither a column nor one value. To match several values, use %in%.")
    }
    return(python(literal(value)))
  }
  name <- function_name(x)
  if (name == "(") {
    return(translate(x[[2]], scope, env))
  }
  if (name %in% c("if_any", "if_all")) {
    tests <- unname(across_columns(x, env, scope$query))
    join <- function(a, b) call(if (name == "if_any") "|" else "&", a, b)
    return(translate(Reduce(join, tests, name == "if_all"), scope, env))
  }
  if (name == "case_when") {
    x <- without_formulas(x)
  }
  if (is_summary(x, env, scope)) {
    return(windowed(x, env, scope))
  }
  if (name == "[" && scope$is_in_summary) {
    return(applied(only_where, x, env, scope))
  }
  if (name == "round" && !scope$query$has_statistics) {
    return(applied(rounded_on_rows, x, env, scope))
  }
  applied(c(operators, functions)[[name]] %||% untranslatable(x), x, env, scope)
}

# A summary among the rows that it summarises, as in n / sum(n).
windowed <- function(x, env, scope) {
  query <- scope$query
  if (scope$is_in_summary || !query$has_statistics && !is_by_person(query)) {
    untranslatable(
      x,
      "It reads other rows. Release it with summarise(), and use its value in a second query."
    )
  }
  found <- exact_summary(x, env, scope)
  if (length(query$groups)) {
    found$expr <- found$expr$over(lapply(query$groups, column))
  }
  found
}

# Calls a rule. It is given a term for each argument, but a value for one whose name starts with
# a dot. `.bounds` takes an argument called either `bounds` or `.bounds`.
applied <- function(rule, x, env, scope, is_of_one_row = TRUE) {
  known <- names(formals(rule))
  given <- names2(x)
  dotted <- paste0(".", given) %in% known
  given[dotted] <- paste0(".", given[dotted])
  renamed <- set_names(as.list(x), given)
  misused <- function(...) {
    usage <- toString(sub("^[.]([a-z])", "\\1", if (takes_many) known else setdiff(known, "...")))
    untranslatable(x, sprintf("Here it takes (%s). Name any options.", usage))
  }
  takes_many <- "..." %in% all.names(body(rule))
  arguments <- tryCatch(as.list(match.call(rule, as.call(renamed)))[-1], error = misused)
  required <- setdiff(known[vapply(formals(rule), is_missing, NA)], "...")
  extra <- names2(arguments)[!names2(arguments) %in% known]
  if (!all(required %in% names(arguments)) || any(nzchar(extra) | !takes_many)) {
    misused()
  }
  if (any(vapply(arguments, is_missing, NA))) {
    misused()
  }
  is_value <- startsWith(names2(arguments), ".") & names2(arguments) != ".default"
  arguments[is_value] <- lapply(arguments[is_value], constant, env, scope)
  arguments[!is_value] <- lapply(arguments[!is_value], translate, scope, env)
  kept <- shared_subscript(arguments[!is_value], x)
  made <- tryCatch(python(do.call(rule, arguments)), simpleError = function(error) {
    untranslatable(x, paste("An option is not valid:", conditionMessage(error)))
  })
  if (is.null(kept) || !is_of_one_row) {
    return(made)
  }
  # A row that a subscript left out stays out, though is.na() or coalesce() gives it a value.
  made$kept <- if (function_name(x) == "[") kept$and_(made$kept) else kept
  made$expr <- pl()$when(kept)$then(made$expr)
  made
}

# Which rows the terms have kept, or NULL for all. R would pair different rows by position.
shared_subscript <- function(terms, x) {
  kept <- lapply(Filter(function(term) is.null(term$value), terms), `[[`, "kept")
  first <- Find(Negate(is.null), kept)
  is_same <- function(each) !is.null(each) && plain(each$meta$eq(first))
  if (!is.null(first) && !all(vapply(kept, is_same, NA))) {
    untranslatable(x, "Its parts are of different rows. Give each the same subscript.")
  }
  first
}

# case_when(a ~ b, c ~ d) as case_when(a, b, c, d).
without_formulas <- function(x) {
  parts <- as.list(x)[-1]
  cases <- parts[!nzchar(names2(parts))]
  if (!length(cases) || !all(vapply(cases, is_call, NA, "~", 2))) {
    untranslatable(x, "Write each case as condition ~ value.")
  }
  as.call(c(
    x[[1]],
    unlist(lapply(unname(cases), function(case) as.list(case)[-1])),
    parts[nzchar(names2(parts))]
  ))
}

# The items of a verb, each with its name, and with across() written out.
expanded <- function(items, query) {
  options <- intersect(names(items), c(".keep", ".before", ".after"))
  if (length(options)) {
    refuse(sprintf("%s is not supported.", options[[1]]), "Follow the verb with select().")
  }
  unlist(
    unname(Map(
      function(item, name) {
        x <- quo_get_expr(item)
        if (is_call(x, c("across", "pick"))) {
          return(across_columns(x, quo_get_env(item), query))
        }
        if (!nzchar(name)) {
          name <- column_name(x, quo_get_env(item), names(query$columns)) %||% label_of(x)
        }
        set_names(list(item), name)
      },
      items,
      names2(items)
    )),
    recursive = FALSE
  ) %||%
    list()
}

across_columns <- function(x, env, query) {
  if (is_call(x, "pick")) {
    x <- call("across", as.call(c(quote(c), as.list(x)[-1])))
  }
  given <- tryCatch(match.call(function(.cols, .fns, .names) NULL, x), error = function(error) {
    untranslatable(
      x,
      "Put further arguments in the function, as in \\(x) mean(x, bounds = c(1, 5))."
    )
  })
  query$columns <- query$columns[setdiff(names(query$columns), query$groups)]
  columns <- picked(query, as_quosure(given$.cols %||% quote(tidyselect::everything()), env))
  is_list <- is_call(given$.fns, "list")
  forms <- if (is_list) as.list(given$.fns)[-1] else list(given$.fns)
  labels <- ifelse(nzchar(names2(forms)), names2(forms), seq_along(forms))
  pattern <- eval_tidy(given$.names, env = env) %||% if (is_list) "{.col}_{.fn}" else "{.col}"
  if (!is_string(pattern) || grepl("[{](?![.](col|fn)[}])", pattern, perl = TRUE)) {
    untranslatable(x, ".names may hold only {.col} and {.fn}.")
  }
  items <- list()
  for (i in seq_along(columns)) {
    for (j in seq_along(forms)) {
      name <- gsub("{.col}", names(columns)[[i]], pattern, fixed = TRUE)
      name <- gsub("{.fn}", labels[[j]], name, fixed = TRUE)
      items[[name]] <- new_quosure(on_column(forms[[j]], sym(columns[[i]])), env)
    }
  }
  items
}

# The call that a function's name, a formula or a function of one argument makes on a column.
on_column <- function(form, column) {
  with_column <- function(body, names) {
    if (is_call(body, "{", 1)) {
      body <- body[[2]]
    }
    do.call(substitute, list(body, rep_named(names, list(column))))
  }
  if (is.null(form)) {
    return(column)
  }
  if (is_call(form, "~", 1)) {
    return(with_column(form[[2]], c(".x", ".")))
  }
  if (is_call(form, "function") && length(form[[2]]) == 1) {
    return(with_column(form[[3]], names(form[[2]])))
  }
  call2(form, column)
}
