grouped_mean <- function(ledger) {
  staff <- data.frame(ward = rep(c("A", "B"), 5000), hours = rep(c(30, 40), 5000))
  context <- dp_context(
    staff,
    unit_of(contributions = 1),
    loss_of(epsilon = 1),
    ledger = ledger,
    dataset = "staff",
    keys = list(ward = c("A", "B"))
  )
  before <- dp_budget(context)
  answer <- dp_query(context, epsilon = 0.75) |>
    dplyr::group_by(ward) |>
    dplyr::summarise(hours = mean(hours, bounds = c(0, 80))) |>
    dp_release(alpha = 1e-10)
  more <- tryCatch(dp_release(dplyr::count(dp_query(context, epsilon = 0.5))), error = identity)
  list(before = before, answer = answer, after = dp_budget(context), more = class(more))
}

test_that("a grouped mean has its interval, under a budget that outlasts the process", {
  folder <- withr::local_tempdir()
  paths <- file.path(folder, c("budget.db", "again.R", "again.rds"))
  first <- grouped_mean(paths[[1]])
  expect_named(first$answer, c("ward", "hours", "hours_low", "hours_high"))
  # Each interval misses with a chance of at most 1e-10.
  expect_true(with(
    first$answer,
    all(hours_low < c(30, 40), c(30, 40) < hours_high, hours_high - hours_low < 5)
  ))
  expect_identical(first$before$epsilon, c(0, 1))
  expect_identical(
    first$after,
    data.frame(epsilon = c(0.75, 0.25), delta = 0, row.names = c("spent", "left"))
  )
  expect_output(
    print(first$answer),
    "clamped to between 0 and 80.*Differentially private at epsilon=0.75"
  )

  run <- rlang::expr(saveRDS(
    (!!call("function", formals(grouped_mean), body(grouped_mean)))(!!paths[[1]]),
    !!paths[[3]]
  ))
  writeLines(c("library(reticent)", deparse(run)), paths[[2]])
  expect_identical(system2(file.path(R.home("bin"), "Rscript"), shQuote(paths[[2]])), 0L)
  again <- readRDS(paths[[3]])
  expect_identical(again$before, first$after)
  expect_identical(again[-1], first[-1])
  expect_contains(again$more, "reticent_budget_exceeded")
})

test_that("the error and the cost are known beforehand, for free", {
  context <- dp_context(awkward, one_row_each(), loss_of(epsilon = 1))
  query <- count(dp_query(context, epsilon = 0.1))
  expect_identical(
    dp_accuracy(query)[c("column", "scale", "accuracy")],
    data.frame(column = "n", scale = 10, accuracy = 30)
  )
  expect_identical(dp_cost(query)$epsilon, 0.1)
  expect_equal(dp_cost_for(query, 30)$epsilon, 0.1, tolerance = 0.05)
  expect_error(dp_release(query, alpha = 95), class = "reticent_invalid_input")
  expect_error(dp_release(query, fresh = "no"), class = "reticent_invalid_input")
  expect_identical(dp_budget(context)["spent", "epsilon"], 0)
  for (i in 1:10) {
    dp_release(query)
  }
  expect_identical(dp_budget(context)["left", "epsilon"], 0)
  expect_identical(dp_history(context)$entry, 1:11)
  expect_named(dp_budget(dp_context(awkward, one_row_each(), loss_of(rho = 1))), c("delta", "rho"))
})

test_that("the guarantee is printed only under the rows that it covers", {
  query <- count(dp_query(dp_context(awkward, one_row_each(), loss_of(epsilon = 2)), epsilon = 1))
  answer <- dp_release(query)
  expect_output(print(unserialize(serialize(answer, NULL))), "private at epsilon=1")
  both <- rbind(answer, dp_release(query))
  expect_no_match(capture_output(print(both)), "epsilon")
  expect_no_match(capture_output(print(mutate(answer, exact = 7))), "epsilon")
})

test_that("errors are conditions with classes and fields", {
  context <- dp_context(awkward, one_row_each(), loss_of(epsilon = 1))
  error <- expect_error(
    dp_release(count(dp_query(context, epsilon = 2))),
    class = "reticent_budget_exceeded"
  )
  expect_s3_class(error, "reticent_error")
  expect_identical(c(error$needed$epsilon, error$remaining$epsilon), c(2, 1))
  expect_match(conditionMessage(error), "^This release needs epsilon=2")
  expect_error(loss_of(epsilon = -1), class = "reticent_invalid_input")
  expect_error(loss_of(epsilon = NA), class = "reticent_invalid_input")
  expect_error(unit_of(contributions = 1.5), class = "reticent_invalid_input")
  expect_error(dp_sql(context, "SELECT * FROM data", epsilon = 1), class = "reticent_invalid_input")
  expect_error(dp_release(context), "dp_query", class = "reticent_invalid_input")
  expect_error(dp_query(context, epsilom = 1), "epsilom", class = "reticent_error")
  expect_error(
    dp_context(awkward, one_row_each(), loss_of(epsilon = 1), tempfile(), "x", create = FALSE),
    class = "reticent_ledger_error"
  )
})

test_that("SQL gives R's types, and takes public tables and later verbs", {
  context <- dp_context(awkward, one_row_each(), dp()$testing$unlimited())
  sql <- "SELECT i, w AS wide, d, size, COUNT(*) AS n FROM data JOIN sizes USING (i) GROUP BY ALL"
  query <- dp_sql(context, sql, tables = list(sizes = data.frame(i = 1L, size = "small")))
  expect_identical(
    released(mutate(query, half = n / 2)),
    data.frame(i = 1L, wide = awkward$w[1], d = awkward$d[1], size = "small", n = 1, half = 0.5)
  )
})

test_that("a declaration gives the verbs its keys and bounds", {
  folder <- withr::local_tempdir()
  utils::write.csv(
    data.frame(floor = rep(1:2, 2000), minutes = 500),
    file.path(folder, "visits.csv"),
    row.names = FALSE
  )
  writeLines(
    con = path <- file.path(folder, "visits.toml"),
    c(
      'name = "visits"',
      'source = "visits.csv"',
      'ledger = "clinic.db"',
      "[unit]",
      "contributions = 1",
      "[budget]",
      "epsilon = 2.0",
      "[columns]",
      'floor = { type = "int", keys = [1, 2, 3] }',
      'minutes = { type = "float", bounds = [0, 240] }'
    )
  )
  query <- dp_query(dp_open(path), epsilon = 1)
  answer <- query |> rename(m = minutes) |> summarise(m = mean(m), .by = floor) |> dp_release()
  expect_identical(answer$floor, 1:3)
  expect_true(all(answer$m[1:2] > 220, answer$m <= 240))
  expect_error(query |> mutate(minutes = exp(minutes)) |> summarise(mean(minutes)), "needs bounds")
  expect_identical(dp_budget(dp_open(path))$epsilon, c(1, 1))
  expect_error(dp_open(file.path(folder, "absent.toml")), class = "reticent_error")
})
