# What summarise() computes: private statistics, or exact summaries where those give nobody away.

# Whether a summary stays within one person's rows.
is_by_person <- function(query, groups = query$groups) {
  length(groups) && plain(python(bridge()$is_by_person(object_of(query), as.list(groups))))
}

# The summaries are taken first, and the arithmetic around them follows as steps of its own.
summarised <- function(query, items) {
  scope <- scope_of(query)
  is_exact <- query$has_statistics || is_by_person(query)
  written <- taken <- outputs <- list()
  summary_column <- function(x, env, name) {
    if (length(reused <- columns_in(x, env, names(outputs)))) {
      untranslatable(
        x,
        sprintf('Here "%s" is already a summary. Give that another name.', reused[[1]])
      )
    }
    # One that is written twice is paid for once.
    earlier <- Filter(function(each) identical(each, list(x, env)), written)
    if (length(earlier)) {
      return(sym(names(earlier)))
    }
    while (name %in% c(names(taken), query$groups)) {
      name <- paste0(name, "_")
    }
    written[[name]] <<- list(x, env)
    taken[[name]] <<- if (is_exact) exact_summary(x, env, scope) else statistic(x, env, scope)
    sym(name)
  }
  take <- function(x, env, name = label_of(x)) {
    if (is_quosure(x)) {
      return(quo_set_expr(x, take(quo_get_expr(x), quo_get_env(x), name)))
    }
    if (is_summary(x, env, scope) && function_name(x) != "cumsum") {
      return(summary_column(x, env, name))
    }
    if (function_name(x) %in% names(statistics)) {
      untranslatable(x, "It names no column of the query, so it would get no noise.")
    }
    of_rows <- setdiff(names(scope$columns), c(query$groups, names(outputs)))
    if (function_name(x) %in% c(names(operators), names(functions), "(", "~")) {
      return(as.call(c(x[[1]], lapply(as.list(x)[-1], take, env))))
    }
    if (length(columns_in(x, env, of_rows))) {
      untranslatable(
        x,
        "It has a value for each row. Group by it, or take a summary that ?reticent::verbs lists."
      )
    }
    x
  }
  for (i in seq_along(items)) {
    name <- names(items)[[i]]
    if (name %in% c(names(outputs), query$groups)) {
      refuse(sprintf('More than one column is "%s".', name), "Give each its own name.")
    }
    outputs[[name]] <- take(items[[i]], name = name)
  }
  result <- stepped(
    query,
    function(x) {
      if (length(query$groups)) {
        x$group_by(lapply(query$groups, column))$agg(aliased(taken))
      } else {
        x$select(aliased(taken))
      }
    },
    like = c(lapply(taken, `[[`, "like"), query$columns),
    groups = character(),
    has_statistics = query$has_statistics || !is_exact
  )
  result <- mutated(result, outputs)$query
  wanted <- c(query$groups, names(outputs))
  if (identical(wanted, names(result$columns))) result else selecting(result, set_names(wanted))
}

# Whether it is a call that reads many rows.
is_summary <- function(x, env, scope) {
  name <- function_name(x)
  name %in%
    c(names(statistics), names(exact_summaries)) &&
    (name == "n" || length(columns_in(x, env, names(scope$columns))) > 0)
}

# A summary skips NA, since an answer of NA would show that some row has one.
summary_call <- function(x, env, scope, rules) {
  if ("na.rm" %in% names(x) && !isTRUE(constant(x$na.rm, env, scope))) {
    untranslatable(
      x,
      "A summary always skips NA. Leave out na.rm, and count them with sum(is.na(x))."
    )
  }
  x$na.rm <- NULL
  scope$is_in_summary <- TRUE
  applied(rules[[function_name(x)]], x, env, scope, is_of_one_row = FALSE)
}

statistic <- function(x, env, scope) {
  if (!function_name(x) %in% names(statistics)) {
    untranslatable(
      x,
      "It can show one person's value. Take, say, quantile(x, 0.95, bounds = c(0, 100))."
    )
  }
  term(summary_call(x, env, scope, statistics), double())
}

exact_summary <- function(x, env, scope) {
  if (!function_name(x) %in% names(exact_summaries)) {
    untranslatable(x)
  }
  summary_call(x, env, scope, exact_summaries)
}

# The bounds that were given, or else those that the declaration has for the column.
bounds_of <- function(x, bounds) {
  if (!is.null(bounds) || is.null(x$name)) {
    return(to_python(bounds, whole = TRUE))
  }
  bridge()$declared_bounds(x$query, x$name)
}

measurable <- function(x) {
  needing(x, c("logical", "integer", "integer64", "double"), "A statistic")$expr
}

bounded <- function(method) {
  function(x, ..., .bounds = NULL) measurable(x)$dp[[method]](bounds_of(x, .bounds))
}

paired <- function(method) {
  function(x, y, ..., .bounds = list(NULL, NULL)) {
    is_pair <- is.list(.bounds) && length(.bounds) == 2
    bounds <- if (is_pair) unname(Map(bounds_of, list(x, y), .bounds))
    if (!is_pair || any(vapply(bounds, function(each) is.null(plain(each)), NA))) {
      refuse("Two columns need a pair of bounds each.", "Pass bounds = list(c(0, 1), c(0, 9)).")
    }
    dp()[[method]](measurable(x), measurable(y), bounds)
  }
}

private_quantile <- function(x, .probs, ..., .bounds = NULL, .candidates = NULL) {
  if (length(.probs) != 1) {
    refuse("A quantile takes one probability.", "Give each a column of its own.")
  }
  bounds <- if (is.null(.candidates)) bounds_of(x, .bounds) else to_python(.bounds)
  measurable(x)$dp$quantile(.probs, to_python(.candidates, listed = TRUE), bounds = bounds)
}

# Rules are written as in functions.R. Their dots take nothing, so bounds must be named.
statistics <- list(
  n = function() dp()$len(),
  n_distinct = function(x) x$expr$dp$n_unique(),
  sum = bounded("sum"),
  mean = bounded("mean"),
  var = bounded("var"),
  sd = bounded("std"),
  median = function(x, ..., .bounds = NULL, .candidates = NULL) {
    private_quantile(x, 0.5, .bounds = .bounds, .candidates = .candidates)
  },
  quantile = private_quantile,
  weighted.mean = function(x, w, ..., .bounds = NULL, .weight_bounds = NULL) {
    weight_bounds <- bounds_of(w, .weight_bounds)
    measurable(x)$dp$mean(
      bounds_of(x, .bounds),
      weights = measurable(w),
      weight_bounds = weight_bounds
    )
  },
  cov = paired("cov"),
  cor = paired("corr")
)

totalling <- function(method) function(x) term(without_nan(number(x))[[method]](), double())

extreme <- function(method) function(x) term(without_nan(orderable(x))[[method]](), x$like)

exact_summaries <- list(
  n = function() term(pl()$len()$cast(pl()$Int64), integer()),
  n_distinct = function(x) term(without_nan(x)$drop_nulls()$n_unique()$cast(pl()$Int64), integer()),
  sum = totalling("sum"),
  mean = totalling("mean"),
  cumsum = totalling("cum_sum"),
  min = extreme("min"),
  max = extreme("max"),
  any = function(x) logical_term(condition(x)$any()),
  all = function(x) logical_term(condition(x)$all())
)
