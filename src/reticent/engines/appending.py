"""Data that keeps arriving: closing its periods, and reading some of them. A curator's acts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import polars as pl

from reticent.core.errors import InvalidInputError, LedgerError, quoted
from reticent.core.ledger import datasets
from reticent.core.ledger.account import Account, read_label
from reticent.core.ledger.appends import Registered, registered
from reticent.core.ledger.datasets import Contents
from reticent.core.ledger.state import checksum, to_text
from reticent.core.plan.periods import MOST_PERIODS, Every, Periods, name_of, number_of, read_period
from reticent.io.digest import Sums, sums_by
from reticent.io.source import Source

_SPANS = {"day": "1d", "week": "1w", "month": "1mo"}


@dataclass(frozen=True, repr=False)
class Shelf:
    """A table in files, any of which can be read without the others."""

    files: Callable[[], Mapping[str, list[int] | None]]
    """Each name, and a stamp that changes when its file does. With none, it is always read."""
    read: Callable[[tuple[str, ...]], Source]

    @staticmethod
    def of(table: object) -> "Shelf":
        if not isinstance(table, Source):
            raise InvalidInputError(
                "Appending needs a table that Polars reads.\n"
                "Pass a Polars frame or dp.scan(path), or register a snapshot instead."
            )
        held = table.held()
        return Shelf(lambda: {"": None}, lambda _: held)


@dataclass(frozen=True, repr=False)
class Arrival:
    """What an append found, for its curator."""

    added: list[str]
    empty: Sequence[str] = ()
    left_out: Sequence[str] = ()
    """The periods of rows that are in none that is closed. "" stands for a missing date."""


def period_key(every: Every) -> Callable[[pl.Expr], pl.Expr]:
    return lambda days: days.dt.truncate(_SPANS[every]).cast(pl.String).fill_null("")


def _is_among(key: Callable[[pl.Expr], pl.Expr], names: Collection[str], days: pl.Expr) -> pl.Expr:
    return key(days).is_in(pl.Series(list(names), dtype=pl.String).implode())


def closing(
    shelf: Shelf,
    periods: Periods,
    held: Registered | None,
    *,
    start: object = None,
    through: object = None,
    corrected: str | None = None,
) -> tuple[Arrival, dict[str, Any], list[str]]:
    """The new periods, the fields of their snapshot, and digests that ignore columns' names.

    Only the files that are new or changed are read, and those that share a period with them.
    """
    key, every = period_key(periods.every), periods.every
    known, old = (held.files, sorted(held.versions)) if held else ({}, [])
    now = shelf.files()
    stale = [n for n, stamp in now.items() if stamp is None or known.get(n, [None])[0] != stamp]
    found = {name: shelf.read((name,)).distinct(periods.column, key) for name in stale}
    holds = {name: found[name] if name in found else known[name][1] for name in now}
    present = {each for names in holds.values() for each in names}
    gone = [name for name in known if name not in now]
    touched = {
        x for name in (*stale, *gone) for x in (*found.get(name, ()), *known.get(name, [(), ()])[1])
    }
    new = [] if corrected else _closable(present, old, every, start, through)
    checked = {corrected} if corrected else touched.intersection(old).union(new)
    sources = tuple(name for name, names in holds.items() if checked.intersection(names))
    sums = sums_by(shelf.read(sources), periods.column, key, checked) if sources else {}
    digests = {name: sums[name].digests[0] if name in sums else None for name in sorted(checked)}
    before = (held.digests or {}) if held else {}
    changed = [name for name, digest in digests.items() if digest != before.get(name)]
    _require(changed if corrected else [name for name in changed if name in old], corrected)
    # A corrected file keeps no stamp, so that the next append checks its other periods too.
    files = {name: [None if corrected else now[name], found[name]] for name in stale}
    fields = {
        "changed": [corrected] if corrected else new,
        "digests": {name: digests[name] for name in ([corrected] if corrected else new)},
        "files": files | ({} if corrected else dict.fromkeys(gone)),
    }
    bare = [str(sums[name].digests[1]) for name in fields["changed"] if name in sums]
    if held is None and sums:
        # The same rows may be another dataset's, with no periods or with other ones.
        bare.append(str(reduce(add, sums.values()).digests[1]))
    arrival = Arrival(new, [x for x in new if x not in sums], sorted(present - {*old, *new}))
    return arrival, fields, bare


def _closable(
    present: Collection[str], old: Sequence[str], every: Every, start: object, through: object
) -> list[str]:
    """Every period up to the last is closed, even with no rows, so no row decides which exist."""
    today = number_of(min(date.today(), datetime.now(UTC).date()), every)
    numbers = (read_period(each, every) for each in present if len(each) == len("2024-01-31"))
    ended = [each for each in numbers if each < today]
    last = max(ended, default=0) if through is None else read_period(through, every)
    if last >= today:
        raise InvalidInputError(
            f"The {every} of {through} has not ended, so it may gain more rows.\n"
            f"Append through {name_of(today - 1, every)} or earlier."
        )
    if old:
        first = read_period(old[-1], every) + 1
    else:
        first = min(ended, default=today) if start is None else read_period(start, every)
    if not 0 < len(old) + max(last - first + 1, 0) <= MOST_PERIODS:
        raise InvalidInputError(
            f"A dataset needs from 1 to {MOST_PERIODS:,} {every}s that have ended.\n"
            "Run reticent check, which shows any dates that cannot be read. If they all can, "
            "give the partitions a start, and append through the last."
        )
    return [name_of(each, every) for each in range(first, last + 1)]


def _require(changed: Sequence[str], corrected: str | None) -> None:
    if corrected is not None and corrected not in changed:
        raise LedgerError(f'The rows of "{corrected}" are as they were.\nCorrect them first.')
    if others := [name or "no listed value" for name in changed if name != corrected]:
        raise LedgerError(
            f"The rows of {quoted(others)} have changed since they were registered.\n"
            "Put them back, list any new partition, or record each correction with "
            "dp.Ledger(ledger, dataset).correct(data, partition, reason)."
        )


def append(
    account: Account,
    shelf: Shelf,
    contents_of: Callable[[Source, bool], Contents],
    through: object = None,
    correction: tuple[object, str] | None = None,
) -> Arrival:
    """`contents_of` gives a table's schema and, if it is asked to, its digest."""
    while True:
        with account.book() as book:
            book.require_newest("Appending")
            state, held = book.state, registered(book)
        if state.declaration["partitions"] is None or held.newest["label"] is not None:
            raise InvalidInputError(
                f'"{account.dataset}" has no partitions, or has a label in place of a digest.\n'
                "Register its data as a snapshot instead."
            )
        column, every = state.declaration["partitions"][0], state.declaration.get("every")
        name = None if correction is None else str(correction[0])
        name = (name and every and name_of(read_period(name, every), every)) or name
        if name is not None and name not in held.versions:
            raise InvalidInputError(f'There is no partition "{name}" to correct.\nAppend it.')
        files = tuple(shelf.files())
        table = shelf.read(files[-1:] if every else files)
        contents = contents_of(table, not every)
        datasets.require_schema(held.newest, contents, account.dataset)
        if every:
            periods = Periods(column, every, ())
            arrival, fields, bare = closing(shelf, periods, held, through=through, corrected=name)
            contents = replace(contents, bare_digests=tuple(bare))
        elif through is not None:
            raise InvalidInputError("through is for periods, and these are listed.\nLeave it out.")
        else:
            arrival, fields = _gained(table, column, list(held.versions), held, name)
        if not fields["changed"]:
            return arrival
        reason = {"reason": read_label(correction[1], "reason")} if correction else {}
        with account.book(write=True) as book:
            if book.state.snapshots == state.snapshots:
                datasets.add_snapshot(book, contents, None, fields | reason)
                return arrival


def listed_sums(table: Source, column: str, names: Collection[str]) -> dict[str, Sums]:
    def key(values: pl.Expr) -> pl.Expr:
        text = values.cast(pl.String)
        return pl.when(text.is_in(list(names))).then(text).otherwise(pl.lit(""))

    return sums_by(table, column, key)


def _gained(
    table: Source, column: str, names: Sequence[str], held: Registered, corrected: str | None
) -> tuple[Arrival, dict[str, Any]]:
    """A listed partition is gained if it had no rows."""
    sums = listed_sums(table, column, names)
    digests = {name: each.digests[0] for name, each in sums.items()}
    before = held.digests if held.digests is not None else _inferred(sums, held.newest["digest"])
    changed = sorted(name for name in {*digests, *before} if digests.get(name) != before.get(name))
    added = [] if corrected else [name for name in changed if name and name not in before]
    _require([name for name in changed if name not in added], corrected)
    return Arrival(added), {"changed": changed, "digests": dict.fromkeys(before) | digests}


def _inferred(sums: Mapping[str, Sums], whole: str) -> dict[str, str]:
    """A snapshot with only one digest must be the table without its last few partitions."""
    names = sorted(sums, key=lambda name: (len(name), name))
    for order in names, sorted(sums):
        for count in range(len(order), 0, -1):
            digest = reduce(add, (sums[name] for name in order[:count])).digests[0]
            if checksum(to_text({"": digest})) == whole:
                return {name: sums[name].digests[0] for name in order[:count]}
    raise LedgerError(
        "This is not the newest snapshot with later partitions added.\n"
        "Put back the rows that changed, or register the data as a snapshot."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """Those of some closed periods. They are read, and checked, only when a release needs them."""

    shelf: Shelf
    periods: Periods
    held: Registered
    blank: Source
    """A table with the dataset's columns."""

    @cached_property
    def _opened(self) -> tuple[Source, object]:
        names, known, now = {*self.periods.names}, self.held.files, self.shelf.files()
        usual = tuple(n for n in now if n in known and names.intersection(known[n][1]))
        key, column = period_key(self.periods.every), self.periods.column
        expected = {name: x for name, x in (self.held.digests or {}).items() if name in names}
        # The files may have been renamed or merged since.
        for files in dict.fromkeys([usual, tuple(now)]):
            table = self.shelf.read(files) if files else self.blank
            stamp = table.stamp()
            kept = table.where(column, partial(_is_among, key, names if files else set()))
            found = {name: x.digests[0] for name, x in sums_by(kept, column, key).items()}
            if found == expected and dict(table.schema) == dict(self.blank.schema):
                return kept, stamp
        _require(sorted(x for x in names if found.get(x) != expected.get(x)) or sorted(names), None)
        raise AssertionError

    @property
    def source(self) -> Source:
        return self._opened[0]

    def check(self) -> None:
        if self.source.stamp() != self._opened[1]:
            raise LedgerError(
                f"A file of {self.periods} has changed since it was read.\nOpen the data again."
            )
