"""The results of one `for_each` entry, as a battery for the report and as one long table."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from reticent.charts.figures import Battery, Figure
from reticent.frontends.declared import DeclaredColumn
from reticent.publishing.plan_files import Combination, Entry, choices, combinations, fill, name_of
from reticent.publishing.plans import Plan, Result


def sections(plan: Plan, results: Sequence[Result]) -> Iterator[Figure | Battery]:
    """What the report shows for each entry of the plan's file."""
    by_name = {result.entry.name: result for result in results}
    orders = {name: _order(column) for name, column in plan.dataset.declared.columns.items()}
    for entry in plan.file.query:
        own = [by_name[name_of(entry.name, each)] for each in combinations(entry)]
        if not entry.for_each:
            yield own[0].figure
            continue
        yield Battery(
            partial(fill, entry.title or _as_words(entry)),
            {key: list(map(str, values)) for key, values in choices(entry).items()},
            [result.figure for result in own],
            {name: order for name, order in orders.items() if order},
            all(r.release._shown.is_complete and not r.release._shown._totals for r in own),
        )


def _order(column: DeclaredColumn) -> list[object]:
    """A table may show a column's labels or its keys."""
    return [*(column.labels or ()), *(column.keys or ())]


def _as_words(entry: Entry) -> str:
    """The name with a space for each `_`, but for those in placeholders."""
    spaced = entry.name.replace("_", " ")
    for key in entry.for_each:
        spaced = spaced.replace(f"{{{key.replace('_', ' ')}}}", f"{{{key}}}")
    return spaced[0].upper() + spaced[1:]


def long_tables(
    entries: Iterable[Entry], tables: Mapping[str, pl.DataFrame]
) -> dict[str, pl.DataFrame]:
    """One table for each battery, from the `tables` of the queries, under its file's stem.

    A query's name has no dot, so no query has that stem.
    """
    found: dict[str, pl.DataFrame] = {}
    for entry in entries:
        if entry.for_each:
            stem = fill(entry.name, {key: key for key in entry.for_each})
            while f"{stem}.all".lower() in map(str.lower, found):
                stem += "_"
            found[f"{stem}.all"] = _long_table(entry, tables)
    return found


def _long_table(entry: Entry, tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Each row starts with its query and the values of the placeholders."""
    chosen = combinations(entry)
    names = [name_of(entry.name, each) for each in chosen]
    parts = [tables[name] for name in names]
    labels: list[tuple[str, Sequence[object]]] = [("query", names)]
    for key, values in choices(entry).items():
        is_text = any(isinstance(choice.value, str) for choice in values)
        labels.append((key, [str(c[key].value) if is_text else c[key].value for c in chosen]))
        if values[0].words is not None:
            labels.append((f"{key}_words", [each[key].words for each in chosen]))
    owners = [index for index, part in enumerate(parts) for _ in range(part.height)]
    columns: dict[str, pl.Series] = {}
    for name, each in labels:
        columns[_unused(name, columns)] = pl.Series(each).gather(owners)
    for name, pieces in _aligned(parts, chosen).items():
        columns[_unused(name, columns)] = _joined(pieces, [part.height for part in parts])
    return pl.DataFrame(columns)


def _aligned(
    parts: Sequence[pl.DataFrame], chosen: Sequence[Combination]
) -> dict[str, list[pl.Series | None]]:
    """Columns are matched by their places or, in tables of different widths, by their names."""
    columns = [part.to_dict() for part in parts]
    aligned: dict[str, list[pl.Series | None]] = {}
    ordinary = [[name for name in each if name != "biased_upward"] for each in columns]
    if len(set(map(len, ordinary))) == 1:
        for place, names in enumerate(zip(*ordinary, strict=True), 1):
            name = _unused(_common_name(names, chosen) or f"column_{place}", aligned)
            aligned[name] = [each.pop(own) for each, own in zip(columns, names, strict=True)]
    for name in dict.fromkeys(name for each in columns for name in each):
        aligned[_unused(name, aligned)] = [each.get(name) for each in columns]
    return aligned


def _common_name(names: Sequence[str], chosen: Sequence[Combination]) -> str | None:
    """Columns named after the values of `{g}`, such as `sex` and `region`, become `g_value`."""
    if len(set(names)) == 1:
        return names[0]
    for key in chosen[0]:
        values = [str(each[key].value).lower() for each in chosen]
        first = names[0].lower()
        for start in range(len(first)):
            before, after = first[:start], first[start + len(values[0]) :]
            if all(n.lower() == before + v + after for n, v in zip(names, values, strict=True)):
                return f"{before}{key}_value{after}"
    return None


def _joined(pieces: Sequence[pl.Series | None], heights: Sequence[int]) -> pl.Series:
    """Numbers of different types become floats, and any other mixture becomes text."""
    present = [piece for piece in pieces if piece is not None]
    dtype = present[0].dtype
    if any(piece.dtype != dtype for piece in present):
        dtype = pl.Float64() if all(p.dtype.is_numeric() for p in present) else pl.String()

    def converted(piece: pl.Series | None, height: int) -> pl.Series:
        if piece is None:
            return pl.Series([None] * height, dtype=dtype)
        if piece.dtype == pl.Duration and dtype == pl.String:
            return piece.dt.to_string()
        return piece if piece.dtype == dtype else piece.cast(dtype)

    return pl.concat(map(converted, pieces, heights))


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
