"""The analysis of a whole query."""

from collections import Counter
from dataclasses import dataclass

from reticent.analysis.influence import Influence
from reticent.analysis.keys import Keys, keys_of
from reticent.analysis.lineage import Grouping, derive
from reticent.analysis.tables import Catalog, describe
from reticent.base.errors import InvalidInputError, quoted
from reticent.base.statistics import Stat, Statistic
from reticent.base.types import Kind
from reticent.base.unit import Reach
from reticent.plan.tables import Aggregate, Field

_MOST_ROWS = 10**15


@dataclass(frozen=True)
class Shape:
    """All that calibration needs to know of a query."""

    keys: Keys
    by: Grouping
    influence: Influence

    def reach(self, key_count: int | None) -> Reach:
        reach = self.influence.reach(self.by, key_count)
        if reach is None:
            raise InvalidInputError("Nothing bounds the rows of one person.")
        if reach.rows > _MOST_ROWS:
            raise InvalidInputError(
                f"One person could have more than {_MOST_ROWS:,} rows, so any answer would be "
                "all noise.\nDeclare a smaller privacy unit."
            )
        return reach


def analyse(query: Aggregate, catalog: Catalog) -> Shape:
    facts = describe(query.table, catalog)
    if facts.influence is None:
        raise InvalidInputError("This table is public, so it needs no noise.\nRead it directly.")
    _check_names(query)
    for field in query.by:
        if not field.dtype.is_scalar:
            raise InvalidInputError(
                f'Cannot group by "{field.name}", which is of type {field.dtype}.\n'
                "Group by a number, text, boolean, date or time."
            )
    for statistic in query.statistics:
        if statistic.input is not None:
            _check_input(statistic, query.inputs[statistic.input])
    by = {field.name: derive(field.expr, field.dtype, facts.columns) for field in query.by}
    return Shape(keys_of(query, by, catalog), frozenset(by.values()), facts.influence)


def _check_names(query: Aggregate) -> None:
    if not query.statistics:
        raise InvalidInputError("The query asks for no statistic.\nAdd one, such as dp.len().")
    names = Counter([*(f.name for f in query.by), *(s.name for s in query.statistics)])
    if repeated := [name for name, times in names.items() if times > 1]:
        raise InvalidInputError(
            f"The result would have more than one column named {quoted(repeated)}.\n"
            "Give each its own name."
        )


def _check_input(statistic: Statistic, field: Field) -> None:
    what = f'The {statistic.kind} "{statistic.name}"'
    if statistic.kind.needs_numbers and not field.dtype.is_numeric:
        raise InvalidInputError(
            f"{what} needs numbers, but its values are of type {field.dtype}.\n"
            "Cast them to a number first; values that do not convert are skipped."
        )
    if field.dtype.kind is Kind.OTHER or (
        statistic.kind is Stat.N_UNIQUE and not field.dtype.is_scalar
    ):
        raise InvalidInputError(
            f"{what} cannot read values of type {field.dtype}.\n"
            "Use a number, text, boolean, date or time."
        )
    if statistic.kind.needs_numbers and not (statistic.bounds or statistic.candidates):
        raise InvalidInputError(
            f"{what} needs bounds, which limit what one row can add.\n"
            "Pass the least and greatest plausible values, such as bounds=(0, 100). "
            "Take them from what you know of the subject, never from the rows."
        )
