command <- c("-m", "reticent", "serve", "--demo", "--port", "0")
service <- processx::process$new(reticulate::py_exe(), command, stdout = "|")
withr::defer({
  service$interrupt()
  service$wait(10000)
  service$kill()
})

# It prints its address, and then a name and a token for each of two analysts.
said <- character()
while (length(said) < 3 && service$is_alive() && service$poll_io(120000)[["output"]] == "ready") {
  said <- c(said, trimws(service$read_output_lines()))
}
url <- said[[1]]
tokens <- vapply(strsplit(said[2:3], " +"), `[[`, "", 2)

test_that("a service on loopback answers the verbs and SQL", {
  context <- dp_connect(url, tokens[[1]])
  query <- dp_query(context, share = 0.05) |>
    filter(manager_support > 1) |>
    summarise(mean = mean(engagement), .by = region)
  expect_contains(dp_accuracy(query)$column, "mean")
  answer <- dp_release(query)
  expect_named(answer, c("region", "mean", "mean_low", "mean_high"))
  expect_contains(answer$region, c("North", "South"))
  expect_identical(dp_release(query), answer)
  expect_identical(nrow(dp_history(context)), 1L)
  expect_gt(dp_budget(context)["spent", "epsilon"], 0)
  counted <- dp_release(dp_sql(context, "SELECT COUNT(*) AS n FROM staff"))
  expect_named(counted, c("n", "n_low", "n_high"))
  expect_error(
    dp_release(count(dp_query(context, share = 0.99), tenure > 1)),
    class = "reticent_budget_exceeded"
  )
  expect_error(dp_connect(url, "wrong"), class = "reticent_error")
})

test_that("the examples of the manual run", {
  page <- Sys.getenv("RETICENT_R_MANUAL")
  skip_if(page == "", "The manual is outside the package. check.sh says where.")
  text <- paste(readLines(page), collapse = "\n")
  blocks <- regmatches(text, gregexpr("(?s)```r\n\\K.*?(?=```)", text, perl = TRUE))[[1]]
  withr::local_dir(withr::local_tempdir())
  withr::local_envvar(RETICENT_URL = url, RETICENT_TOKEN = tokens[[2]])
  expect_output(
    source(
      exprs = parse(text = blocks),
      local = new.env(parent = globalenv()),
      print.eval = TRUE,
      echo = FALSE
    ),
    "Differentially private"
  )
})
