# Loading the Python library, calling it, and signalling its errors as R conditions.

the <- new.env(parent = emptyenv())

# Python starts at the first use, so that a user can still choose it after library(reticent).
bridge <- function() {
  if (is.null(the$bridge)) {
    folder <- system.file("python", package = "reticent", mustWork = TRUE)
    the$bridge <- tryCatch(
      reticulate::import_from_path("reticent_r", folder, convert = FALSE),
      error = function(error) {
        refuse(
          paste("Reticent's Python library could not be loaded:", conditionMessage(error)),
          "Install it with pip, set RETICULATE_PYTHON to that Python, and restart R.",
          class = "reticent_setup_error"
        )
      }
    )
    the$dp <- the$bridge$dp
    the$pl <- the$bridge$pl
  }
  the$bridge
}

dp <- function() {
  bridge()
  the$dp
}

pl <- function() {
  bridge()
  the$pl
}

# A condition has no call, since one can hold the data that it was given.
refuse <- function(cause, fix = NULL, class = "reticent_invalid_input", fields = list()) {
  message <- paste(c(cause, fix), collapse = "\n")
  classes <- c(class, "reticent_error", "error", "condition")
  stop(structure(c(list(message = message, call = NULL), fields), class = classes))
}

error_classes <- c(
  InvalidInputError = "reticent_invalid_input",
  BudgetExceededError = "reticent_budget_exceeded",
  LedgerError = "reticent_ledger_error",
  DataError = "reticent_data_error"
)

# Python's advice, and the same advice for R.
spellings <- c(
  ".select(dp.len()), or with .group_by(...).agg(...)" = "summarise() or count()",
  "group_by(...).agg(...)" = "summarise() or count()",
  "context.query(epsilon=...)" = "dp_query(context, epsilon = ...)",
  "bounds=(0, 100)" = "bounds = c(0, 100)",
  " .with_keys(" = " with_keys(",
  " .truncate_" = " truncate_",
  " .clip_per_person(" = " clip_per_person(",
  "with .cast(...)" = "with as.numeric() or as.character()",
  "dp.unit_of" = "unit_of",
  "dp.loss_of" = "loss_of",
  "dp.c.make_" = "make_",
  "dp.t.make_" = "make_",
  "fresh=True" = "fresh = TRUE"
)

# Evaluates `code`, which calls Python.
python <- function(code) {
  tryCatch(code, python.builtin.Exception = function(error) {
    kinds <- sub(".*[.]", "", class(error))
    if ("RError" %in% kinds) {
      stop(the$failure)
    }
    exception <- attr(error, "py_object")
    message <- reticulate::py_str(exception)
    for (old in names(spellings)) {
      message <- gsub(old, spellings[[old]], message, fixed = TRUE)
    }
    class <- unname(error_classes[intersect(kinds, names(error_classes))])
    if (!"ReticentError" %in% kinds) {
      class <- "reticent_python_error"
    }
    fields <- list(python = exception)
    for (name in c("needed", "remaining", "values")) {
      if (!reticulate::py_has_attr(exception, name)) {
        next
      }
      value <- reticulate::py_get_attr(exception, name)
      if (inherits(value, "polars.dataframe.frame.DataFrame")) {
        fields[[name]] <- from_frame(value)
      }
      if (reticulate::py_has_attr(value, "epsilon")) fields[[name]] <- as_loss(value)
    }
    refuse(message, class = class, fields = fields)
  })
}

is_python <- function(x) inherits(x, "python.builtin.object")

plain <- function(x) if (is_python(x)) reticulate::py_to_r(x) else x

# An R function that Python can call. It is given R values.
to_callback <- function(f, wide = FALSE) {
  force(f)
  guarded <- function(...) {
    list(tryCatch(
      to_python(do.call(f, lapply(list(...), from_python, wide = wide))),
      error = function(error) {
        the$failure <- error
        if (is_python(error$python)) error$python else bridge()$RError()
      }
    ))
  }
  bridge()$callback(reticulate::r_to_py(guarded, convert = FALSE))
}

# An argument as Python takes it. With `whole`, 3 is the integer that an R user means by it.
# A vector of one value is that value, unless it is `listed`.
to_python <- function(x, whole = FALSE, listed = FALSE) {
  if (is.null(x) || is_python(x)) {
    return(x)
  }
  if (inherits(x, "reticent_object")) {
    return(object_of(x))
  }
  if (is.data.frame(x)) {
    return(to_frame(x))
  }
  if (is.function(x)) {
    return(to_callback(x))
  }
  if (is.raw(x)) {
    return(reticulate::import_builtins(convert = FALSE)$bytes(x))
  }
  if (is.list(x) && !is.object(x)) {
    return(lapply(x, to_python, whole))
  }
  values <- to_series(if (whole) as_whole(x) else x)
  if (length(x) == 1 && !listed) values$item() else values$to_list()
}

# Calls a Python function with those of the named arguments that are not NULL.
call_with <- function(f, arguments) {
  python(do.call(f, lapply(Filter(Negate(is.null), arguments), to_python, whole = TRUE)))
}

# A Python value as R's. Integers are doubles, or integer64 if `wide`.
from_python <- function(x, domain = NULL, wide = FALSE) {
  build <- function(node) {
    form <- plain(node["form"])
    value <- switch(
      form,
      null = NULL,
      raw = plain(node["data"]),
      frame = from_columns(plain(node["columns"]), otherwise = if (!wide) double()),
      vector = from_column(plain(node["column"]), if (!wide) double()),
      list = reticulate::iterate(node["items"], build, simplify = FALSE),
      other = node["object"],
      framework_object(form, node["object"], wide)
    )
    names <- unlist(plain(node$get("names")))
    if (!is.null(names)) {
      names(value) <- names
    }
    value
  }
  build(bridge()$described(x, domain))
}

# An R value that stands for a Python object.
standing_for <- function(value, object, class) {
  structure(value, python = object, class = c(paste0("reticent_", class), "reticent_object"))
}

object_of <- function(x) {
  bridge()
  object <- attr(x, "python")
  if (reticulate::py_is_null_xptr(object)) {
    refuse(
      "This object was saved in another R session, and what it stood for is gone.",
      "Make it again. For a budget that lasts, give dp_context() a ledger."
    )
  }
  object
}

toString.reticent_object <- function(x, ...) python(reticulate::py_str(object_of(x)))

print.reticent_object <- function(x, ...) {
  cat(toString(x), "\n", sep = "")
  invisible(x)
}
