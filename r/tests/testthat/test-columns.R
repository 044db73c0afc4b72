test_that("every type crosses to Python and comes back as it was", {
  query <- exactly(awkward, public_levels = "f") |> count(across(everything()))
  back <- released(query)
  expect_identical(back[setdiff(names(awkward), "g")], select(awkward, -g))
  expect_identical(as.character(back$g), as.character(awkward$g))
  expect_s3_class(back$g, "factor")
  expect_identical(is.nan(back$x), is.nan(awkward$x))
  expect_identical(as.character(back$w), as.character(awkward$w))
})

test_that("Python sees the values that R holds", {
  seen <- function(x) reticulate::py_str(to_series(x)$cast(pl()$String)$to_list())
  expect_identical(seen(awkward$w[1:2]), "['9007199254740993', None]")
  expect_identical(seen(c("NA", NA)), "['NA', None]")
  expect_identical(seen(c(NA, NaN)), "[None, 'NaN']")
  expect_identical(seen(c(NA, 1L)), "[None, '1']")
  expect_identical(seen(c(NA, TRUE)), "[None, 'true']")
  expect_identical(seen(.Date(c(-0.5, Inf))), "['1969-12-31', None]")
  expect_identical(seen(awkward$t[3]), "['2024-03-10 03:30:00.250000-04:00']")
  expect_identical(seen(iconv("\u00e9", "UTF-8", "latin1")), "['\u00e9']")
  expect_identical(seen(addNA(factor(c("a", NA)))), "['a', None]")
})

test_that("a column's type does not depend on its values", {
  schema <- function(rows) reticulate::py_str(to_frame(rows)$schema)
  blank <- awkward[NA_integer_, ]
  for (rows in list(awkward[0, ], blank, awkward[5, ], droplevels(awkward[1, ]))) {
    expect_identical(schema(rows), schema(awkward))
    expect_identical(exactly(rows)$columns, exactly(awkward)$columns)
  }
  short <- data.frame(gap = awkward$t[3] - awkward$t[1])
  long <- data.frame(gap = awkward$t[7] - awkward$t[1])
  expect_identical(exactly(short)$columns, exactly(long)$columns)
  expect_equal(released(count(exactly(short), gap))$gap, as.difftime(3600.25, units = "secs"))
  expect_error(filter(exactly(short), gap > 1), "no stated units")
})

test_that("a factor's levels are private unless they are declared public", {
  rows <- data.frame(illness = factor(c(rep("flu", 500), "rare"), c("rare", "flu", "unused")))
  context <- dp_context(rows, one_row_each(), loss_of(epsilon = 9, delta = 1e-6))
  query <- dp_query(context, epsilon = 1) |> count(illness)
  expect_error(dp_release(query), "public keys or a delta", class = "reticent_invalid_input")
  expect_length(grepRaw("rare", serialize(list(context, query), NULL)), 0)
  for (chosen in list(
    dp_query(context, epsilon = 1, delta = 1e-12) |> count(illness),
    dp_sql(context, "SELECT illness, COUNT(*) FROM data GROUP BY 1", epsilon = 1, delta = 1e-12)
  )) {
    expect_identical(dp_release(chosen)$illness, factor("flu"))
  }
  expect_error(mutate(dp_query(context), as.integer(illness)), "private here")

  context <- dp_context(rows, one_row_each(), loss_of(epsilon = 1), public_levels = "illness")
  answer <- dp_query(context, epsilon = 1) |> count(illness) |> dp_release()
  expect_identical(answer$illness, factor(c("rare", "flu", "unused", NA), levels(rows$illness)))
})

test_that("wide identifiers stay apart, and wide keys can be listed", {
  ids <- bit64::as.integer64("9007199254740992") + 0:2
  people <- exactly(data.frame(id = ids), unit_of(identifier = "id"))
  expect_identical(released(summarise(people, n = n_distinct(id)))$n, 3)
  listed <- exactly(data.frame(id = ids)) |> count(id) |> with_keys(id = ids[2]) |> released()
  expect_identical(listed, data.frame(id = ids[2], n = 1))
})

test_that("names and keys stay text", {
  rows <- data.frame(`a b` = "it's", `^a.*$` = 1, n = 2, check.names = FALSE)
  found <- released(count(filter(exactly(rows), n > 1), `a b`))
  expect_identical(found, data.frame(`a b` = "it's", n = 1, check.names = FALSE))
  expect_error(filter(exactly(rows), `^a.*$` > 1), "read as a pattern")
})

test_that("a data frame that cannot cross is refused by its cause", {
  refused <- function(data, cause, ...) {
    expect_error(exactly(data, ...), cause, class = "reticent_invalid_input")
  }
  refused(tibble(a = list(1, 2)), '"a" is of class list')
  refused(tibble(a = matrix(1:4, 2)), '"a" is of class matrix')
  refused(data.frame(a = 1, a = 2, check.names = FALSE), "same name")
  refused(group_by(awkward, g), "is grouped")
  refused("visits.csv", "must be a data frame")
  refused(awkward, "names of columns that are factors", public_levels = "s")
})
