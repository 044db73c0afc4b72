"""The ordinary aggregates that may sum up one person's rows."""

from reticent.frontends.polars_adapter.refusals import unsupported
from reticent.frontends.polars_adapter.tree import Node, fields, variant

_PLAIN = {
    "Sum": "sum",
    "Mean": "mean",
    "Median": "median",
    "NUnique": "n_unique",
    "First": "first",
    "Last": "last",
}


def read_aggregate(tag: str, body: Node) -> tuple[str, Node] | None:
    """The function and the input of a node that is an aggregate."""
    if tag == "Function":
        inputs, function = fields("a function", body, "input", "function")
        if function == "NullCount":
            return "null_count", inputs[0]
        for name in ("Any", "All"):
            if function == {"Boolean": {name: {"ignore_nulls": True}}}:
                return name.lower(), inputs[0]
    if tag != "Agg":
        return None
    kind, inner = variant(body)
    if kind in _PLAIN:
        return _PLAIN[kind], inner
    if kind == "Count":
        values, with_nulls = fields("count", inner, "input", "include_nulls")
        return "len" if with_nulls else "count", values
    if kind in ("Min", "Max") and not fields(kind, inner, "input", "propagate_nans")[1]:
        return kind.lower(), inner["input"]
    raise unsupported(
        f"The aggregate {kind.lower()} of a person's rows",
        "Use len, count, null_count, n_unique, sum, mean, median, min, max, first, last, any "
        "or all.",
    )
