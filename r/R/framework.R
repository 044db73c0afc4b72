# Domains, metrics, measures, transformations and measurements, under OpenDP's names for R.

i32 <- "i32"
i64 <- "i64"
u32 <- "u32"
u64 <- "u64"
usize <- "usize"
f32 <- "f32"
f64 <- "f64"
bool <- "bool"
String <- "String"

enable_features <- function(...) invisible()

# Objects

# `x` as a member of `domain`, which says whether a vector of one value is a vector.
to_member <- function(x, domain) {
  if (is.null(x) || is.raw(x) || is.list(x) && !is.object(x) && !is_named(x)) {
    return(to_python(x))
  }
  if (is.list(x) && !is.object(x)) {
    if (any(lengths(x) != 1)) {
      return(lapply(x, to_python, listed = TRUE))
    }
    x <- unlist(x)
  }
  if (inherits(x, "table")) {
    x <- c(x)
  }
  bridge()$member(to_series(x), domain, if (is_named(x)) to_series(names(x)))
}

attribute_of <- function(object, name, wide) {
  if (!is_string(name) || !grepl("^(in|out)put_", name) || !reticulate::py_has_attr(object, name)) {
    refuse(
      "The first argument names a part, such as \"input_domain\".",
      "Pass data by name as arg =, and a distance as d_in =."
    )
  }
  from_python(object[[name]], wide = wide)
}

as_step <- function(step, wide) {
  function(attr, arg, d_in, d_out) {
    if (
      sum(!missing(attr), !missing(arg), !missing(d_in)) != 1 || missing(d_in) && !missing(d_out)
    ) {
      refuse("A step does one thing at a time.", "Pass arg =, or d_in = and perhaps d_out =.")
    }
    python(
      if (!missing(attr)) {
        attribute_of(step, attr, wide)
      } else if (!missing(arg)) {
        domain <- if (reticulate::py_has_attr(step, "output_domain")) step$output_domain
        from_python(
          step(to_member(arg, step$input_domain)),
          domain,
          wide || inherits(arg, "integer64")
        )
      } else if (missing(d_out)) {
        from_python(step$map(to_distance(d_in)))
      } else {
        plain(step$check(to_distance(d_in), to_distance(d_out)))
      }
    )
  }
}

to_distance <- function(x) to_python(unname(x), whole = TRUE)

# Each kind is a function, as in OpenDP. That also lets c(domain, metric) make a space.
framework_object <- function(kind, object, wide) {
  force(object)
  behaviour <- switch(
    kind,
    domain = function(member) python(plain(object$member(to_member(member, object)))),
    metric = ,
    measure = function() toString(object),
    queryable = function(query, d_in) {
      python(
        if (missing(query)) {
          from_python(object$privacy_loss(to_distance(d_in)))
        } else {
          from_python(object(to_python(query)), wide = wide || is_wide(query))
        }
      )
    },
    privacy_profile = function(epsilon, delta) {
      python(plain(if (missing(delta)) object$delta(epsilon) else object$epsilon(delta)))
    },
    "function" = function(arg) {
      python(from_python(object(to_python(arg, whole = TRUE, listed = TRUE))))
    },
    as_step(object, wide)
  )
  structure(standing_for(behaviour, object, kind), wide = wide)
}

# Whether it is built on 64-bit integers, so that its own integers are given as integer64.
is_wide <- function(x) {
  if (is_bare_list(x)) {
    return(any(vapply(x, is_wide, NA)))
  }
  inherits(x, "integer64") || inherits(x, "reticent_object") && isTRUE(attr(x, "wide"))
}

chained <- function(lhs, step) {
  start <- if (is.list(lhs)) reticulate::tuple(to_python(unname(lhs))) else to_python(lhs)
  join <- reticulate::import("operator", convert = FALSE)$rshift
  python(from_python(join(start, to_python(step)), wide = is_wide(list(lhs, step))))
}

space_of <- function(lhs) {
  if (inherits(lhs, "reticent_transformation")) {
    return(list(lhs("output_domain"), lhs("output_metric")))
  }
  if (!is.list(lhs) || length(lhs) != 2) {
    refuse(
      "This step follows a transformation, or a space.",
      "Start from c(domain, metric). After a measurement, use then_postprocess()."
    )
  }
  unname(lhs)
}

then_postprocess <- function(lhs, f) {
  if (!inherits(lhs, "reticent_measurement")) {
    refuse("Only a measurement is post-processed.", "Add noise first.")
  }
  if (!is.function(f)) {
    refuse("f must be a function of the release.")
  }
  chained(lhs, if (inherits(f, "reticent_object")) f else to_callback(f, is_wide(lhs)))
}

make_chain_tt <- function(transformation1, transformation0) {
  chained(transformation0, transformation1)
}

make_chain_mt <- function(measurement1, transformation0) chained(transformation0, measurement1)

make_chain_pm <- function(postprocess1, measurement0) then_postprocess(measurement0, postprocess1)

# Constructors

vector_arguments <- c(
  "categories",
  "edges",
  "candidates",
  "col_names",
  "bin_edges",
  "alphas",
  "d_mids",
  "answers"
)

# Calls the Python function of this name. An argument that is `typed` gives its type to the result,
# so there a double stays one.
constructed <- function(module, name, arguments, typed = character()) {
  arguments <- Filter(Negate(is.null), arguments)
  types <- arguments[startsWith(names2(arguments), ".T")]
  wide <- is_wide(arguments) || any(types %in% c(i64, u64))
  f <- (if (nzchar(module)) dp()[[module]] else dp())[[name]]
  converted <- Map(
    function(x, name) {
      to_python(x, whole = !name %in% typed, listed = name %in% vector_arguments)
    },
    arguments,
    names(arguments)
  )
  names(converted) <- sub("^[.]", "", names(converted))
  python(from_python(do.call(f, converted), wide = wide))
}

namespace <- environment()

define <- function(name, arguments, body) {
  assign(name, new_function(arguments, body, namespace), namespace)
}

# The call that lists a function's own arguments by name.
passing <- function(arguments) call2("list", !!!set_names(syms(names(arguments)), names(arguments)))

wrap <- function(.module, .name, ..., .typed = character()) {
  arguments <- eval(substitute(alist(...)))
  define(.name, arguments, expr(constructed(!!.module, !!.name, !!passing(arguments), !!.typed)))
}

# Defines make_x and then_x. With `.space`, make_x first takes a domain and a metric.
link <- function(.module, .name, ..., .space = TRUE, .typed = character()) {
  arguments <- eval(substitute(alist(...)))
  make <- paste0("make_", .name)
  space <- if (.space) alist(input_domain = , input_metric = )
  inject(wrap(.module, make, !!!c(space, arguments), .typed = .typed))
  step <- call2(make, !!!as.list(passing(arguments))[-1])
  if (.space) {
    step <- call2(make, quote(space_of(lhs)[[1]]), quote(space_of(lhs)[[2]]), !!!as.list(step)[-1])
  }
  define(paste0("then_", .name), c(alist(lhs = ), arguments), expr(chained(lhs, !!step)))
}

# Defines make_x of a measurement, and then_x, which takes that from the pipe.
combinator <- function(.name, ...) {
  arguments <- eval(substitute(alist(...)))
  make <- paste0("make_", .name)
  inject(wrap("c", make, !!!c(alist(measurement = ), arguments)))
  define(
    paste0("then_", .name),
    c(alist(lhs = ), arguments),
    call2(make, quote(lhs), !!!syms(names(arguments)))
  )
}

wrap("", "atom_domain", bounds = NULL, nan = NULL, .T = NULL, .typed = "bounds")
wrap("", "option_domain", element_domain = )
wrap("", "vector_domain", atom_domain = , size = NULL)
wrap("", "map_domain", key_domain = , value_domain = )
wrap("", "bitvector_domain", max_weight = NULL)

wrap("", "symmetric_distance")
wrap("", "change_one_distance")
wrap("", "discrete_distance")
wrap("", "absolute_distance", .T = NULL)
wrap("", "l1_distance", .T = NULL)
wrap("", "l2_distance", .T = NULL)
wrap("", "linf_distance", .T = NULL, monotonic = FALSE)
wrap("", "l01inf_distance", metric = NULL)
wrap("", "l02inf_distance", metric = NULL)
wrap("", "max_divergence")
wrap("", "zero_concentrated_divergence")
wrap("", "approximate", measure = )

link("t", "split_lines", .space = FALSE)
link("t", "split_records", separator = , .space = FALSE)
link("t", "split_dataframe", separator = , col_names = , .space = FALSE)
link("t", "select_column", key = , .TOA = NULL, .space = FALSE)
link("t", "cast", .TOA = )
link("t", "cast_default", .TOA = )
link("t", "impute_constant", constant = )
link("t", "is_null")
link("t", "is_equal", value = )
link("t", "find", categories = )
link("t", "find_bin", edges = )
link("t", "index", categories = , null = , .typed = c("categories", "null"))
link("t", "clamp", bounds = , nan = NULL)
link("t", "drop_null")
link("t", "resize", size = , constant = )
link("t", "count", .TO = NULL)
link("t", "count_distinct", .TO = NULL)
link("t", "count_by", .TV = NULL)
link("t", "count_by_categories", categories = , null_category = TRUE, .MO = NULL, .TOA = NULL)
link("t", "sum")
link("t", "mean")
link("t", "variance", ddof = 1)
link("t", "quantile_score_candidates", candidates = , alpha = )
link("t", "b_ary_tree", leaf_count = , branching_factor = )
link("t", "consistent_b_ary_tree", branching_factor = , .space = FALSE)
link("t", "cdf", .space = FALSE)
link(
  "t",
  "quantiles_from_counts",
  bin_edges = ,
  alphas = ,
  interpolation = "linear",
  .space = FALSE,
  .typed = "bin_edges"
)
wrap("t", "choose_branching_factor", size_guess = )

link("m", "laplace", scale = )
link("m", "gaussian", scale = )
link("m", "laplace_threshold", scale = , threshold = )
link("m", "gaussian_threshold", scale = , threshold = )
link("m", "noisy_max", output_measure = , scale = , negate = FALSE)
link("m", "noisy_top_k", output_measure = , k = , scale = , negate = FALSE)
link("m", "private_quantile", output_measure = , candidates = , alpha = , scale = )
link("m", "randomized_response_bool", prob = , .space = FALSE)
link("m", "randomized_response", categories = , prob = , .space = FALSE)
link("m", "randomized_response_bitvec", f = )
wrap("m", "estimate_randomized_response_bool", answers = , prob = , alpha = 0.05)
wrap("m", "estimate_randomized_response", answers = , categories = , prob = , alpha = 0.05)
wrap("m", "estimate_randomized_response_bitvec", answers = , f = , alpha = 0.05)

link("c", "adaptive_composition", output_measure = , d_in = , d_mids = )
wrap("c", "make_fully_adaptive_composition", input_domain = , input_metric = , output_measure = )
wrap("c", "make_privacy_filter", odometer = , d_in = , d_out = )
combinator("approximate")
combinator("pureDP_to_zCDP")
combinator("zCDP_to_approxDP")
combinator("fix_delta", delta = )
combinator("poisson_amplification", rate = )
combinator("select_private_candidate", stop_probability = , threshold = )

# A tuple comes back as a list, whatever the types of its releases.
make_composition <- function(measurements) {
  composed <- constructed("c", "make_composition", list(measurements = measurements))
  chained(composed, reticulate::import_builtins(convert = FALSE)$tuple)
}

then_fully_adaptive_composition <- function(lhs, output_measure) {
  if (!is.list(lhs)) {
    refuse("An odometer starts from a space.", "Write c(domain, metric).")
  }
  make_fully_adaptive_composition(space_of(lhs)[[1]], space_of(lhs)[[2]], output_measure)
}

wrap(
  "",
  "binary_search",
  predicate = ,
  bounds = NULL,
  .T = NULL,
  return_sign = FALSE,
  .typed = "bounds"
)
wrap(
  "",
  "binary_search_param",
  make_chain = ,
  d_in = ,
  d_out = ,
  bounds = NULL,
  .T = NULL,
  .typed = "bounds"
)
wrap(
  "",
  "binary_search_chain",
  make_chain = ,
  d_in = ,
  d_out = ,
  bounds = NULL,
  .T = NULL,
  .typed = "bounds"
)

local(
  for (noise in c("laplacian", "gaussian", "discrete_laplacian", "discrete_gaussian")) {
    wrap("", paste0(noise, "_scale_to_accuracy"), scale = , alpha = )
    wrap("", paste0("accuracy_to_", noise, "_scale"), accuracy = , alpha = )
  }
)

rm(namespace, define, passing, wrap, link, combinator)
