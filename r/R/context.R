# Opening data under a budget, and starting its queries.

unit_of <- function(contributions = NULL, changes = NULL, identifier = NULL, id_space = NULL) {
  standing_for(list(), call_with(dp()$unit_of, as.list(environment())), "unit")
}

loss_of <- function(epsilon = NULL, delta = NULL, rho = NULL, composition = "basic") {
  as_loss(call_with(dp()$loss_of, as.list(environment())))
}

as_loss <- function(loss) {
  parts <- list(epsilon = loss$epsilon, delta = loss$delta, rho = loss$rho)
  standing_for(lapply(parts, from_python), loss, "loss")
}

dp_context <- function(
  data,
  privacy_unit,
  privacy_loss,
  ledger = NULL,
  dataset = NULL,
  keys = NULL,
  public_levels = character(),
  ...
) {
  several <- !is.data.frame(data)
  tables <- if (several) data else list(data)
  if (!is.list(tables) || !all(vapply(tables, is.data.frame, NA)) || several && !is_named(data)) {
    refuse(
      "data must be a data frame, or a named list of them.",
      "To open a declaration, call dp_open()."
    )
  }
  if (any(vapply(tables, dplyr::is_grouped_df, NA))) {
    refuse("The data frame is grouped.", "Call ungroup() on it, and group_by() in the query.")
  }
  factors <- unlist(lapply(tables, function(table) names(Filter(is.factor, table))))
  if (!is.character(public_levels) || !all(public_levels %in% factors)) {
    refuse(
      "public_levels must be the names of columns that are factors.",
      "Make each with factor(x, levels = ...), from levels that are not read off the rows."
    )
  }
  frames <- lapply(tables, function(x) {
    to_frame(x, intersect(public_levels, names(Filter(is.factor, x))))
  })
  columns <- lapply(tables, function(x) Map(prototype, x, names(x) %in% public_levels))
  source <- lapply(tables, names)
  keys <- public_value(enquo(keys), source)
  if (!is.null(keys)) {
    if (!is.list(keys) || !is_named(keys)) {
      refuse("keys must be a named list.", "Pass, for example, list(sex = c(1, 2)).")
    }
    keys <- lapply(as_keys(keys, do.call(c, unname(columns))), to_python, listed = TRUE)
  }
  context <- call_with(
    dp()$Context$compositor,
    list(
      data = if (several) frames else frames[[1]],
      privacy_unit = privacy_unit,
      privacy_loss = privacy_loss,
      ledger = if (is.character(ledger)) path.expand(ledger) else ledger,
      dataset = dataset,
      keys = keys,
      ...
    )
  )
  standing_for(list(tables = columns, source = source), context, "context")
}

# The value of an argument that must not be read off a private table.
public_value <- function(argument, source) {
  require_public(argument, emptyenv(), source)
  eval_tidy(argument)
}

# R writes the keys of a column of integers as doubles.
as_keys <- function(keys, columns) {
  keys[] <- Map(
    function(x, name) if (is_integer(columns[[name]])) as_whole(x) else x,
    keys,
    names(keys)
  )
  keys
}

dp_open <- function(path, user = NULL) {
  if (is.character(path)) {
    path <- path.expand(path)
  }
  declared(call_with(dp()$Context$from_file, list(path, user = user)))
}

dp_connect <- function(url, token, dataset = NULL) {
  declared(call_with(dp()$connect, list(url = url, token = token, dataset = dataset)))
}

declared <- function(context) {
  small <- as.character(unlist(plain(bridge()$small_integers(context))))
  columns <- lapply(set_names(small), function(name) integer())
  source <- plain(bridge()$column_names(context))
  standing_for(
    list(tables = list(columns), source = source),
    bridge()$with_declared_keys(context),
    "context"
  )
}

dp_query <- function(
  context,
  epsilon = NULL,
  delta = NULL,
  rho = NULL,
  share = NULL,
  table = NULL,
  ...
) {
  budget <- list(epsilon = epsilon, delta = delta, rho = rho, share = share, table = table, ...)
  query <- call_with(python_of(context, "context")$query, budget)
  tables <- context$tables
  new_query(query, tables[[if (length(tables) == 1) 1 else table]], context$source)
}

dp_sql <- function(
  context,
  sql,
  epsilon = NULL,
  delta = NULL,
  rho = NULL,
  share = NULL,
  tables = NULL,
  ...
) {
  opened <- python_of(context, "context")
  sql <- public_value(enquo(sql), context$source)
  tables <- public_value(enquo(tables), context$source)
  budget <- list(epsilon = epsilon, delta = delta, rho = rho, share = share, tables = tables, ...)
  query <- call_with(opened$sql, c(list(sql), budget))
  public <- lapply(unname(tables), function(table) lapply(table, prototype))
  new_query(
    query,
    do.call(c, c(unname(context$tables), public)),
    context$source,
    has_statistics = TRUE
  )
}

dp_budget <- function(context) {
  context <- python_of(context, "context")
  losses <- python(lapply(
    list(context$current_privacy_loss(), context$remaining_privacy_loss()),
    as_loss
  ))
  figures <- lapply(set_names(c("epsilon", "delta", "rho")), function(name) {
    unlist(lapply(losses, `[[`, name))
  })
  data.frame(Filter(length, figures), row.names = c("spent", "left"))
}

dp_history <- function(context) {
  context <- python_of(context, "context")
  owner <- if (reticulate::py_has_attr(context, "history")) context else context$ledger
  python(from_frame(owner$history(), otherwise = integer()))
}

dp_example <- function(name, people = NULL, seed = NULL) {
  known <- c("employee_survey", "labour_survey", "library_checkouts", "library_members")
  if (!is_string(name, known)) {
    refuse("There is no such example.", sprintf("Name one of %s.", toString(known)))
  }
  rows <- call_with(dp()$examples[[name]], list(people = people, seed = seed))
  from_frame(rows, otherwise = integer())
}

python_of <- function(x, class) {
  if (!inherits(x, paste0("reticent_", class))) {
    makers <- c(
      context = "dp_context(), dp_open() or dp_connect()",
      query = "dp_query() or dp_sql()"
    )
    refuse(
      sprintf("A %s is needed here, and not a %s.", class, sub("reticent_", "", class(x)[[1]])),
      sprintf("Make one with %s.", makers[[class]])
    )
  }
  object_of(x)
}
