# Each expression is run by dplyr on the rows, and by Reticent without noise.
expect_as_in_r <- function(...) {
  items <- rlang::enquos(..., .named = TRUE)
  names(items) <- paste("value of", names(items))
  wanted <- suppressWarnings(transmute(awkward, row, !!!items))
  query <- exactly(awkward, public_levels = "f") |> transmute(row, !!!items)
  found <- released(count(query, across(everything())))
  for (name in names(items)) {
    expect_equal(found[[name]], wanted[[name]], label = name)
    expect_identical(class(found[[name]]), class(wanted[[name]]), label = name)
  }
}

test_that("powers of NA and halves that a double cannot hold are as in R", {
  expect_as_in_r(x^0, 1^x, round(x, 1))
  halves <- data.frame(row = 1:2001, x = (-1000:1000) / 200)
  found <- released(count(exactly(halves), row, one = round(x, 1), two = round(x, 2)))
  expect_identical(found$one, round(halves$x, 1))
  expect_identical(found$two, round(halves$x, 2))
  shown <- summarise(exactly(halves), mean = round(mean(x, bounds = c(-5, 5)), 1))
  expect_named(dp_release(shown), c("mean", "mean_low", "mean_high"))
})

test_that("conditions follow R's logic for NA and NaN", {
  expect_as_in_r(
    x > 1, x <= y, x == x, x != 0, i == 18, i < 2.5, b == 1, x == NA, w > 5, w == 1, s == "NA",
    b & x > 1, b | x > 1, !b, !x, xor(b, i > 0), b & NA, b | NA, between(x, 0, 2),
    is.na(x), is.na(s), is.na(f), is.nan(x), is.finite(x), is.infinite(x), as.logical(i)
  )
  expect_as_in_r(
    x %in% c(0, 1.5), x %in% NA, x %in% NaN, i %in% c(1, 2.5, NA), !s %in% c("a", ""), x %in% 17:18,
    f %in% c("lo", "other"), g %in% "u", x %in% c(), b %in% TRUE, b %in% 1,
    d %in% as.Date("2000-01-01"),
    f == "lo", f != "other", f >= "mid", g == "v", if_any(c(x, s), is.na), if_all(c(x, y), ~ .x > 0)
  )
})

test_that("arithmetic gives R's values and types", {
  expect_as_in_r(
    x + y, i + 1L, i * 2, i - b, b + b, -i, -x, i / 2L, i %/% 2L, i %% 4L,
    i %% -4, y %/% 2, y^2, 2^b,
    w %% 2, w - 1L, abs(i), sign(y), round(x), round(y / 3, 2),
    round(y * 9, -1), floor(x), ceiling(y)
  )
  expect_as_in_r(
    trunc(x), sqrt(y), exp(y), log(y), log(y, 3), log2(y), log10(y), log1p(y), x + NA,
    pmin(x, y), pmax(x, y, na.rm = TRUE), pmin(i, 2L), pmax(i, 0.5)
  )
})

test_that("choices keep NA where R does", {
  expect_as_in_r(
    ifelse(b, "y", "n"), ifelse(x > 0, x, NA), if_else(b, i, 0.5), if_else(b, 1L, 2L, missing = 3L),
    case_when(x > 1 ~ "big", b ~ s), case_when(is.na(x) ~ NA, x > 0 ~ 1, .default = 2),
    case_when(b ~ 1L, TRUE ~ i), coalesce(x, y, 0), coalesce(b, FALSE), coalesce(s, "none"),
    na_if(s, ""), na_if(i, 18), if_else(b, d, NA), if_else(b, f, NA), if_else(b, s, NA_character_)
  )
})

test_that("factors are made as R makes them", {
  expect_as_in_r(
    cut(x, c(0, 1.5, 18)), cut(x, c(0, 1.5, 18), include.lowest = TRUE), cut(x, c(-Inf, 0, Inf)),
    cut(i, c(0, 3, 18), c("a", "b"), right = FALSE, include.lowest = TRUE, ordered_result = TRUE),
    factor(s, levels = c("z", "a")), factor(i, c(3, 1), c("three", "one")), factor(y, levels = 1:3),
    factor(g, c("w", "u"), ordered = TRUE) < "u", factor(b, c(TRUE, FALSE)), as.integer(f)
  )
})

test_that("text and conversions follow R", {
  expect_as_in_r(
    as.numeric(s), as.integer(s), as.integer(x), as.numeric(b), as.character(i), as.character(b),
    as.character(f), paste(s, i, b), paste0(g, "-", 1), toupper(g), tolower(s), trimws(s), nchar(s),
    substr(s, 2, 3), startsWith(s, "a"), endsWith(s, "c"), grepl("^n", s, ignore.case = TRUE),
    grepl(".", s, fixed = TRUE), sub("(a)", "<\\1$>", s), gsub("$", "$1", s, fixed = TRUE)
  )
})

test_that("dates and times follow R", {
  part <- function(name, shift = 0L) function(x) unclass(as.POSIXlt(x))[[name]] + shift
  year <- part("year", 1900L)
  month <- part("mon", 1L)
  day <- part("mday")
  wday <- part("wday", 1L)
  yday <- part("yday", 1L)
  hour <- part("hour")
  start <- as.Date("2000-01-01")
  first <- awkward$t[1]
  expect_as_in_r(
    d > "2000-01-01", d >= start, d + 1, d - 1.5 > start, 7L + d, d - start,
    as.numeric(d - start), d - start > 30,
    year(d), month(t), day(t), wday(d), yday(d), hour(t), format(d, "%Y-%m"),
    as.character(d), as.numeric(d),
    t + 90, t > first, difftime(t, first, units = "hours"), as.Date(t),
    as.Date(t, tz = "America/New_York"),
    as.numeric(t - first, units = "mins"), as.Date(format(d, "%d/%m/%Y"), "%d/%m/%Y")
  )
})

test_that("constants come from the caller, and columns come first", {
  least <- 2
  y <- 100
  name <- "i"
  above <- function(query, column) filter(query, {{ column }} > least)
  rows <- function(query) released(count(query))$n
  query <- exactly(awkward)
  expect_identical(rows(above(query, y)), 2)
  expect_identical(
    rows(filter(query, y < .env$y, .data[[name]] > 0, .data$y > max(0, least - 1))),
    2
  )
  expect_identical(rows(filter(query, y < !!y, s != "n()")), 5)
  expect_identical(rows(filter(query, s == "a' OR 1 = 1 --")), 0)
})

test_that("what has no translation is refused, and is never run", {
  query <- exactly(awkward)
  spy <- function(x) stop("This was run.")
  for (item in rlang::exprs(
    spy(x),
    lag(x),
    x - mean(x),
    row_number(),
    n(),
    x[1],
    x == c(1, 2),
    x %in% y,
    b && b,
    round(x, y),
    round(x, extra = 1),
    if (b) 1 else 2,
    cumsum(x),
    case_when(b),
    runif(n())
  )) {
    expect_error(mutate(query, !!item), "cannot translate", class = "reticent_untranslatable")
  }
  expect_error(filter(query, age > 1), 'no column "age"', class = "reticent_invalid_input")
  expect_error(filter(query, date > 1), 'no column "date"')
  expect_error(filter(query, x), "needs logical")
  expect_error(filter(query, s = "a"), "Write ==")
  expect_error(filter(query, f > "lo"), "no public order")
  expect_error(mutate(query, paste(x)), "not converted to text")
  expect_error(mutate(query, round(x, NA)), "not valid", class = "reticent_untranslatable")
  expect_error(mutate(query, s + 1), "is given character")
  expect_error(mutate(query, cut(x, 3)), "breaks listed")
  expect_error(mutate(query, factor(i)), "read off the rows")
  expect_error(mutate(query, if_else(b, s, 1)), "are mixed")
})
