"""The public limits under which a dataset is served, from its declaration or by default."""

from fractions import Fraction

from reticent.core.accounting.loss import in_terms_of, loss_of
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.exact import rational
from reticent.core.plan.tables import Public
from reticent.core.plan.types import Kind
from reticent.core.warden import Rules
from reticent.core.work import Ceilings, Text
from reticent.engines.opening import sizes_of
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import DeclaredColumn, Service

_ROWS, _FEWEST_ROWS = 2**20, 10_000
_LONGEST, _MEAN = 1000, 50
_HELD = 0.5
"""The part of a worker's memory that a table may take. A larger one is read anew for each query."""
_LEAST_SHARE, _LEAST = Fraction(1, 10_000), loss_of(epsilon=Fraction(1, 1000))
_OVERHEAD = {"polars": 0.35, "duckdb": 1.0, "spark": 15.0}
_PACE = {"polars": 1, "duckdb": 1, "spark": 2}


def rules_of(dataset: Dataset, curator: Curator) -> Rules:
    """None of them comes from a row."""
    declared, total = dataset.declared, curator.account.balance().total
    service, (table,) = declared.service or Service(), curator.catalog.values()
    rows = _ROWS
    if declared.population and table.unit.identifier is None and not dataset.has_periods:
        rows = max(2 * declared.population * table.unit.contributions, _FEWEST_ROWS)
    rows = service.most_rows or rows
    names = (name for name, dtype in table.schema.items() if dtype.kind is Kind.STRING)
    texts = {name: _text_of(declared.columns[name]) for name in names}
    size = rows * (8 * len(table.schema) + sum(8 + each.mean for each in texts.values()))
    fits = size <= _HELD * service.memory_mb * 2**20
    is_held = fits and declared.engine == "polars" and not dataset.has_periods
    ceilings = Ceilings(
        rows,
        table.schema,
        texts,
        [x.table for x in dataset.hints.public.values() if isinstance(x.table, Public)],
        service.most_values,
        scan=0 if is_held else 300 * len(table.schema),
        backtracks=declared.engine == "spark",
    )
    least = min(total.amount * _LEAST_SHARE, in_terms_of(total, _LEAST).amount)
    if service.least_share is not None:
        least = total.amount * rational(service.least_share, "least_share")
    if total.amount * rational(service.default_share, "default_share") < least:
        raise InvalidInputError(
            f"In {dataset.path}, default_share is below least_share.\nRaise it under [service]."
        )
    timing = service.most_seconds, _OVERHEAD[declared.engine], service.pace * _PACE[declared.engine]
    return Rules(ceilings, least, service.most_faults, *timing)


def _text_of(column: DeclaredColumn) -> Text:
    """Most cells of a column with keys are one of those."""
    if column.longest:
        return Text(column.longest, column.longest)
    mean = max((len(str(key)) + 4 for key in column.keys or ()), default=_MEAN)
    return Text(max(_LONGEST, mean), mean)


def require_within(dataset: Dataset, curator: Curator, ceilings: Ceilings) -> None:
    """This is for the curator alone to hear of."""
    rows, texts = sizes_of(curator, {name: int(x.longest) for name, x in ceilings.texts.items()})
    if rows > ceilings.rows:
        raise InvalidInputError(
            f"The table of {dataset.path} has more than {ceilings.rows:,} rows, which is the "
            "ceiling that its answers are timed by.\nAdd most_rows under [service], with a round "
            "number that anyone may know to be above its size."
        )
    for name, (characters, is_too_long) in texts.items():
        if is_too_long or characters > ceilings.texts[name].mean * ceilings.rows:
            raise InvalidInputError(
                f'The texts of "{name}" in {dataset.path} are longer than the service allows for.\n'
                "Give that column a longest, with a round number of characters that no cell "
                "passes, or leave it out of the declaration."
            )
