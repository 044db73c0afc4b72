"""A dataset that gains partitions, as a query of some of them sees it.

Answers and measurements are kept under the name of a snapshot. A view takes the name of the last
one in which any of its partitions changed, so what was paid for stays free while others arrive.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.ledger.state import checksum
from reticent.core.plan.declaration import names_of
from reticent.core.plan.periods import read_period
from reticent.core.plan.tables import Table
from reticent.core.stability.partitions import partitions_read
from reticent.core.stability.periods import periods_of, periods_read


def within(curator: Curator, names: Iterable[str]) -> Curator:
    """Its engine holds only the rows of these periods, so a release is charged to them alone."""
    timeline, periods, scope = (
        curator.timeline,
        periods_of(curator.catalog),
        tuple(sorted({*names})),
    )
    if timeline is None or timeline.open is None or periods is None:
        raise InvalidInputError("This budget is not divided by period.\nFilter the query instead.")
    if not scope or not {*scope} <= timeline.versions.keys():
        raise InvalidInputError(
            f"This {periods.every} is not closed. The dataset has "
            f"{replace(periods, names=tuple(sorted(timeline.versions)))}.\n"
            "Name one of those, or append the new rows once they are complete."
        )
    periods, (engine, check) = replace(periods, names=scope), timeline.open(scope)
    first, last = (read_period(scope[end], periods.every) for end in (0, -1))
    which = f" ({checksum(*scope)[:16]})" * (last - first + 1 != len(scope))
    return replace(
        curator,
        catalog={name: replace(each, periods=periods) for name, each in curator.catalog.items()},
        engine=engine,
        snapshot=f"{max(map(timeline.versions.__getitem__, scope))[1]}: {periods}{which}",
        stamps=((check, None),),
        scope=scope,
    )


def narrowed(curator: Curator, tables: Sequence[Table]) -> Curator:
    """The view of all that these plans can read."""
    if (timeline := curator.timeline) is None:
        return curator
    if timeline.open is not None:
        return within(curator, (n for each in tables for n in periods_read(each, curator.catalog)))
    reads = [partitions_of(curator, each) for each in tables]
    if not all(each and {*each} <= timeline.versions.keys() for each in reads):
        return curator
    newest = max(timeline.versions[name] for each in reads for name in each or ())
    scope = tuple(name for name, version in timeline.versions.items() if version <= newest)
    return (
        curator
        if newest[1] == curator.snapshot
        else replace(curator, snapshot=newest[1], scope=scope)
    )


def partitions_of(curator: Curator, table: Table) -> tuple[str, ...] | None:
    declared = curator.partitions
    values = declared and partitions_read(table, declared.column, curator.catalog)
    return names_of(declared, values) if declared and values else None
