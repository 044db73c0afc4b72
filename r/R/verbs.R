# The dplyr verbs. Each adds steps to a Python query, and none reads a row.

# `columns` has a prototype of each column, and is all that R knows of the rows. `source` names
# the columns of each private table.
new_query <- function(query, like, source, groups = character(), has_statistics = FALSE) {
  columns <- python(from_frame(query$collect_schema(), like))
  for (name in intersect(names(columns), names(like))) {
    if (inherits(columns[[name]], "difftime") && inherits(like[[name]], "difftime")) {
      columns[[name]] <- like[[name]]
    }
  }
  state <- list(
    columns = columns,
    groups = groups,
    has_statistics = has_statistics,
    source = source
  )
  standing_for(state, query, "query")
}

# The query after `step`, which takes the Python query and gives the next.
stepped <- function(
  query,
  step,
  like = query$columns,
  groups = query$groups,
  has_statistics = query$has_statistics
) {
  new_query(python(step(python_of(query, "query"))), like, query$source, groups, has_statistics)
}

print.reticent_query <- function(x, ...) {
  types <- vapply(x$columns, type_of, "")
  writeLines(strwrap(
    exdent = 2,
    c(
      if (x$has_statistics) {
        "A query of statistics, which dp_release() pays for."
      } else {
        "A query of private rows."
      },
      paste("Columns:", toString(sprintf("%s <%s>", names(types), types))),
      if (length(x$groups)) paste("Groups:", toString(x$groups))
    )
  ))
  invisible(x)
}

column <- function(name) {
  if (grepl("^(\\^.*\\$|\\*)$", name)) {
    refuse(sprintf('The name "%s" would be read as a pattern.', name), "Rename it in the data.")
  }
  pl()$col(name)
}

# The names that a tidy selection picks, named by what they are to be called.
picked <- function(query, selection, choose = tidyselect::eval_select) {
  places <- tryCatch(choose(selection, query$columns), error = function(error) {
    refuse(conditionMessage(error))
  })
  set_names(names(query$columns)[places], names(places))
}

selecting <- function(query, old) {
  groups <- names(old)[match(query$groups, old)]
  columns <- unname(Map(function(name, new) column(name)$alias(new), old, names(old)))
  like <- set_names(as.list(query$columns)[old], names(old))
  stepped(query, function(x) x$select(columns), like, groups)
}

# Runs `verb` under the groups of `.by`, which last for that verb alone.
grouped_by <- function(query, by, verb) {
  if (quo_is_null(by)) {
    return(verb(query))
  }
  if (length(query$groups)) {
    refuse("A grouped query takes no .by.", "Call ungroup() first.")
  }
  query$groups <- unname(picked(query, by))
  ungroup.reticent_query(verb(query))
}

select.reticent_query <- function(.data, ...) {
  old <- picked(.data, expr(c(!!!enquos(...))))
  selecting(.data, c(set_names(setdiff(.data$groups, old)), old))
}

rename.reticent_query <- function(.data, ...) {
  renamed <- picked(.data, expr(c(!!!enquos(...))), tidyselect::eval_rename)
  old <- set_names(names(.data$columns))
  names(old)[match(renamed, old)] <- names(renamed)
  selecting(.data, old)
}

filter.reticent_query <- function(.data, ..., .by = NULL, .preserve = FALSE) {
  tests <- enquos(...)
  if (any(nzchar(names(tests)))) {
    refuse("filter() was given a named argument.", "Write == to compare.")
  }
  if (!length(tests)) {
    return(.data)
  }
  grouped_by(.data, enquo(.by), function(query) {
    tests <- lapply(unname(tests), function(test) {
      needing(translate(test, scope_of(query)), "logical", "filter()")$expr
    })
    stepped(query, function(x) x$filter(tests))
  })
}

mutate.reticent_query <- function(.data, ..., .by = NULL) {
  items <- enquos(...)
  grouped_by(.data, enquo(.by), function(query) mutated(query, items)$query)
}

transmute.reticent_query <- function(.data, ...) {
  made <- mutated(.data, enquos(...))
  selecting(made$query, set_names(union(.data$groups, made$names)))
}

# Each item sees the columns of those before it, and the columns of one across() come together.
mutated <- function(query, items) {
  made <- character()
  for (i in seq_along(items)) {
    batch <- expanded(items[i], query)
    if (length(batch) == 1 && quo_is_null(batch[[1]])) {
      if (names(batch) %in% query$groups) {
        refuse("A grouping column cannot be removed.", "Call ungroup() first.")
      }
      query <- selecting(query, set_names(setdiff(names(query$columns), names(batch))))
      made <- setdiff(made, names(batch))
      next
    }
    terms <- lapply(batch, translate, scope_of(query))
    made <- union(made, names(terms))
    is_kept <- vapply(names(batch), function(x) is_symbol(quo_get_expr(batch[[x]]), x), NA)
    if (all(is_kept & names(batch) %in% names(query$columns))) {
      next
    }
    like <- c(lapply(terms, `[[`, "like"), query$columns)
    query <- stepped(query, function(x) x$with_columns(aliased(terms)), like)
  }
  list(query = query, names = made)
}

aliased <- function(terms) unname(Map(function(x, name) x$expr$alias(name), terms, names(terms)))

group_by.reticent_query <- function(.data, ..., .add = FALSE, .drop = FALSE) {
  made <- mutated(ungroup.reticent_query(.data), enquos(...))
  made$query$groups <- union(if (.add) .data$groups, made$names)
  made$query
}

ungroup.reticent_query <- function(x, ...) {
  x$groups <- if (...length()) {
    setdiff(x$groups, picked(x, expr(c(!!!enquos(...)))))
  } else {
    character()
  }
  x
}

group_vars.reticent_query <- function(x) x$groups

summarise.reticent_query <- function(.data, ..., .by = NULL, .groups = NULL) {
  if (!is.null(.groups) && !is_string(.groups, c("drop_last", "drop", "keep"))) {
    refuse('.groups must be "drop_last", "drop" or "keep".')
  }
  items <- enquos(...)
  grouped_by(.data, enquo(.by), function(query) {
    result <- summarised(query, expanded(items, query))
    result$groups <- switch(
      .groups %||% "drop_last",
      drop_last = utils::head(query$groups, -1),
      drop = character(),
      keep = query$groups
    )
    result
  })
}

count.reticent_query <- function(x, ..., wt = NULL, sort = FALSE, name = NULL) {
  if (!quo_is_null(enquo(wt))) {
    refuse("Weights need bounds.", "Write summarise(n = sum(weight, bounds = c(0, 3))).")
  }
  query <- group_by.reticent_query(x, ..., .add = TRUE)
  if (is.null(name)) {
    name <- "n"
    while (name %in% query$groups) {
      name <- paste0("n", name)
    }
  }
  result <- summarised(query, set_names(list(quo(n())), name))
  if (sort) {
    result <- arrange.reticent_query(result, !!call("desc", sym(name)))
  }
  result$groups <- x$groups
  result
}

tally.reticent_query <- function(x, wt = NULL, sort = FALSE, name = NULL) {
  result <- count.reticent_query(x, wt = {{ wt }}, sort = sort, name = name)
  result$groups <- utils::head(x$groups, -1)
  result
}

arrange.reticent_query <- function(.data, ..., .by_group = FALSE) {
  items <- unname(c(if (.by_group) lapply(syms(.data$groups), new_quosure), enquos(...)))
  if (!length(items)) {
    return(.data)
  }
  scope <- scope_of(ungroup.reticent_query(.data))
  descending <- vapply(items, function(x) is_call(quo_get_expr(x), "desc", 1), NA)
  by <- Map(
    function(item, falls) {
      if (falls) {
        item <- quo_set_expr(item, quo_get_expr(item)[[2]])
      }
      without_nan(translate(item, scope))
    },
    items,
    descending
  )
  stepped(.data, function(x) x$sort(by, descending = as.list(descending), nulls_last = TRUE))
}

distinct.reticent_query <- function(.data, ..., .keep_all = FALSE) {
  made <- mutated(.data, enquos(...))
  by <- if (...length()) union(.data$groups, made$names) else names(.data$columns)
  query <- made$query
  if (!query$has_statistics && !is_by_person(query, by)) {
    if (.keep_all) {
      refuse("Which rows distinct() keeps depends on other people's.", "Leave out .keep_all.")
    }
    query$groups <- by
    query <- summarised(query, list())
    query$groups <- .data$groups
    return(query)
  }
  query <- stepped(query, function(x) {
    x$unique(as.list(by), keep = if (query$has_statistics) "first" else "any")
  })
  if (.keep_all) query else selecting(query, set_names(by))
}

head.reticent_query <- function(x, n = 6L, ...) {
  if (!x$has_statistics) {
    refuse_rows()
  }
  stepped(x, function(query) query$head(to_python(n, whole = TRUE)))
}

joining <- function(how) {
  function(x, y, by = NULL, copy = FALSE, ...) {
    if (...length()) {
      refuse("A join of private rows takes only by.", "Leave out the other arguments.")
    }
    written <- enquo(y)
    y <- eval_tidy(written)
    if (is.data.frame(y)) {
      require_public(written, emptyenv(), x$source)
    } else {
      python_of(y, "query")
    }
    theirs <- if (is.data.frame(y)) lapply(y, prototype) else y$columns
    by <- join_columns(by, names(x$columns), names(theirs))
    if (is.data.frame(y)) {
      y <- as.data.frame(y)
      y[by$y] <- as_keys(set_names(y[by$y], by$x), x$columns)
      y <- to_frame(y, setdiff(names(Filter(is.factor, y)), by$y))
    }
    # As in dplyr, a name that is on both sides gains a suffix on each, and NA matches NA.
    clashes <- if (how %in% c("inner", "left")) {
      intersect(names(x$columns), setdiff(names(theirs), by$y))
    }
    like <- c(x$columns, theirs, set_names(theirs[clashes], sprintf("%s.y", clashes)))
    on <- if (identical(by$x, by$y)) list(on = by$x) else list(left_on = by$x, right_on = by$y)
    joined <- stepped(x, like = like, function(query) {
      options <- list(to_python(y), how = how, suffix = ".y", nulls_equal = TRUE)
      do.call(query$join, c(options, lapply(on, as.list)))
    })
    old <- set_names(names(joined$columns))
    names(old)[old %in% setdiff(clashes, by$x)] <- sprintf("%s.x", setdiff(clashes, by$x))
    if (length(clashes)) selecting(joined, old) else joined
  }
}

join_columns <- function(by, ours, theirs) {
  by <- by %||% intersect(ours, theirs)
  if (is.character(by)) {
    by <- list(x = ifelse(nzchar(names2(by)), names2(by), by), y = unname(by))
  } else if (!inherits(by, "dplyr_join_by") || any(by$condition != "==")) {
    refuse("A join matches equal values.", 'Write by = "id", or by = join_by(a == b).')
  }
  if (!length(by$x) || !all(by$x %in% ours, by$y %in% theirs)) {
    refuse("A join needs columns that each table has.", "Name them in by.")
  }
  by
}

inner_join.reticent_query <- joining("inner")
left_join.reticent_query <- joining("left")
semi_join.reticent_query <- joining("semi")
anti_join.reticent_query <- joining("anti")

# What is refused

refuse_rows <- function(...) {
  refuse(
    "A query holds no rows that can be read.",
    "End it with summarise() or count(), and call dp_release(), which pays for the answer."
  )
}

refusing <- function(verb) {
  force(verb)
  function(.data, ...) {
    python_of(.data, "query")
    refuse(
      sprintf("A query has no %s(). ?reticent::verbs lists what it has.", verb),
      "The data frame from dp_release() takes every verb, for free."
    )
  }
}

# A query's own methods come first, so these catch the other verbs, and any verb on a context.
.onLoad <- function(libname, pkgname) {
  verbs <- c(
    "add_count anti_join arrange count cross_join distinct filter full_join group_by inner_join",
    "left_join mutate reframe relocate rename rename_with right_join rowwise select semi_join",
    "slice slice_head slice_max slice_min slice_sample slice_tail summarise tally transmute"
  )
  for (verb in unlist(strsplit(verbs, " "))) {
    registerS3method(verb, "reticent_object", refusing(verb), asNamespace("dplyr"))
  }
  for (verb in c("as.data.frame", "collect", "pull")) {
    registerS3method(verb, "reticent_query", refuse_rows, asNamespace("dplyr"))
  }
}

# Steps that dplyr has no verb for

with_keys <- function(.query, ...) {
  python_of(.query, "query")
  keys <- lapply(enquos(...), public_value, .query$source)
  if (length(keys) == 1 && is.data.frame(keys[[1]])) {
    keys <- keys[[1]]
  } else if (is_named(keys)) {
    keys <- Reduce(
      dplyr::cross_join,
      lapply(names(keys), function(name) dplyr::tibble(!!!keys[name]))
    )
  } else {
    refuse(
      "with_keys() takes a data frame, or the values of each grouping column by name.",
      'Write it like with_keys(ward = c("A", "B")).'
    )
  }
  stepped(.query, function(x) x$with_keys(to_frame(as_keys(keys, .query$columns))))
}

truncate_per_group <- function(.query, k, by = NULL) {
  truncated(.query, "truncate_per_group", enquo(k), enquo(by))
}

truncate_num_groups <- function(.query, k, by) {
  truncated(.query, "truncate_num_groups", enquo(k), enquo(by))
}

truncated <- function(query, method, k, by) {
  stepped(query, function(x) {
    limit <- to_python(public_value(k, query$source), whole = TRUE)
    x[[method]](limit, by = as.list(unname(picked(query, by))))
  })
}

clip_per_person <- function(.query, bound = NULL) {
  python_of(.query, "query")
  bound <- public_value(enquo(bound), .query$source)
  if (is_named(bound)) {
    bound <- as.list(bound)
  }
  stepped(.query, function(x) x$clip_per_person(to_python(bound, whole = TRUE)))
}
