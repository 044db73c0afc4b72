staff <- dp_example("employee_survey", people = 300) |>
  mutate(across(where(is.factor), as.character))

# The pipeline gives what dplyr gives on the rows, but for the order of groups.
expect_as_in_dplyr <- function(pipeline, data = staff, ...) {
  in_order <- function(x) arrange(as.data.frame(x), across(everything()))
  wanted <- suppressMessages(pipeline(data))
  query <- pipeline(exactly(data, ...))
  expect_equal(in_order(released(query)), in_order(wanted), tolerance = 1e-6)
  expect_identical(group_vars(query), group_vars(wanted))
}

test_that("the verbs give what dplyr gives", {
  expect_as_in_dplyr(\(x) x |> filter(engagement > 2, responded) |> count(region))
  expect_as_in_dplyr(\(x) {
    x |> mutate(a = engagement + 1, a = a * 2, team = NULL) |> count(a, name = "k")
  })
  expect_as_in_dplyr(\(x) x |> group_by(region) |> select(e = starts_with("eng")) |> count(e))
  expect_as_in_dplyr(\(x) x |> group_by(region) |> rename(team = region, region = team) |> tally())
  expect_as_in_dplyr(\(x) {
    x |> group_by(high = engagement > 3) |> group_by(region, .add = TRUE) |> summarise(n())
  })
  expect_as_in_dplyr(\(x) {
    x |> summarise(n = n(), yes = sum(responded), rate = yes / n, .by = region)
  })
  limits <- list(engagement = 2)
  expect_as_in_dplyr(\(x) {
    x |> summarise(a = n() + limits$engagement, b = case_when(n() > 1 ~ "many"))
  })
  expect_as_in_dplyr(\(x) x |> count(n = region))
  expect_as_in_dplyr(\(x) x |> distinct(region, responded))
})

test_that("steps after the statistics respect the groups that are left", {
  expect_as_in_dplyr(\(x) {
    x |> group_by(region, responded) |> summarise(n = n()) |> mutate(share = n / sum(n))
  })
  expect_as_in_dplyr(\(x) x |> count(region, responded) |> filter(n == max(n), .by = region))
  expect_as_in_dplyr(\(x) {
    x |> count(region, team) |> group_by(region) |> summarise(teams = n(), n = sum(n))
  })
  expect_as_in_dplyr(\(x) x |> count(region) |> summarise(total = sum(n), most = max(n)))
  expect_as_in_dplyr(\(x) {
    x |> count(team) |> arrange(desc(n), team) |> head(3) |> mutate(all = cumsum(n))
  })
  sorted <- released(count(exactly(staff), region, sort = TRUE))
  expect_equal(sorted, count(staff, region, sort = TRUE))
})

test_that("statistics are those of the clamped values, without NA", {
  rows <- data.frame(x = c(1, 2, NA, 4, 50, NaN), y = c(2L, 1L, 3L, 5L, 4L, NA))
  x <- c(1, 2, 4, 10)
  y <- c(2, 1, 5, 4)
  to <- c(0, 10)
  found <- exactly(rows) |>
    summarise(
      sum = sum(x, bounds = to),
      mean = mean(x, na.rm = TRUE, bounds = to),
      var = var(x, bounds = to),
      sd = sd(x, bounds = to),
      cov = cov(x, y, bounds = list(to, to)),
      cor = cor(x, y, bounds = list(to, to)),
      weighted = weighted.mean(x, y, bounds = to, weight_bounds = to),
      some = mean(x[y > 1], bounds = to),
      median = median(y, candidates = 1:5),
      missing = mean(is.na(x)),
      kinds = n_distinct(y),
      twice = 2 * sum(y, bounds = to) + 1
    )
  expect_equal(
    tolerance = 1e-5,
    unlist(released(found)),
    c(
      sum = 17,
      mean = mean(x),
      var = var(x),
      sd = sd(x),
      cov = cov(x, y),
      cor = cor(x, y),
      weighted = weighted.mean(x, y),
      some = 5,
      median = 3,
      missing = 1 / 3,
      kinds = 5,
      twice = 31
    )
  )
  several <- summarise(
    exactly(rows),
    across(x:y, list(total = \(v) sum(v, bounds = to), gaps = ~ sum(is.na(.x))))
  )
  expect_equal(
    unlist(released(several)),
    c(x_total = 17, x_gaps = 2, y_total = 15, y_gaps = 1),
    tolerance = 1e-6
  )
  upper <- exactly(data.frame(x = 1:101)) |> summarise(q = quantile(x, 0.9, candidates = 1:101))
  expect_identical(released(upper)$q, 91)
})

test_that("a statistic that is written twice is paid for once", {
  context <- dp_context(staff, one_row_each(), loss_of(epsilon = 1))
  query <- summarise(dp_query(context, epsilon = 1), a = sum(responded) / 2, b = sum(responded) + 1)
  expect_identical(dp_accuracy(query)$scale, 1)
  expect_named(
    dp_release(query),
    c("a", "a_low", "a_high", "b", "b_low", "b_high"),
    ignore.order = TRUE
  )
})

test_that("a summary that would show a row is refused", {
  query <- exactly(staff)
  refused <- function(item, cause) {
    expect_error(summarise(query, {{ item }}), cause, class = "reticent_untranslatable")
  }
  refused(max(engagement), "one person's value")
  refused(engagement + n(), "a value for each row")
  refused(first(engagement), "first")
  refused(mean(engagement, na.rm = FALSE), "always skips NA")
  refused(mean(engagement, c(1, 5)), "Name any options")
  refused(sum(engagement - mean(engagement)), "reads other rows")
  refused(mean(engagement, bounds = range(engagement)), "A constant is needed")
  expect_error(summarise(query, responded = sum(responded), mean(responded)), "already a summary")
  expect_error(summarise(query, mean(engagement)) |> released(), "bounds = c(0, 100)", fixed = TRUE)
  expect_error(count(query, wt = engagement), "Weights need bounds")
  for (read in list(collect, as.data.frame, head, pull)) {
    expect_error(read(query), "no rows")
  }
  expect_error(dp_release(query), "summarise() or count()", fixed = TRUE)
})

test_that("other verbs, and verbs on a context, say what to do", {
  context <- dp_context(staff, one_row_each(), loss_of(epsilon = 1))
  refused <- function(code, fix) expect_error(code, fix, class = "reticent_invalid_input")
  refused(filter(context, responded), "dp_query")
  refused(slice_max(dp_query(context), tenure), "has no slice_max")
  refused(add_count(dp_query(context)), "has no add_count")
  refused(summarise(dp_query(context), cor(tenure, engagement)), "pair of bounds each")
  refused(count(unserialize(serialize(dp_query(context), NULL))), "another R session")
})

test_that("rows that a subscript leaves out stay out of the functions around it", {
  query <- exactly(awkward)
  for (item in rlang::exprs(
    is.na(x[row > 2]),
    is.na(y[b]),
    s[row < 4] %in% "a",
    coalesce(y[row > 2], 1) + row[row > 2],
    is.na(y[row > 1][b[row > 1]])
  )) {
    found <- released(summarise(query, mean = mean(!!item, bounds = c(-20, 20))))$mean
    expect_equal(found, mean(eval(item, awkward)), tolerance = 1e-5)
  }
  expect_error(summarise(query, mean(y[row > 4] > row[row < 4])), "different rows")
  expect_error(summarise(query, mean(y[row > 4] > row)), "different rows")
})

test_that("public levels are those of factors, where another table has text of that name", {
  tables <- list(a = data.frame(k = factor("u")), b = data.frame(k = "v"))
  expect_identical(released(count(exactly(tables, table = "b", public_levels = "k"), k))$k, "v")
})

test_that("the private data frame is not taken for a constant", {
  query <- exactly(staff)
  some <- staff[1:9, ]
  refused <- function(code) expect_error(code, "no noise", class = "reticent_invalid_input")
  refused(summarise(query, n(), mean(staff$engagement)))
  refused(summarise(query, n(), most = max(some[["tenure"]])))
  refused(summarise(query, n(), nrow(staff)))
  refused(summarise(query, mean(tenure, bounds = range(staff$tenure))))
  refused(query |> select(tenure) |> filter(tenure > median(staff$tenure)))
  refused(with_keys(count(query, team), team = unique(staff$team)))
  refused(exactly(staff, keys = list(team = unique(staff$team))))
  refused(left_join(select(query, tenure), staff, by = "tenure"))
  refused(semi_join(query, filter(staff, tenure > 3), by = "team"))
  refused(truncate_per_group(query, max(table(staff$team))))
  refused(clip_per_person(query, max(staff$tenure)))
  context <- dp_context(staff, one_row_each(), loss_of(epsilon = 1))
  tables <- list(staff = staff, most = 9)
  refused(dp_sql(context, "SELECT COUNT(*) FROM data", tables = list(more = staff)))
  refused(dp_sql(context, paste("SELECT COUNT(*) FROM data WHERE tenure >", max(staff$tenure))))
  refused(filter(query, tenure > max(tables$staff$tenure)))
  refused(filter(query, tenure > max(.env$staff$tenure)))
  expect_no_error(filter(query, tenure > tables$most))
  expect_no_error(semi_join(query, !!some, by = "team"))
  pay <- staff$tenure
  refused(summarise(query, n(), mean(pay)))

  regions <- data.frame(region = "North")
  north <- sum(staff$region == "North")
  expect_equal(released(count(filter(query, region %in% regions$region)))$n, north)
  expect_equal(released(with_keys(count(exactly(staff["region"]), region), !!regions))$n, north)
})

test_that("keys are every combination, or the rows of a data frame", {
  query <- count(exactly(awkward), g, i)
  crossed <- released(with_keys(query, g = c("u", "z"), i = c(1, NA)))
  expect_identical(
    crossed,
    data.frame(g = factor(c("u", "u", "z", "z")), i = c(1L, NA), n = c(1, 0, 0, 0))
  )
  expect_identical(released(with_keys(query, data.frame(g = c("u", "v"), i = c(1, NA))))$n, c(1, 1))
  expect_identical(
    released(count(exactly(awkward, keys = list(i = 3)), i)),
    data.frame(i = 3L, n = 1)
  )
  expect_error(with_keys(query, c("u", "v")), "by name")
})

test_that("joins match as dplyr's do", {
  public <- data.frame(code = c(1, 3, NA), label = c("one", "three", "none"), s = "public")
  rows <- awkward[c("i", "s")]
  expect_as_in_dplyr(\(x) x |> left_join(public, c(i = "code")) |> count(label, s.x, s.y), rows)
  expect_as_in_dplyr(\(x) x |> inner_join(public, join_by(i == code)) |> count(label), rows)
  expect_as_in_dplyr(\(x) x |> semi_join(data.frame(s = c("a", NA))) |> count(), rows)
  expect_as_in_dplyr(\(x) x |> anti_join(public, c(i = "code")) |> count(), rows)
  expect_error(left_join(exactly(rows), public, join_by(i > code)), "equal values")
})

test_that("a person's rows can be limited, summarised and joined", {
  visits <- data.frame(
    id = c(1L, 1L, 1L, 2L, 3L, 3L),
    ward = c("a", "a", "b", "a", "b", "b"),
    days = 1:6
  )
  person <- unit_of(identifier = "id")
  query <- exactly(visits, person)
  rows <- function(x) released(count(x))$n
  expect_error(rows(query), "Call truncate_per_group(k)", fixed = TRUE)
  expect_identical(rows(truncate_per_group(query, 2)), 5)
  expect_identical(rows(query |> truncate_per_group(1, ward) |> truncate_num_groups(1, ward)), 3)
  expect_equal(rows(clip_per_person(query, 2)), 5, tolerance = 1e-3)
  expect_identical(rows(query |> distinct(id, ward) |> truncate_per_group(9)), 4)
  expect_identical(rows(query |> filter(n() > 1, .by = id) |> truncate_per_group(9)), 5)
  expect_as_in_dplyr(data = visits, unit = person, \(x) {
    x |>
      summarise(n = n(), total = sum(days), last = max(days), any(days > 4), .by = id) |>
      count(across(-id))
  })
  context <- dp_context(
    list(visits = visits, people = data.frame(id = 1:2)),
    person,
    dp()$testing$unlimited()
  )
  joined <- inner_join(
    dp_query(context, table = "visits"),
    dp_query(context, table = "people"),
    "id"
  )
  expect_identical(rows(truncate_per_group(joined, 9)), 4)
})
