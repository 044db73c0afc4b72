# R vectors to Polars columns and back. A column's type follows from its class, never its values.

type_of <- function(x) {
  for (class in c("integer64", "factor", "Date", "POSIXct", "difftime")) {
    if (inherits(x, class)) return(class)
  }
  typeof(x)
}

is_whole <- function(x) {
  type_of(x) == "double" &&
    all(is.na(x) & !is.nan(x) | is.finite(x) & x == trunc(x) & abs(x) <= 2^53)
}

# For public values only, such as arguments and keys.
as_whole <- function(x) if (is_whole(x)) bit64::as.integer64(x) else x

# The vector under any wrapper that leaves the meaning of its values alone.
bare <- function(x, name = "A value") {
  if (inherits(x, "POSIXlt")) {
    x <- as.POSIXct(x)
  }
  if (inherits(x, "AsIs")) {
    class(x) <- setdiff(class(x), "AsIs")
  }
  if (inherits(x, c("haven_labelled", "labelled", "glue")) && !is.factor(x)) {
    x <- replace(as.vector(unclass(x)), is.na(x), NA)
  }
  basic <- type_of(x) %in% c("logical", "integer", "double", "character")
  classed <- type_of(x) != typeof(x)
  if (!(classed || basic && !is.object(x)) || length(dim(x)) > 1) {
    refuse(
      sprintf("%s is of class %s, which Reticent cannot read.", name, class(x)[[1]]),
      "Leave it out, or convert it to numbers, text, a factor, dates or date-times."
    )
  }
  x
}

zone_of <- function(x) {
  zone <- c(attr(x, "tzone"), "")[[1]]
  if (!nzchar(zone)) {
    zone <- Sys.getenv("TZ")
  }
  if (!nzchar(zone)) {
    zone <- suppressWarnings(Sys.timezone())
  }
  if (is.na(zone)) "UTC" else zone
}

# A factor is plain text unless it is an `enum`, whose levels Python takes to be public.
to_series <- function(x, enum = FALSE) {
  x <- bare(x)
  kind <- type_of(x)
  texts <- character()
  zone <- if (kind == "POSIXct") zone_of(x)
  if (kind %in% c("factor", "character")) {
    texts <- if (enum) levels(x) else unique(as.character(x))
    texts <- texts[!is.na(texts)]
    x <- match(as.character(x), texts) - 1L
    kind <- "text"
  }
  missing <- if (kind == "double") is.na(x) & !is.nan(x) else is.na(x)
  stored <- switch(
    kind,
    difftime = as.double(x, units = "secs"),
    Date = ,
    POSIXct = as.double(x),
    as.vector(unclass(x))
  )
  texts <- writeBin(enc2utf8(texts), raw(), useBytes = TRUE)
  python(bridge()$series(kind, writeBin(stored, raw()), as.raw(missing), texts, enum, zone))
}

to_frame <- function(data, enums = character()) {
  names <- enc2utf8(names(data))
  if (anyNA(names) || anyDuplicated(names)) {
    refuse("Two columns have the same name, or one has none.", "Give each a name of its own.")
  }
  columns <- lapply(seq_along(names), function(i) {
    to_series(bare(data[[i]], sprintf('The column "%s"', names[[i]])), names[[i]] %in% enums)
  })
  python(bridge()$frame(as.list(names), columns))
}

# An empty vector of a column's type. It keeps a factor's levels only if they are `public`.
prototype <- function(x, public = TRUE) {
  x <- bare(x)
  switch(
    type_of(x),
    factor = if (public) factor(character(), levels(x), ordered = is.ordered(x)) else factor(),
    integer64 = bit64::integer64(),
    Date = .Date(double()),
    POSIXct = .POSIXct(double(), attr(x, "tzone")),
    # R picks a difference's units by its values, so they are not kept.
    difftime = structure(.difftime(double(), "secs"), unstated = TRUE),
    vector(typeof(x))
  )
}

# `like` is a prototype. It settles what Polars does not know, such as whether text was a factor.
from_column <- function(column, like = NULL) {
  if (column$kind == "list") {
    return(lapply(column$items, from_column, double()))
  }
  missing <- as.logical(column$missing)
  x <- if (column$kind == "text") {
    as.character(unlist(column$texts))
  } else {
    readBin(column$data, "double", length(missing))
  }
  if (column$kind == "integer64") {
    class(x) <- "integer64"
  }
  x[missing] <- NA
  switch(
    column$kind,
    logical = as.logical(x),
    integer64 = narrowed(x, like),
    Date = .Date(x),
    POSIXct = .POSIXct(x, if (inherits(like, "POSIXct")) attr(like, "tzone") else column$zone),
    difftime = {
      x <- .difftime(x, "secs")
      if (inherits(like, "difftime")) {
        units(x) <- units(like)
      }
      x
    },
    text = if (!is.null(column$levels)) {
      factor(x, as.character(unlist(column$levels)), ordered = is.ordered(like))
    } else if (is.factor(like)) {
      factor(x, unique(x))
    } else {
      x
    },
    x
  )
}

narrowed <- function(x, like) {
  switch(
    type_of(like),
    double = suppressWarnings(as.double(x)),
    # SQL can give a wide column the name of a narrow one.
    integer = if (all(abs(x) <= .Machine$integer.max, na.rm = TRUE)) as.integer(x) else x,
    x
  )
}

from_columns <- function(columns, like = list(), otherwise = NULL) {
  names <- vapply(columns, `[[`, "", "name")
  values <- Map(function(x, name) from_column(x, like[[name]] %||% otherwise), columns, names)
  rows <- if (length(values)) length(values[[1]]) else 0L
  structure(values, names = names, class = "data.frame", row.names = .set_row_names(rows))
}

from_frame <- function(frame, like = list(), otherwise = NULL) {
  from_columns(plain(bridge()$packed_frame(frame)), like, otherwise)
}
