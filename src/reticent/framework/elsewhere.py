"""What to write in place of the names that OpenDP has and Reticent does not."""

from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from reticent.core.errors import no_method

_CHAIN = "Chain the steps with >>, the first one first."
_TABLES = "Open the table with dp.Context.compositor, and call .resolve() on a query of it."
_INSTEAD = {
    "i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize": "Write int. Integers have 64 bits.",
    "f32 f64": "Write float. Floats have 64 bits.",
    "String": "Write str.",
    "pure_dp": "Write dp.max_divergence().",
    "zcdp": "Write dp.zero_concentrated_divergence().",
    "fixed_smoothed_max_divergence": "Write dp.approximate(dp.max_divergence()).",
    "smoothed_max_divergence new_privacy_profile renyi_divergence user_divergence": (
        "State the loss in epsilon or rho, with or without a delta."
    ),
    "insert_delete_distance": "Write dp.symmetric_distance(). No step depends on the rows' order.",
    "hamming_distance": "Write dp.change_one_distance(). No step depends on the rows' order.",
    "assert_features disable_features": "Leave it out. No feature is locked.",
    "new_function": "Pass the function itself, as in measurement >> function.",
    "serialize deserialize": "Send the query as SQL, or write it in a plan for dp.publish.",
    "numpy": "Pass the array to an estimator of dp.sklearn, or give it a dp.user_domain.",
    "lazyframe_domain series_domain with_margin frame_distance symmetric_id_distance "
    "private_lazyframe private_expr stable_lazyframe stable_expr": _TABLES,
    "summarize_polars_measurement": "Call .summarize() on the query.",
    "compositor": "Open the context with split_evenly_over or split_by_weights.",
    "chain_mt chain_tt chain_pm": _CHAIN,
    "sequential_composition": "Write dp.c.make_adaptive_composition.",
    "fixed_approxDP_to_approxDP": "Leave it out. The map gives epsilon and delta as a pair.",
    "population_amplification": "Use dp.c.make_poisson_amplification, which draws a secret sample.",
    "noise": "Use laplace for a loss in epsilon, or gaussian for one in rho.",
    "noise_threshold": "Use laplace_threshold, or gaussian_threshold for a loss in rho.",
    "geometric canonical_noise": "Use laplace. On integers its noise is geometric.",
    "alp_queryable": "Use count_by, and then laplace_threshold.",
    "report_noisy_max_gumbel": "Use noisy_max with dp.zero_concentrated_divergence().",
    "identity ordered_random unordered metric_bounded metric_unbounded": "Leave this step out.",
    "cast_inherent impute_uniform_float": "Use cast, and then impute_constant or drop_null.",
    "sum_of_squared_deviations": "Use variance, and multiply its release by the size less ddof.",
    "lipschitz_float_mul": "Multiply the release instead, as in measurement >> function.",
    "create_dataframe df_cast_default df_is_equal subset_by": _TABLES,
}


def instead_of(name: str) -> str | None:
    """A constructor is found with or without its `make_` or `then_`."""
    step = name.removeprefix("make_").removeprefix("then_")
    if step.endswith("_sum") and "bounded" in step:
        return "Use sum, which is exact for any bounds and size."
    return next((fix for names, fix in _INSTEAD.items() if step in names.split()), None)


def missing(name: str, known: Iterable[str], otherwise: str) -> AttributeError:
    fix = instead_of(name)
    return no_method(name, [] if fix else known, fix or otherwise)


def explaining(known: Sequence[str]) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a module of constructors."""

    def refuse(name: str) -> NoReturn:
        raise missing(name, known, "See docs/differences.md, or call help() on this module.")

    return refuse
