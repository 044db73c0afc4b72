"""Windows over each person's rows, as SQL that no order or partition of the rows can change."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from reticent.core.plan.tables import Windowed
from reticent.core.plan.types import Kind
from reticent.engines.sql.frames import Frame, as_value
from reticent.engines.sql.relations import fresh, kept
from reticent.engines.sql.totals import sum_of_floats
from reticent.engines.sql.trees import Sql, cast, column, fn, number, window


def with_windows(
    frame: Frame,
    block: Sequence[Sql],
    order: Sequence[Sql],
    ties: Sequence[Sql],
    columns: Sequence[tuple[Windowed, str]],
) -> Frame:
    """Each new column comes with the name of its input in the frame.

    Rows are numbered once and every frame follows those numbers, so that the columns agree on
    which of two equal rows comes first.
    """
    dialect, numbers = frame.dialect, {}
    names = {function: fresh() for function in ("row_number", "rank", "dense_rank")}
    for function in {_numbering(each) for each, _ in columns} - {""}:
        numbers[names[function]] = (
            dialect.position(block, [*order, *ties])
            if function == "row_number"
            else cast(window(fn(function.upper()), block, order or block), "BIGINT")
        )
    rows = frame.rows.extend(dict(sorted(numbers.items())))
    parts: dict[str, Sql] = {}
    results: dict[str, Sql] = {}

    def computed(each: Windowed, x: Sql) -> Sql:
        if each.function in names:
            return column(names[each.function])
        function, start, end = each.function, each.start, each.end
        by, is_turned = _numbering(each), False
        if start is not None and end is None:
            # Spark computes such a frame anew for each row, so it is turned around.
            end, start, is_turned = -start, None, True
            function = _TURNED.get(function, function)
        # The direction is spelled out, since a setting can change the default.
        key = [exp.Ordered(this=column(names[by]), desc=is_turned)] if by else []

        def over(call: Sql, framed: bool = True) -> Sql:
            whole = window(call, block, key)
            whole.set("spec", _spec(start, end, each.peers) if key and framed else None)
            parts[name := fresh()] = whole
            return column(name)

        if function in ("first", "last") and start is not None and start == end:
            return over(fn("LAG" if start < 0 else "LEAD", x, number(abs(start))), framed=False)
        if function in _TURNED:
            pick = (exp.FirstValue if function.startswith("first") else exp.LastValue)(this=x)
            return over(exp.IgnoreNulls(this=pick) if function.endswith("present") else pick)
        x, zero = as_value(x, each.input.dtype, dialect), dialect.integer(0)
        if function not in ("sum", "mean"):
            return over(fn(function.upper(), x))
        if each.input.dtype.kind is Kind.FLOAT:
            exact = sum_of_floats(x, dialect)
            sums = (cast(over(fn("SUM", term)), "BIGINT") for term in exact.terms)
            return exact.result([fn("COALESCE", limb, zero) for limb in sums])
        wide = over(fn("SUM", cast(cast(x, "BIGINT"), dialect.wide_type)))
        return cast(fn("COALESCE", wide, zero), dialect.type_name(each.dtype), safe=True)

    made = {each.name: fresh() for each, _ in columns}
    for each, name in columns:
        results[made[each.name]] = computed(each, frame.column(name))
    return replace(
        frame,
        rows=rows.extend(parts).select({**kept(frame.names.values()), **results}),
        names={**frame.names, **made},
        types={**frame.types, **{each.name: each.dtype for each, _ in columns}},
    )


_TURNED = {
    "first": "last",
    "last": "first",
    "first_present": "last_present",
    "last_present": "first_present",
}


def _numbering(each: Windowed) -> str:
    """The numbers that it goes by, if any."""
    if each.needs_places:
        return "row_number"
    if each.function in ("rank", "dense_rank"):
        return each.function
    return "" if each.is_whole else "rank"


def _spec(start: int | None, end: int | None, peers: bool) -> exp.WindowSpec:
    def edge(offset: int | None, open_side: str) -> tuple[object, str | None]:
        if offset is None:
            return "UNBOUNDED", open_side
        if not offset:
            return "CURRENT ROW", None
        return number(abs(offset)), "PRECEDING" if offset < 0 else "FOLLOWING"

    (first, first_side), (last, last_side) = edge(start, "PRECEDING"), edge(end, "FOLLOWING")
    kind = "RANGE" if peers else "ROWS"
    return exp.WindowSpec(
        kind=kind, start=first, start_side=first_side, end=last, end_side=last_side
    )
