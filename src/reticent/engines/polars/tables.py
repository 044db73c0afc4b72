"""Table operations as lazy Polars frames.

Polars reads some names as patterns, so users' names never reach it: a frame's columns are
c1, c2, ... and `names` says which is which.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

from reticent.core.engine import Draw
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Column, columns_of
from reticent.core.plan.types import Schema, from_polars, to_polars
from reticent.engines.lowering import Pins, Wanted, also, read_by, tie_breakers
from reticent.engines.polars.expressions import lower
from reticent.engines.polars.keys import as_key, as_keys, consecutive
from reticent.engines.polars.python_rows import apply
from reticent.engines.polars.running import join, run
from reticent.engines.polars.sorting import NO_ROWS, Mask, Piece, encode, label
from reticent.engines.polars.summaries import adds_up, as_term, over_runs, summarize
from reticent.engines.polars.totals import as_value
from reticent.engines.polars.truncation import keep_groups, keep_rows, with_kept_groups
from reticent.engines.polars.windows import arranged
from reticent.io.source import Source

_Named = TypeVar("_Named", plan.Field, plan.Summary, plan.Windowed)

# No table has this many rows, so a larger limit keeps no more.
_MOST_ROWS = 2**62
_MOST_ITEMS = 2**30
MOST_SORTED = 2**24
"""More rows than this are summed for each person in a hash table, which does not hold them."""


@dataclass(frozen=True)
class Frame:
    lazy: pl.LazyFrame
    names: Mapping[str, str]

    def column(self, name: str) -> pl.Expr:
        return pl.col(self.names[name])

    def key(self, name: str) -> pl.Expr:
        dtype = from_polars(self.lazy.collect_schema()[self.names[name]])
        return as_key(self.column(name), dtype)


@dataclass(frozen=True)
class Tables:
    """The private tables of one budget, and those pinned from them."""

    sources: Mapping[str, Source]
    draw: Draw
    pinned: Pins[dict[str, pl.Series]] = field(default_factory=Pins)


class Lowering:
    """Lowers the tables of one query. Truncation and Python code run as they are reached."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._used = 0
        self.scanned: set[tuple[str, str]] = set()
        """Each table and column that has been read."""

    def table(self, table: plan.Table, wanted: Wanted) -> Frame:
        """A frame with every one of the `wanted` columns that the table has."""
        match table:
            case plan.Scan(name):
                source = self._tables.sources[name]
                names = self._fresh(n for n in source.schema if wanted is None or n in wanted)
                self.scanned |= {(name, column) for column in names}
                return Frame(source.frame(names), names)
            case plan.Public(columns, rows):
                return self._hold([name for name, _ in columns], rows.get_columns())
            case plan.DeclaredKeys(source, fields):
                return _unique(self.compute(plan.Scan(source), fields))
            case plan.Unique(inner):
                return _unique(self.table(inner, None))
            case plan.Filter(inner, predicate):
                frame = self.table(inner, also(wanted, columns_of(predicate)))
                # A filter on a computed column cannot be moved into a scan that is shared.
                tested = frame.lazy.with_columns(passes=lower(predicate, frame.names))
                return Frame(tested.filter("passes").drop("passes"), frame.names)
            case plan.Project(inner, fields):
                return self.compute(inner, _among(fields, wanted))
            case plan.Product(left, right):
                first, second = self.table(left, wanted), self.table(right, wanted)
                # Older Polars loses a null of an enum that is on the right of a cross join.
                enums = [x for x in second.lazy.collect_schema().items() if x[1] == pl.Enum]
                texts = second.lazy.with_columns(pl.col(name).cast(pl.String) for name, _ in enums)
                both = first.lazy.join(texts, how="cross")
                both = both.with_columns(pl.col(name).cast(dtype) for name, dtype in enums)
                return Frame(both, {**first.names, **second.names})
            case plan.Union(left, right):
                first, second = self.table(left, None), self.table(right, None)
                same = second.lazy.select(second.column(n).alias(c) for n, c in first.names.items())
                return Frame(
                    pl.concat([first.lazy.select(first.names.values()), same]), first.names
                )
            case plan.TruncateRows() | plan.TruncateGroups():
                return self._truncate(table, wanted)
            case plan.Join():
                return self._join(table, wanted)
            case plan.PerPerson():
                return self._per_person(table, wanted)
            case plan.Window():
                return self._window(table, wanted)
            case plan.Repeat(inner, name, labels):
                first = self.table(inner, wanted)
                second = self._hold([name], [pl.Series(labels, dtype=to_polars(table.dtype))])
                # A frame with no column may not know how many rows it has.
                marked = first.lazy.select(*first.names.values(), row=pl.repeat(True, pl.len()))
                both = marked.join(second.lazy, how="cross").drop("row")
                return Frame(both, {**first.names, **second.names})
            case plan.Explode():
                return self._explode(table, wanted)
            case plan.Apply():
                frame = self.table(table.table, None)
                made = apply(table, run(frame.lazy), frame.names)
                return self._hold([*table.kept, *(name for name, _ in table.columns)], made)
            case plan.Pinned():
                return self._pin(table)

    def compute(self, table: plan.Table, fields: Sequence[plan.Field]) -> Frame:
        return self._computed(self.table(table, read_by(fields)), fields)

    def _computed(self, frame: Frame, fields: Sequence[plan.Field]) -> Frame:
        names = self._fresh(f.name for f in fields)
        computed = (lower(f.expr, frame.names).alias(names[f.name]) for f in fields)
        # Adding columns keeps the number of rows, where selecting constants would not.
        return Frame(frame.lazy.with_columns(computed), names)

    def keys(self, table: plan.Table, types: Schema) -> pl.DataFrame:
        """The distinct rows of a table of keys, sorted, in the columns k0, k1, ..."""
        inner, names = table, list(types)
        if isinstance(table, plan.Project):
            read = {each.name: each.expr for each in table.fields}
            if len(names) == 1 and isinstance(column := read[names[0]], Column):
                inner, names = table.table, [column.name]
        if isinstance(inner, plan.Public) and len(names) == 1:
            # Integers and text that are listed in their own type need no query.
            values = inner.rows.to_series(list(dict(inner.columns)).index(names[0])).alias("k0")
            if values.dtype in (pl.Int64, pl.String) and values.dtype == to_polars(*types.values()):
                if not consecutive(values.to_frame()):
                    values = values.unique().sort(nulls_last=True)
                return values.to_frame()
        listed = self.table(table, types)
        keys = listed.lazy.select(as_keys([listed.column(n) for n in types], types))
        return run(keys.unique().sort(pl.all(), nulls_last=True))

    def collect(
        self, frame: Frame, keys: Sequence[pl.Expr]
    ) -> tuple[pl.DataFrame, list[pl.Series]]:
        """The rows that are about to be truncated, and their keys."""
        rows = run(frame.lazy.select(frame.names.values()))
        return rows, [
            (rows.select(key) if key.meta.is_column() else run(rows.lazy().select(key))).to_series()
            for key in keys
        ]

    def _fresh(self, names: Iterable[str]) -> dict[str, str]:
        fresh = {name: f"c{self._used + i}" for i, name in enumerate(names, start=1)}
        self._used += len(fresh)
        return fresh

    def _hold(self, names: Sequence[str], columns: Iterable[pl.Series]) -> Frame:
        fresh = self._fresh(names)
        return Frame(pl.DataFrame(dict(zip(fresh.values(), columns, strict=True))).lazy(), fresh)

    def _pin(self, table: plan.Pinned) -> Frame:
        def evaluate() -> dict[str, pl.Series]:
            frame = self.table(table.table, None)
            rows = run(frame.lazy)
            return {name: rows[c] for name, c in frame.names.items()}

        columns = self._tables.pinned.rows(table, evaluate)
        return self._hold(list(columns), columns.values())

    def _truncate(self, step: plan.TruncateRows | plan.TruncateGroups, wanted: Wanted) -> Frame:
        if isinstance(step, plan.TruncateGroups) and (totals := self._kept_totals(step, wanted)):
            return totals
        source, within = step.table, None
        if pair := _as_one(step):
            source, step, within = pair
        read = {step.identifier, *read_by(_keys_of(step))}
        return self._truncated(self.table(source, also(wanted, read)), step, wanted, within)

    def _truncated(
        self,
        frame: Frame,
        step: plan.TruncateRows | plan.TruncateGroups,
        wanted: Wanted,
        within: tuple[int, str] | None = None,
    ) -> Frame:
        orders = step.keep if isinstance(step.keep, tuple) else ()
        keys = [frame.key(step.identifier)]
        keys += [as_key(lower(f.expr, frame.names), f.dtype) for f in _keys_of(step)]
        rows, (person, *columns) = self.collect(frame, keys)
        is_ordered = isinstance(step, plan.TruncateGroups) and step.keep != "sample"
        by = [(encode if is_ordered else label)(column) for column in columns[: len(step.by)]]
        order = [
            encode(column, order.descending, order.nulls_last)
            for column, order in zip(columns[len(by) :], orders, strict=True)
        ]
        how = step.keep if isinstance(step.keep, str) else "sample"
        limit, draw = min(step.limit, _MOST_ROWS), self._tables.draw
        if isinstance(step, plan.TruncateRows):
            kept = keep_rows([label(person), *by], order, limit, how, draw)
        else:
            kept = keep_groups([label(person)], by, limit, how, draw, within)
        names = {name: c for name, c in frame.names.items() if wanted is None or name in wanted}
        return _kept(rows, kept, names)

    def _kept_totals(self, step: plan.TruncateGroups, wanted: Wanted) -> Frame | None:
        """Where each person's sums in some groups are limited to a sample of those same groups.

        One sort then chooses the groups, and only the rows of those are added up. The table under
        it is lowered only once: a sample that was drawn again whenever it came out long would
        depend on other people's rows.
        """
        match step.table:
            case plan.Project(plan.PerPerson() as inner, fields) if step.keep == "sample":
                read = {each.name: each.expr for each in fields}
            case _:
                return None
        outer = [Column(step.identifier), *(each.expr for each in step.by)]
        keys = [read[each.name] if isinstance(each, Column) else None for each in outer]
        by = [each.name for each in keys if isinstance(each, Column)]
        needed = read_by(shown_fields := _among(fields, wanted))
        summaries = _among(inner.summaries, needed)
        same = len(by) == len(keys) and sorted(by) == sorted(each.name for each in inner.by)
        if not (same and step.by and all(map(adds_up, summaries))):
            return None
        frame = self._to_summarize(inner, summaries)
        terms = (as_term(each, frame.column(each.name)) for each in summaries)
        rows = run(frame.lazy.select(*map(frame.column, by), *terms).head(MOST_SORTED + 1))
        if rows.height > MOST_SORTED:
            fields_read = _among(fields, also(wanted, {step.identifier, *read_by(step.by)}))
            hashed = self._computed(_summarized(frame, inner, summaries), fields_read)
            return self._truncated(hashed, step, wanted)
        person, *groups = (label(rows[frame.names[name]]) for name in by)
        shown = {name: rows[frame.names[name]].rechunk() for name in by if name in needed}
        totals = {x.name: over_runs(x, rows[frame.names[x.name]].to_numpy()) for x in summaries}
        names = self._fresh([*shown, *totals])
        del rows

        def summed(piece: Piece) -> pl.DataFrame:
            first = piece.rows.take(piece.cells)
            found = {names[name]: column.gather(first) for name, column in shown.items()}
            found |= {names[name]: total(piece) for name, total in totals.items()}
            return pl.DataFrame(found or {"row": first})

        limit, draw = min(step.limit, _MOST_ROWS), self._tables.draw
        parts = with_kept_groups([person], groups, limit, "sample", draw, summed)
        summed_rows = pl.concat(parts or [summed(NO_ROWS)]).lazy()
        return self._computed(Frame(summed_rows, names), shown_fields)

    def _cap(self, frame: Frame, names: Sequence[str], cap: plan.KeyCap) -> Frame:
        rows, columns = self.collect(frame, [frame.key(name) for name in names])
        how, limit = "sample" if cap.sample else "whole", min(cap.rows, _MOST_ROWS)
        kept = keep_rows([label(column) for column in columns], [], limit, how, self._tables.draw)
        return _kept(rows, kept, frame.names)

    def _join(self, step: plan.Join, wanted: Wanted) -> Frame:
        ours, theirs = zip(*step.on, strict=True)
        left = self.table(step.left, also(wanted, ours))
        right = self.table(step.right, also(wanted, theirs))
        if step.caps:
            left, right = (
                self._cap(left, ours, step.caps[0]),
                self._cap(right, theirs, step.caps[1]),
            )
        keys = list(self._fresh(map(str, range(len(ours)))).values())
        sides = [
            frame.lazy.select(
                *frame.names.values(),
                *(frame.key(name).alias(key) for name, key in zip(names, keys, strict=True)),
            )
            for frame, names in ((left, ours), (right, theirs))
        ]
        joined = join(sides[0], sides[1], keys, step.how, nulls_equal=step.nulls_equal)
        added = {} if step.how in ("semi", "anti") else right.names
        return Frame(joined, {**left.names, **{n: c for n, c in added.items() if n not in theirs}})

    def _window(self, step: plan.Window, wanted: Wanted) -> Frame:
        columns = _among(step.columns, wanted)
        if not columns:
            return self.table(step.table, wanted)
        fields = [*step.by, *(each.field for each in step.orders), *(c.input for c in columns)]
        breaks_ties = step.order != "rows" and any(each.needs_places for each in columns)
        frame = self.table(step.table, None if breaks_ties else also(wanted, read_by(fields)))
        keys = [as_key(lower(f.expr, frame.names), f.dtype) for f in fields]
        rows, found = self.collect(frame, keys)
        by, rest = found[: len(step.by)], found[len(step.by) :]
        types = {name: from_polars(rows.schema[c]) for name, c in frame.names.items()}
        ties = [rows[frame.names[name]] for name in tie_breakers(types) if breaks_ties]
        in_order = arranged(by, list(zip(rest, step.orders, strict=False)), ties)
        names = self._fresh(each.name for each in columns)
        made = (
            in_order.column(each, values).alias(names[each.name])
            for each, values in zip(columns, rest[len(step.orders) :], strict=True)
        )
        return Frame(rows.with_columns(made).lazy(), {**frame.names, **names})

    def _explode(self, step: plan.Explode, wanted: Wanted) -> Frame:
        frame = self.table(step.table, also(wanted, read_by([step.items])))
        names = self._fresh([step.items.name])
        name, items = names[step.items.name], lower(step.items.expr, frame.names)
        if step.limit is not None:
            items = items.list.head(min(step.limit, _MOST_ITEMS))
        rows = frame.lazy.with_columns(items.alias(name))
        rows = rows.explode(name, empty_as_null=step.or_null, keep_nulls=step.or_null)
        return Frame(rows, {**frame.names, **names})

    def _per_person(self, step: plan.PerPerson, wanted: Wanted) -> Frame:
        summaries = _among(step.summaries, wanted)
        return _summarized(self._to_summarize(step, summaries), step, summaries)

    def _to_summarize(self, step: plan.PerPerson, summaries: Sequence[plan.Summary]) -> Frame:
        """Its keys, and the input of each summary under that summary's name."""
        inputs = [plan.Field(s.name, s.input.expr, s.input.dtype) for s in summaries]
        frame = self.compute(step.table, [*step.by, *inputs])
        rows = frame.lazy.with_columns(
            *(as_key(frame.column(f.name), f.dtype).alias(frame.names[f.name]) for f in step.by),
            *(as_value(frame.column(f.name), f.dtype) for f in inputs),
        )
        return Frame(rows, frame.names)


def _summarized(frame: Frame, step: plan.PerPerson, summaries: Sequence[plan.Summary]) -> Frame:
    parts = {frame.names[s.name]: summarize(s, frame.names[s.name]) for s in summaries}
    groups = (
        frame.lazy.with_columns(term for terms, _, _ in parts.values() for term in terms)
        .group_by(frame.names[f.name] for f in step.by)
        .agg(total for _, totals, _ in parts.values() for total in totals)
    )
    results = (result.alias(name) for name, (_, _, result) in parts.items())
    return Frame(groups.with_columns(results), frame.names)


def _keys_of(step: plan.TruncateRows | plan.TruncateGroups) -> list[plan.Field]:
    orders = step.keep if isinstance(step.keep, tuple) else ()
    return [*step.by, *(order.field for order in orders)]


def _among(columns: Iterable[_Named], wanted: Wanted) -> list[_Named]:
    return [each for each in columns if wanted is None or each.name in wanted]


def _kept(rows: pl.DataFrame, kept: Mask, names: Mapping[str, str]) -> Frame:
    """The mask stays as a column, since a frame with none may not know how many rows it has."""
    marked = rows.with_columns(pl.Series("kept", kept)).select(*names.values(), "kept")
    return Frame(marked.filter("kept").lazy(), names)


def _as_one(
    step: plan.TruncateRows | plan.TruncateGroups,
) -> tuple[plan.Table, plan.TruncateGroups, tuple[int, str]] | None:
    """Where limits on groups and on their rows are adjacent: the table under both, and each.

    Their order does not matter, since a limit on rows empties no group.
    """
    match step, step.table:
        case (plan.TruncateRows() as rows, plan.TruncateGroups(source) as groups) | (
            plan.TruncateGroups() as groups,
            plan.TruncateRows(source) as rows,
        ):
            same = (rows.identifier, rows.by) == (groups.identifier, groups.by)
            if same and isinstance(rows.keep, str):
                return source, groups, (min(rows.limit, _MOST_ROWS), rows.keep)
    return None


def _unique(frame: Frame) -> Frame:
    keys = (frame.key(name).alias(column) for name, column in frame.names.items())
    return Frame(frame.lazy.select(keys).unique(), frame.names)
