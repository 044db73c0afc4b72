"""Internal: the constructors behind `dp.t`."""

from reticent.framework.core import make_user_transformation, then
from reticent.framework.transformations.cleaning import (
    make_cast,
    make_cast_default,
    make_clamp,
    make_drop_null,
    make_find,
    make_find_bin,
    make_impute_constant,
    make_index,
    make_is_equal,
    make_is_null,
    make_resize,
)
from reticent.framework.transformations.counts import (
    choose_branching_factor,
    make_b_ary_tree,
    make_cdf,
    make_consistent_b_ary_tree,
    make_count,
    make_count_by,
    make_count_by_categories,
    make_count_distinct,
    make_quantile_score_candidates,
    make_quantiles_from_counts,
)
from reticent.framework.transformations.sums import make_mean, make_sum, make_variance
from reticent.framework.transformations.text import (
    make_select_column,
    make_split_dataframe,
    make_split_lines,
    make_split_records,
    then_select_column,
    then_split_dataframe,
    then_split_lines,
    then_split_records,
)

then_b_ary_tree = then(make_b_ary_tree)
then_cast = then(make_cast)
then_cast_default = then(make_cast_default)
then_clamp = then(make_clamp)
then_count = then(make_count)
then_count_by = then(make_count_by)
then_count_by_categories = then(make_count_by_categories)
then_count_distinct = then(make_count_distinct)
then_drop_null = then(make_drop_null)
then_find = then(make_find)
then_find_bin = then(make_find_bin)
then_impute_constant = then(make_impute_constant)
then_index = then(make_index)
then_is_equal = then(make_is_equal)
then_is_null = then(make_is_null)
then_mean = then(make_mean)
then_quantile_score_candidates = then(make_quantile_score_candidates)
then_resize = then(make_resize)
then_sum = then(make_sum)
then_user_transformation = then(make_user_transformation)
then_variance = then(make_variance)

__all__ = [
    "choose_branching_factor",
    "make_b_ary_tree",
    "make_cast",
    "make_cast_default",
    "make_cdf",
    "make_clamp",
    "make_consistent_b_ary_tree",
    "make_count",
    "make_count_by",
    "make_count_by_categories",
    "make_count_distinct",
    "make_drop_null",
    "make_find",
    "make_find_bin",
    "make_impute_constant",
    "make_index",
    "make_is_equal",
    "make_is_null",
    "make_mean",
    "make_quantile_score_candidates",
    "make_quantiles_from_counts",
    "make_resize",
    "make_select_column",
    "make_split_dataframe",
    "make_split_lines",
    "make_split_records",
    "make_sum",
    "make_user_transformation",
    "make_variance",
    "then_b_ary_tree",
    "then_cast",
    "then_cast_default",
    "then_clamp",
    "then_count",
    "then_count_by",
    "then_count_by_categories",
    "then_count_distinct",
    "then_drop_null",
    "then_find",
    "then_find_bin",
    "then_impute_constant",
    "then_index",
    "then_is_equal",
    "then_is_null",
    "then_mean",
    "then_quantile_score_candidates",
    "then_resize",
    "then_select_column",
    "then_split_dataframe",
    "then_split_lines",
    "then_split_records",
    "then_sum",
    "then_user_transformation",
    "then_variance",
]
