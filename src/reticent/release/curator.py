"""The tables, declarations and ledger behind a front end."""

from collections.abc import Mapping
from dataclasses import dataclass
from threading import RLock

from reticent.accounting.allocation import Allocation
from reticent.accounting.loss import PrivacyLoss
from reticent.analysis.facts import Catalog, Declaration
from reticent.base.errors import InvalidInputError, unknown_column
from reticent.base.unit import PrivacyUnit
from reticent.engines.engine import Engine
from reticent.engines.polars.engine import PolarsEngine
from reticent.ledger.ledger import Ledger
from reticent.ledger.memory import MemoryLedger
from reticent.noise.entropy import uniform_below_each
from reticent.sources.source import Source


@dataclass(frozen=True)
class Curator:
    ledger: Ledger
    catalog: Catalog
    engine: Engine
    allocation: Allocation | None
    turn: RLock
    """Held from choosing a release's share of the budget until it is charged."""

    @property
    def protects(self) -> str:
        """The neighbour relation, in words."""
        units = {name: str(declaration.unit) for name, declaration in self.catalog.items()}
        if len(units) == 1:
            return "".join(units.values())
        return "In all tables at once. " + " ".join(f'"{n}": {unit}' for n, unit in units.items())

    def budget_for(self, asked: PrivacyLoss | None) -> PrivacyLoss:
        """The budget that a query names, or else the share whose turn it is."""
        balance = self.ledger.balance()
        if asked is not None:
            return asked
        if self.allocation is not None:
            return self.allocation.share(balance.total, balance.charges)
        if balance.total.unlimited:
            return balance.total
        raise InvalidInputError(
            "This query has no budget.\n"
            f"Start it with context.query({balance.total.measure}=...), "
            "or give the context split_evenly_over or split_by_weights."
        )


def open_curator(
    tables: Mapping[str, tuple[Source, PrivacyUnit]],
    total: PrivacyLoss,
    allocation: Allocation | None = None,
) -> Curator:
    sources = {name: _as_declared(source, unit) for name, (source, unit) in tables.items()}
    return Curator(
        MemoryLedger(total),
        {name: Declaration(sources[name].schema, unit) for name, (_, unit) in tables.items()},
        PolarsEngine(sources, uniform_below_each),
        allocation,
        RLock(),
    )


def _as_declared(source: Source, unit: PrivacyUnit) -> Source:
    if missing := unit.columns - source.schema.keys():
        raise unknown_column(min(missing), source.schema)
    for name in (name for limit in unit.limits if limit.rows for name in limit.by):
        if source.merges(name):
            raise InvalidInputError(
                f'Reading "{name}" as {source.schema[name]} may merge its groups, so a limit on '
                "rows in each would not hold.\nCast the column before passing the table, and "
                "declare the limit that is then true."
            )
    if unit.identifier is None:
        return source
    source = source.identified_by(unit.identifier)
    dtype = source.schema[unit.identifier]
    if not dtype.is_scalar or source.merges(unit.identifier):
        raise InvalidInputError(
            f'"{unit.identifier}" cannot tell people apart when it is read as {dtype}.\n'
            "Use a column of integers or text as the identifier, in the type that it is stored in."
        )
    return source
