"""UNNEST, UNPIVOT and operations on sets of rows; and public rows that the SQL spells out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Column, Expr
from reticent.core.plan.tables import Unique
from reticent.core.plan.types import DATETIME, Kind
from reticent.engines.polars.public import evaluate
from reticent.frontends import reshaping
from reticent.frontends.frame import Frame, Named, public_table
from reticent.frontends.per_person import per_person
from reticent.frontends.sql.joining import join_on_values
from reticent.frontends.sql.parsing import bare, parts, unused, whole_number
from reticent.frontends.sql.relations import Known, Relation
from reticent.frontends.sql.within import described
from reticent.frontends.sql_adapter.site import pointing_at
from reticent.frontends.windows import cast, is_present

_MOST_IN_SERIES = 100_000
_UNITS = {"year": "y", "quarter": "q", "month": "mo", "week": "w", "day": "d", "hour": "h"}
_UNITS |= {"minute": "m", "second": "s"}


def unnested(rows: Relation, items: exp.Expression, or_null: bool = False) -> tuple[Relation, str]:
    """A row for each item, and the name of their column. A slice from 1 is the limit."""
    items, ends = bare(items), None
    if isinstance(items, exp.Bracket) and isinstance(items.expressions[0], exp.Slice):
        said = parts(items.expressions[0], "this expression")
        items, ends = items.this, (said.get("this"), said.get("expression"))
    elif isinstance(items, exp.ArraySlice):
        said = parts(items, "this start end")
        items, ends = items.this, (said.get("start"), said.get("end"))
    limit = whole_number(ends[1]) if ends and ends[1] else None
    values = rows.value(items)
    is_open = rows.frame.facts.stability and not rows.frame.facts.stability.person
    if (ends and (not limit or (ends[0] and ends[0].name != "1"))) or (is_open and not limit):
        raise InvalidInputError(
            "UNNEST needs a limit on how many rows it makes of one.\n"
            "Keep the first items of each list, as in UNNEST(tags[1:5])."
        )
    name = unused("unnest", rows.frame.schema)
    return replace(
        rows, frame=reshaping.explode(rows.frame, name, values.expr, limit, or_null)
    ), name


def joined_to_items(rows: Relation, join: exp.Expression) -> Relation | None:
    """For a join with UNNEST or LATERAL VALUES, which read the row on their left."""
    source = join.this
    if isinstance(source, exp.Lateral) and (listed := _values_in(source.this)):
        if parts(join, "this kind on").get("on", exp.true()) != exp.true():
            raise InvalidInputError("LATERAL VALUES takes no condition.\nMove it to WHERE.")
        return _with_values(rows, listed, source.args.get("alias") or source.this.args.get("alias"))
    unnest = source.this if isinstance(source, exp.Lateral) else source
    if not isinstance(unnest, exp.Unnest):
        return None
    args, lists = (
        parts(join, "this side kind on"),
        parts(unnest, "expressions alias")["expressions"],
    )
    if (
        len(lists) > 1
        or join.text("side") not in ("", "LEFT")
        or args.get("on", exp.true()) != exp.true()
    ):
        raise InvalidInputError(
            "UNNEST takes one list, and no condition.\nWrite FROM data, UNNEST(tags) AS t(tag)."
        )
    rows, column = unnested(rows, lists[0], or_null=join.text("side") == "LEFT")
    alias = source.args.get("alias") or unnest.args.get("alias")
    table = alias.name if alias else unused("unnest", rows.tables)
    name = alias.columns[0].name if alias and alias.columns else table
    if table in rows.tables:
        raise InvalidInputError("Two tables have this name.\nGive each its own, with AS.")
    tables = {**rows.tables, table: {name: column}}
    return replace(rows, visible=[*rows.visible, (name, column)], tables=tables)


def _values_in(node: exp.Expression) -> list[list[exp.Expression]] | None:
    while isinstance(node, exp.Subquery | exp.Paren):
        node = node.this
    if not isinstance(node, exp.Values):
        return None
    listed = [each.expressions for each in parts(node, "expressions alias")["expressions"]]
    if len({len(row) for row in listed}) != 1 or not listed[0]:
        raise InvalidInputError("The rows of VALUES differ in length.\nGive each every column.")
    return listed


def _with_values(
    rows: Relation, listed: Sequence[Sequence[exp.Expression]], alias: exp.TableAlias | None
) -> Relation:
    shown = [each.name for each in alias.columns] if alias else []
    if not alias or alias.name in rows.tables or len({*shown}) != len(listed[0]):
        raise InvalidInputError(
            "LATERAL VALUES needs a new name, and one for each column.\n"
            "Write it like LATERAL (VALUES ('a', a), ('b', b)) AS v(name, value)."
        )
    label, known = unused("row of values", rows.frame.schema), dict(rows.known)
    frame = reshaping.repeat(rows.frame, label, [*map(str, range(len(listed)))])
    names, columns = {name: unused(f"{name} of values", frame.schema) for name in shown}, []
    for name, nodes in zip(names.values(), zip(*listed, strict=True), strict=False):
        values = [rows.value(node).expr for node in nodes]
        columns.append((name, reshaping.by_label(label, frame.schema[label], values)))
        known[name] = reduce(Known.either, (described(each, rows) for each in values))
    visible, tables = [*rows.visible, *names.items()], {**rows.tables, alias.name: names}
    frame = frame.with_columns(columns)
    return replace(rows, frame=frame, visible=visible, known=known, tables=tables)


def unpivoted(rows: Relation, node: exp.Expression) -> Relation:
    if not node.args.get("unpivot"):
        raise InvalidInputError(
            "PIVOT cannot go here.\nUse an aggregate with FILTER (WHERE ...) for each column."
        )
    args = parts(node, "this expressions fields into unpivot include_nulls alias")
    if "fields" in args:
        (test,), values = args["fields"][:1], args["expressions"]
        listed, names = test.expressions, [test.this, *values, *args["fields"][1:]]
    else:
        listed, names = args.get("expressions", []), [exp.column("name"), exp.column("value")]
        names = [args["into"].this, *args["into"].expressions] if "into" in args else names
    columns = [each.this if isinstance(each, exp.Alias) else each for each in listed]
    if len(names) != 2 or not all(
        isinstance(x, exp.Column | exp.Identifier) for x in (*columns, *names)
    ):
        raise InvalidInputError(
            "UNPIVOT takes plain columns.\nWrite it like UNPIVOT (answer FOR q IN (q1, q2))."
        )
    held = [rows.column(each.name) for each in columns]
    spelled = {column: name for name, column in rows.visible}
    on: list[Named] = [
        (each.args["alias"].name if isinstance(each, exp.Alias) else spelled[name], Column(name))
        for each, name in zip(listed, held, strict=True)
    ]
    kept = [name for name in rows.frame.schema if name not in held]
    label, value = (unused(f"unpivoted {part}", kept) for part in ("name", "value"))
    frame = reshaping.unpivot(rows.frame, on, kept, (label, value))
    if "include_nulls" not in args:
        frame = frame.filter(is_present(Column(value)))
    known = reduce(Known.either, (rows.known.get(name, Known()) for name in held))
    visible = [each for each in rows.visible if each[1] not in held]
    visible += [(names[0].name, label), (names[1].name, value)]
    if len(dict(visible)) < len(visible):
        raise InvalidInputError("Two columns would have one name.\nGive UNPIVOT new names.")
    return replace(rows, frame=frame, visible=visible, known={**rows.known, value: known})


def distinct_rows(frame: Frame, names: Sequence[str], what: str) -> Frame:
    columns: list[Named] = [(name, Column(name)) for name in names]
    if frame.facts.stability is None:
        frame = frame.select(columns)
        return frame.then(Unique(frame.table))
    if not reshaping.has_identifier(frame, [column for _, column in columns]):
        raise InvalidInputError(
            f"{what} would compare the rows of several people.\n"
            "Select the identifier too, in the same place in each SELECT, or use UNION ALL."
        )
    return per_person(frame, columns, [])


def combined(left: Relation, right: Relation, node: exp.Expression) -> Relation:
    """UNION, INTERSECT or EXCEPT."""
    word, is_distinct = node.key.upper(), bool(node.args.get("distinct"))
    if len(left.visible) != len(right.visible):
        raise InvalidInputError(
            f"The two sides of {word} have different numbers of columns.\nSelect the same on each."
        )
    names = [f"column {i}" for i in range(len(left.visible))]
    has_people = left.frame.identifier and right.frame.identifier and not is_distinct
    ours, theirs = (
        side.frame.select(
            [
                *((name, Column(x)) for name, (_, x) in zip(names, side.visible, strict=True)),
                *([("identifier", Column(str(side.frame.identifier)))] if has_people else []),
            ]
        )
        for side in (left, right)
    )
    known, others = (
        {n: side.known.get(x, Known()) for n, (_, x) in zip(names, side.visible, strict=True)}
        for side in (left, right)
    )
    if word == "UNION":
        frame = reshaping.union(ours, theirs)
        frame = distinct_rows(frame, names, word) if is_distinct else frame
        known = {name: known[name].either(others[name]) for name in names}
    elif not is_distinct:
        raise InvalidInputError(f"{word} ALL is not supported.\nLeave out ALL.")
    else:
        pairs: list[tuple[Expr, Expr]] = [(Column(name), Column(name)) for name in names]
        ours, theirs = (distinct_rows(side, names, word) for side in (ours, theirs))
        frame = join_on_values(ours, theirs, pairs, "semi" if word == "INTERSECT" else "anti", True)
    visible = [(shown, name) for (shown, _), name in zip(left.visible, names, strict=True)]
    return Relation(frame, visible, known, {}, left.most_rows)


def spelled_out(node: exp.Expression) -> Relation | None:
    """The public rows of VALUES or GENERATE_SERIES."""
    if isinstance(node, exp.Values) and (listed := _values_in(node)):
        columns = (_constants(column) for column in zip(*listed, strict=True))
        table = pl.DataFrame({f"col{i}": column for i, column in enumerate(columns)})
    elif isinstance(node, exp.Table) and isinstance(node.this, exp.GenerateSeries):
        series = _series(
            parts(parts(node, "this alias")["this"], "start end step is_end_exclusive")
        )
        table = pl.DataFrame({node.alias or "generate_series": series})
    else:
        return None
    return Relation.of(public_table(table), {})


def _constants(nodes: Sequence[exp.Expression], times: bool = False) -> pl.Series:
    """In their common type. With `times`, dates and text become timestamps."""
    row = Relation.of(public_table({"": [0]}), {})
    values = [row.value(each) for each in nodes]
    dtype = reshaping.common([each.dtype for each in values], "These values")
    if times and dtype.kind in (Kind.DATE, Kind.STRING):
        dtype = DATETIME
    fields = (
        (str(i), x.expr if x.dtype == dtype else cast(x.expr, dtype)) for i, x in enumerate(values)
    )
    return pl.concat(evaluate(row.frame.select(fields).table).get_columns())


def _series(args: dict[str, Any]) -> pl.Series:
    ends, step = _constants([args["start"], args["end"]], times=True), args.get("step")
    closed = "left" if "is_end_exclusive" in args else "both"
    start, end = ends
    with pointing_at(step or args["end"]):
        if ends.dtype.is_integer() and not ends.has_nulls():
            every = 1 if step is None else whole_number(step)
            if every and (end - start) // every < _MOST_IN_SERIES:
                return pl.Series(range(start, end + (closed == "both"), every), dtype=pl.Int64)
        elif ends.dtype == pl.Datetime and step and not ends.has_nulls():
            count, _, unit = f"{step.name} {step.text('unit')}".strip().lower().partition(" ")
            unit = _UNITS.get(unit.removesuffix("s"), "")
            if unit and count.isdecimal() and 0 < len(count.lstrip("0")) < 5:
                seconds = int(count) * {"s": 1, "m": 60, "h": 3600}.get(unit, 86_400)
                if (end - start).total_seconds() < seconds * _MOST_IN_SERIES:
                    return pl.datetime_range(start, end, count + unit, closed=closed, eager=True)  # type: ignore[call-overload, no-any-return]
        raise InvalidInputError(
            f"A series must rise between constants, in at most {_MOST_IN_SERIES:,} steps.\n"
            "Write it like GENERATE_SERIES(DATE '2024-01-01', DATE '2024-12-31', INTERVAL 1 DAY)."
        )
