floats <- c(vector_domain(atom_domain(.T = f64)), symmetric_distance())
integers <- c(vector_domain(atom_domain(.T = i32)), symmetric_distance())

test_that("Laplace and randomized response have the privacy maps that they have in Python", {
  in_r <- c(
    (c(atom_domain(.T = "f64", nan = FALSE), absolute_distance(.T = "f64")) |> then_laplace(3))(
      d_in = 0.7
    ),
    make_laplace(vector_domain(atom_domain(.T = i32)), l1_distance(.T = i32), scale = 0.3)(
      d_in = 2L
    ),
    (floats |> then_clamp(c(0, 10)) |> then_sum() |> then_laplace(7))(d_in = 3),
    make_randomized_response_bool(0.75)(d_in = 1L),
    make_randomized_response(c("a", "b", "c"), 0.6)(d_in = 1)
  )
  printed <- in_python(
    "floats = dp.vector_domain(dp.atom_domain(T=float)), dp.symmetric_distance()",
    "number = dp.atom_domain(T=float, nan=False), dp.absolute_distance()",
    "total = floats >> dp.t.then_clamp((0.0, 10.0)) >> dp.t.then_sum()",
    "for loss in (",
    "    dp.m.make_laplace(*number, 3.0).map(0.7),",
    "    dp.m.make_laplace(dp.vector_domain(dp.atom_domain(T=int)), dp.l1_distance(), 0.3).map(2),",
    "    (total >> dp.m.then_laplace(7.0)).map(3),",
    "    dp.m.make_randomized_response_bool(0.75).map(1),",
    "    dp.m.make_randomized_response(['a', 'b', 'c'], 0.6).map(1),",
    "): print(loss.hex())"
  )
  expect_identical(in_r, as.numeric(printed))
  expect_equal(in_r, c(0.7 / 3, 2 / 0.3, 30 / 7, log(3), log(3)), tolerance = 1e-6)
})

test_that("a step is called with arg, d_in and d_out, or asked for a part", {
  noisy <- integers |> then_count() |> then_laplace(2)
  expect_true(noisy(d_in = 1, d_out = 0.5))
  expect_false(noisy(d_in = 1, d_out = 0.49))
  expect_lt(abs(noisy(arg = 1:1000) - 1000), 50)
  expect_identical(toString(noisy("output_measure")), "max_divergence()")
  expect_output(print(noisy), "symmetric_distance")
  expect_error(noisy(1:3), "arg =", class = "reticent_invalid_input")
  expect_error(noisy(), class = "reticent_invalid_input")
  expect_error(noisy(arg = c(1, NA)), "not in vector_domain", class = "reticent_invalid_input")
  expect_error(noisy(arg = 1.5), "not in vector_domain")
  expect_error(noisy |> then_sum(), "then_postprocess")
  expect_error(floats |> then_laplace(1), class = "reticent_invalid_input")
  expect_true(atom_domain(c(0, 1))(member = 0.5))
  expect_false(atom_domain(c(0L, 1L))(member = 0.5))
})

test_that("values cross by their domain, whatever their length", {
  clamp <- floats |> then_impute_constant(1) |> then_clamp(c(0, 5))
  expect_identical(clamp(arg = c(9, NA, NaN, -1)), c(5, 1, 1, 0))
  expect_identical(clamp(arg = 9), 5)
  expect_identical(clamp(arg = double()), double())
  texts <- c(vector_domain(atom_domain(.T = String)), symmetric_distance())
  expect_identical((texts |> then_cast(.TOA = bool))(arg = "x"), NA)
  expect_identical((texts |> then_count_by())(arg = factor(c("a", "a"))), c(a = 2))
  expect_identical(
    (texts |> then_find("a") |> then_impute_constant(1) |> then_index("A", "?"))(arg = c("b", "a")),
    c("?", "A")
  )
  wide <- bit64::as.integer64(c("9007199254740993", "-5"))
  expect_identical(
    (integers |> then_clamp(c(bit64::as.integer64(0), wide[1] + 1L)))(arg = wide),
    pmax(wide, 0L)
  )
  cast <- texts |> then_cast_default(i64) |> then_drop_null()
  expect_identical(cast(arg = as.character(wide)), wide)
  expect_identical(
    then_postprocess(make_randomized_response(wide, 1), as.character)(arg = wide[1]),
    "9007199254740993"
  )
  counts <- c(
    map_domain(atom_domain(.T = i32), atom_domain(.T = i32)),
    l01inf_distance(absolute_distance())
  )
  kept <- counts |> then_laplace_threshold(1, 50)
  expect_named(kept(arg = table(c(rep(7, 200), 8))), "7")
  expect_length(kept(d_in = c(1, 1, 1)), 2)
  bits <- make_randomized_response_bitvec(bitvector_domain(2), discrete_distance(), 0.5)
  expect_type(bits(arg = as.raw(3)), "raw")
  expect_length(bits(arg = c(TRUE, FALSE, FALSE)), 3)
  expect_identical(make_randomized_response(c(1, 2), 1)(arg = 2), 2)
})

test_that("each transformation is wired to its own", {
  expect_gives <- function(step, arg, value) expect_equal(step(arg = arg), value)
  column <- make_split_dataframe(",", c("a", "b")) |>
    then_select_column("b") |>
    then_cast_default(i32)
  expect_gives(column, "x,1\ny,?", c(1, 0))
  expect_gives(
    make_split_lines() |> then_split_records(","),
    "a,b\nc,d",
    list(c("a", "b"), c("c", "d"))
  )
  expect_gives(floats |> then_is_null(), c(1, NA), c(FALSE, TRUE))
  expect_gives(floats |> then_drop_null() |> then_find_bin(2), c(1, NA, 3), c(0, 1))
  expect_gives(integers |> then_is_equal(2), 1:2, c(FALSE, TRUE))
  expect_gives(integers |> then_count_distinct(), c(1, 1, 2), 2)
  expect_gives(
    integers |> then_count_by_categories(1:2, FALSE) |> then_b_ary_tree(2, 2),
    c(1, 1, 2),
    c(3, 2, 1)
  )
  expect_gives(integers |> then_quantile_score_candidates(1:3, 0.5), 1:3, c(2, 0, 2))
  sized <- floats |> then_clamp(c(0, 9)) |> then_resize(3, 0)
  expect_gives(sized |> then_mean(), c(3, 6), 3)
  expect_gives(sized |> then_variance(), c(3, 6), 9)
  expect_gives(make_cdf(), c(1, 3), c(0.25, 1))
  expect_gives(make_consistent_b_ary_tree(2), c(3, 2, 1), c(2, 1))
  expect_gives(make_quantiles_from_counts(c(0, 1, 2), 0.25), c(5, 5), 0.5)
  expect_gt(choose_branching_factor(1000), 1)
})

test_that("measurements select, combine and convert", {
  scores <- c(vector_domain(atom_domain(.T = i32)), linf_distance(.T = i32))
  expect_identical((scores |> then_noisy_max(max_divergence(), 1))(arg = c(0, 900, 0)), 1)
  expect_identical(
    (scores |> then_noisy_top_k(max_divergence(), 2, 1))(arg = c(0, 900, 500)),
    c(1, 2)
  )
  expect_identical(
    (integers |> then_private_quantile(max_divergence(), c(0, 500, 999), 0.5, 1))(arg = 1:999),
    500
  )
  count <- integers |> then_count() |> then_laplace(1)
  both <- make_composition(list(count, count |> then_postprocess(\(n) n > 500)))
  expect_identical(both(d_in = 1), 2)
  expect_identical(both(arg = 1:999)[[2]], TRUE)
  expect_type(make_composition(list(count, count))(arg = 1L), "list")
  expect_identical((count |> then_pureDP_to_zCDP())(d_in = 1), 0.5)
  expect_identical(make_approximate(count)(d_in = 1), list(1, 0))
  expect_lt((count |> then_poisson_amplification(0.1))(d_in = 1), 0.2)
  curve <- integers |> then_count() |> then_gaussian(5) |> then_zCDP_to_approxDP()
  expect_equal(then_fix_delta(curve, 1e-6)(d_in = 1), list(curve(d_in = 1)(delta = 1e-6), 1e-6))
  shares <- estimate_randomized_response_bool(rep(c(TRUE, FALSE), 50), 0.75)
  expect_identical(shares$share, 0.5)
  expect_equal(accuracy_to_laplacian_scale(laplacian_scale_to_accuracy(2, 0.05), 0.05), 2)
})

test_that("a queryable keeps its budget", {
  count <- integers |> then_count() |> then_laplace(1)
  ask <- (integers |> then_adaptive_composition(max_divergence(), d_in = 1, d_mids = 1))(arg = 1:9)
  expect_type(ask(query = count), "double")
  expect_error(ask(query = count), class = "reticent_error")
  odometer <- integers |> then_fully_adaptive_composition(max_divergence())
  ask <- make_privacy_filter(odometer, 1, 1.5)(arg = 1:9)
  ask(query = count)
  expect_identical(ask(d_in = 1), 1)
  expect_error(ask(query = count), class = "reticent_budget_exceeded")
})

test_that("a search calls R functions, and their errors come back", {
  total <- integers |> then_clamp(c(0, 10)) |> then_sum()
  expect_equal(binary_search_param(\(s) total |> then_laplace(s), d_in = 1, d_out = 0.5), 20)
  expect_equal(binary_search_chain(\(s) total |> then_laplace(s), 1, 1, c(0, 99))(d_in = 1), 1)
  expect_equal(binary_search(\(x) x^2 >= 2, c(0, 9)), sqrt(2))
  expect_identical(binary_search(\(x) x^2 >= 2, c(0L, 9L)), 2)
  expect_error(binary_search(\(x) rlang::abort("Mine.", class = "mine")), class = "mine")
})
