"""Padding, finding and counting in text."""

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Expr
from reticent.frontends.composed.trees import op, unless_null

_WIDEST = 1_000
_MOST_PIECES = 100


def joined(*parts: Expr | str) -> Expr:
    return op("concat", *parts, options=("", False))


def padded(x: Expr, width: object, fill: str, at_start: bool) -> Expr:
    """Longer text stays as it is."""
    if type(width) is not int or not 0 <= width <= _WIDEST:
        raise InvalidInputError(
            f"Text cannot be padded to a width of {width!r}.\nUse a constant from 0 to {_WIDEST:,}."
        )
    missing = op("clip", op("subtract", width, op("length", x)), 0, None)
    gap = op("head", (fill[:width] * width)[:width], missing)
    return joined(gap, x) if at_start else joined(x, gap)


def piece(x: Expr, separator: str, index: int) -> Expr:
    """One of the texts between separators, from 0 or from the end, or null."""
    return op("list_get", op("split", x, options=(separator,)), options=(index,))


def outer_pieces(x: Expr, separator: str, count: int) -> Expr:
    """The text before the `count`th separator, or after it if that counts from the end."""
    if not separator or not 0 < abs(count) <= _MOST_PIECES:
        raise InvalidInputError(
            "Taking the first or last parts of a text needs a separator and a count.\n"
            f"Use a count from 1 to {_MOST_PIECES}, or its negative to start from the end."
        )
    parts = [piece(x, separator, index) for index in range(min(count, 0), max(count, 0))]
    if len(parts) == 1:
        return parts[0]
    return unless_null(x, op("concat", *parts, options=(separator, True)))


def position(x: Expr, wanted: str) -> Expr:
    """Where a text first occurs, from 1, or else 0."""
    before = op("length", piece(x, wanted, 0) if wanted else op("head", x, 0))
    return op("multiply", op("add", before, 1), op("contains", x, options=(wanted, False)))


def count_matches(x: Expr, pattern: str, is_regex: bool) -> Expr:
    """Putting a letter in the place of each match adds one for each."""
    marked, bare = (op("replace_text", x, options=(pattern, is_regex, s, True)) for s in ("x", ""))
    return op("subtract", op("length", marked), op("length", bare))
