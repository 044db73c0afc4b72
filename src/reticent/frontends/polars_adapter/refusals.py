"""Say why an expression is refused, in the words that its author wrote."""

import re

from reticent.base.errors import InvalidInputError
from reticent.frontends.polars_adapter.tree import Node, python_function, variant

_NAMESPACES = {
    "StringExpr": "str.",
    "TemporalExpr": "dt.",
    "ListExpr": "list.",
    "ArrayExpr": "arr.",
    "StructExpr": "struct.",
    "BinaryExpr": "bin.",
    "Categorical": "cat.",
    "Agg": "",
    "Boolean": "",
    "Pow": "",
    "Trigonometry": "",
    "Range": "",
}

_SPELLINGS = {
    "q_cut": "qcut",
    "window": "over",
    "rolling_expr": "rolling_*",
    "random": "sample or shuffle",
    "slice": "slice, head or tail",
    "as_struct": "struct",
    "dt.to_string": "dt.strftime",
}

_PRIVATE_AGGREGATES = {
    "sum": ".dp.sum(bounds)",
    "mean": ".dp.mean(bounds)",
    "len": "dp.len()",
    "count": ".dp.count(), or dp.len() for rows",
    "null_count": ".dp.null_count()",
    "n_unique": ".dp.n_unique()",
    "median": ".dp.median(...)",
    "quantile": ".dp.quantile(...)",
    "min": ".dp.quantile(...) with a low quantile",
    "max": ".dp.quantile(...) with a high quantile",
    "std": ".dp.std(bounds)",
    "var": ".dp.var(bounds)",
}

_READS_OTHER_ROWS = re.compile(
    r"cum_|rolling|ewm_|arg_|sort|top_k|interpolate|is_(first|last)_distinct|sample|slice,"
    r"|(over|shift.*|rank|diff|pct_change|reverse|unique.*|is_unique|is_duplicated|first|last|any"
    r"|all|mode|filter|gather.*|explode|implode|drop_n.*|value_counts|product|rle.*|hist)$"
)


def refusal(tag: str, body: Node) -> InvalidInputError:
    """The error for a node or a function that is not on the allow-list."""
    if tag.startswith("Anonymous"):
        return python_function()
    prefix = _NAMESPACES.get(tag, "")
    if tag in _NAMESPACES:
        tag, _ = variant(body)
    name = prefix + re.sub(r"(?<=[A-Za-z])(?=[A-Z])", "_", tag).lower()
    name = _SPELLINGS.get(name, name)
    if name in _PRIVATE_AGGREGATES:
        written = "pl.len()" if name == "len" else f".{name}()"
        return InvalidInputError(
            f"{written} would be an exact statistic of private rows.\n"
            f"Use {_PRIVATE_AGGREGATES[name]}, as the last step of .select(...) or .agg(...)."
        )
    if name == "qcut":
        return bins_from_data(name)
    if _READS_OTHER_ROWS.match(name):
        return reads_other_rows(name)
    return unsupported(name)


def reads_other_rows(name: str, fix: str = "") -> InvalidInputError:
    fix = fix or "Use an expression that reads only its own row, or a .dp aggregate."
    return InvalidInputError(f"{name} makes one row's value depend on other rows.\n{fix}")


def bins_from_data(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"{name} takes its breaks from private rows.\n"
        "List the breaks yourself, as in .cut([18, 65]) or .bin_intervals([18, 65], labels=False)."
    )


def unsupported(name: str, fix: str = "") -> InvalidInputError:
    fix = fix or "Build it from the expressions that docs/expressions.md lists."
    return InvalidInputError(f"{name} is not supported in a private query.\n{fix}")
