"""What a curator should know of a file before releasing from it. None of this is private."""

from dataclasses import dataclass

import polars as pl

from reticent.core.errors import unknown_column
from reticent.core.plan.types import Kind
from reticent.engines.appending import period_key
from reticent.frontends.datasets import Dataset


@dataclass(frozen=True)
class Diagnosis:
    columns: pl.DataFrame
    notes: list[str]
    failures: list[str]


def diagnose(dataset: Dataset, identifier: str | None) -> Diagnosis:
    """`identifier` names a column that tells people apart, where the unit is in rows."""
    reading, hints = dataset.reading, dataset.hints
    schema = reading.source.schema
    names = {name: str(i) for i, name in enumerate(schema)}
    rows = reading.source.frame(names).collect()
    unreadable = {name: (count, example) for name, count, example in reading.unreadable()}

    def outside(name: str) -> int | None:
        values = rows[names[name]].drop_nulls()
        values = values.drop_nans() if values.dtype.is_float() else values
        if name in hints.bounds:
            return int((~values.is_between(*hints.bounds[name])).sum())
        if name in hints.keys:
            return sum(
                n for value, n in values.value_counts().rows() if value not in hints.keys[name]
            )
        return None

    columns = pl.DataFrame(
        [
            (
                name,
                str(dtype),
                rows[names[name]].null_count(),
                unreadable.get(name, (0,))[0],
                outside(name),
            )
            for name, dtype in schema.items()
        ],
        {
            "column": pl.String,
            "type": pl.String,
            **dict.fromkeys(["missing", "unreadable", "outside_bounds_or_keys"], pl.Int64),
        },
        orient="row",
    )
    layout = ", ".join(
        f"{key} {value!r}" for key, value in vars(reading.layout).items() if value is not None
    )
    notes = [
        f"Read {rows.height:,} rows of {reading.format}" + f", with {layout}" * bool(layout) + ".",
        *reading.notes,
    ]
    failures = [
        f'{count:,} cells of "{name}" are not {schema[name]} values, and are read as '
        "missing, such as "
        f"{example}. Correct them or the type, or list them under missing."
        + ' Dates may need a format, such as format = "%d/%m/%Y".'
        * (schema[name].kind in (Kind.DATE, Kind.DATETIME))
        for name, (count, example) in unreadable.items()
    ]
    is_settled = reading.layout.footer or getattr(dataset.declared.read, "footer", None) == ""
    if not is_settled and (totals := reading.totals()):
        failures.append(
            f'The file seems to end in totals, which would count as records. Add footer = "'
            f'{totals}" under [read], or footer = "" if they are records.'
        )
    if hints.exhaustive:
        kept = dataset.admitted(reading.source).frame({}).collect().height
        lacking = {n: (outside(n) or 0) + rows[names[n]].null_count() for n in hints.exhaustive}
        each = ", ".join(f'{count:,} in "{name}"' for name, count in lacking.items() if count)
        notes.append(
            f"{rows.height - kept:,} rows are dropped from every query, for having none of the "
            f"keys of an exhaustive column{f': {each}' if each else ''}."
        )
    if dataset.partitions and dataset.has_periods and dataset.partitions.column in names:
        undated = rows[names[dataset.partitions.column]].null_count()
        notes += [f"{undated:,} rows have no date, and are left out of every query."] * bool(
            undated
        )
    person = identifier or dataset.unit.identifier
    if person is None:
        notes.append("To check that nobody has more rows than declared, pass --identifier COLUMN.")
    elif person not in names:
        raise unknown_column(person, names)
    else:
        _check_people(dataset, rows.drop_nulls(names[person]), names, person, notes, failures)
    return Diagnosis(columns, notes, failures)


def _check_people(
    dataset: Dataset,
    rows: pl.DataFrame,
    names: dict[str, str],
    person: str,
    notes: list[str],
    failures: list[str],
) -> None:
    unit, partitions, who = dataset.unit, dataset.partitions, [pl.col(names[person])]
    where = pl.col(names.get(partitions.column if partitions else person, names[person]))
    where = period_key(partitions.every)(where) if partitions and partitions.every else where
    sizes = rows.group_by(*who, *[where.alias("period")] * bool(unit.per)).len()["len"]
    most = sizes.to_numpy().max(initial=0)
    people, when = rows[names[person]].n_unique(), " in one period" * bool(unit.per)
    notes.append(f'"{person}" has {people:,} people, with up to {most:,} rows each{when}.')
    if unit.identifier is None and (over := (sizes > unit.contributions).sum()):
        failures.append(
            f"{over:,} people have more than the declared {unit.contributions} rows, so "
            "the guarantee "
            f'does not hold for them. Raise contributions, or declare identifier = "{person}".'
        )
    if (limit := dataset.hints.max_rows) and (over := (sizes > limit).sum()):
        notes.append(
            f"{over:,} people have more than max_rows = {limit}. Queries may drop some of "
            "their rows."
        )
    if partitions and partitions.most_per_person and partitions.column in names:
        spread = rows.group_by(who).agg(n=where.n_unique())["n"]
        if over := (spread > partitions.most_per_person).sum():
            failures.append(
                f"{over:,} people are in more than {partitions.most_per_person} partitions, so the "
                "guarantee does not hold for them. Raise most_per_person."
            )
