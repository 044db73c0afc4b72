"""The analysis of a whole query."""

from collections import Counter
from dataclasses import dataclass, replace

from reticent.analysis.facts import Catalog
from reticent.analysis.influence import Influence
from reticent.analysis.keys import Keys, keys_of
from reticent.analysis.lineage import Grouping
from reticent.analysis.tables import describe
from reticent.base.errors import InvalidInputError, quoted
from reticent.base.statistics import Stat, Statistic
from reticent.base.types import Kind
from reticent.base.unit import Reach
from reticent.plan.expressions import Column
from reticent.plan.tables import Aggregate, Field, TruncateGroups

_MOST_ROWS = 10**15
# Where keys alone are chosen, a higher limit on a person's keys raises the threshold only slowly.
_MOST_KEYS = 100


@dataclass(frozen=True)
class Shape:
    """All that calibration needs to know of a query."""

    query: Aggregate
    """With every public key spelled out, and the identifier among the inputs."""
    keys: Keys
    by: Grouping
    influence: Influence
    people: tuple[int, ...]
    """The inputs that hold the identifier."""

    @property
    def person(self) -> int | None:
        return self.people[0] if self.people else None

    def reach(self, key_count: int | None) -> Reach:
        return self._bounded(self.influence.reach(self.by, key_count), key_count)

    def reach_of_people(self, key_count: int | None) -> Reach:
        return self._bounded(self.influence.reach_of_people(self.by, key_count), key_count)

    def _bounded(self, reach: Reach | None, key_count: int | None) -> Reach:
        if reach is None:
            raise self._unbounded(key_count)
        if reach.rows > _MOST_ROWS:
            raise InvalidInputError(
                f"One person could have more than {_MOST_ROWS:,} rows, so any answer would be "
                "all noise.\nDeclare a smaller privacy unit, or truncate further."
            )
        return reach

    def _unbounded(self, key_count: int | None) -> InvalidInputError:
        by = [field.name for field in self.query.by]
        clip = "" if self.query.clip else ", or .clip_per_person() to scale people down instead"
        if self.influence.reach_of_people(self.by, key_count) is None:
            return InvalidInputError(
                f"Nothing limits how many groups of {quoted(by)} one person is in.\n"
                f"Call .truncate_num_groups(k, by={by}) and .truncate_per_group(k, by={by}){clip}.",
                "Call .enforce(MaxRowsPerID(k)), or enforce both MaxGroupsPerID and "
                "MaxRowsPerGroupPerID on the grouping column.",
            )
        return InvalidInputError(
            "Nothing limits how many rows one person has.\n"
            f"Call .truncate_per_group(k{f', by={by}' * bool(by)}){clip}.",
            "Call .enforce(MaxRowsPerID(k)) before the aggregate.",
        )


def analyse(query: Aggregate, catalog: Catalog) -> Shape:
    facts = describe(query.table, catalog)
    if facts.influence is None:
        raise InvalidInputError("This table is public, so it needs no noise.\nRead it directly.")
    if query.clip:
        facts.by_person("clip_per_person")
    _check_names(query)
    for statistic in query.statistics:
        if statistic.input is not None:
            _check_input(statistic, query.inputs[statistic.input], query.clip is not None)
    by = facts.keys(query.by)
    keys = keys_of(query, by, catalog)
    keys_alone = not query.statistics and keys.table is None and facts.identifiers
    if keys_alone and facts.influence.reach_of_people(frozenset(by.values()), None) is None:
        limited = TruncateGroups(query.table, facts.identifiers[0], query.by, _MOST_KEYS)
        return analyse(replace(query, table=limited), catalog)
    identifiers = [Field("", Column(name), facts.schema[name]) for name in facts.identifiers]
    inputs = tuple(dict.fromkeys([*query.inputs, *identifiers[:1]]))
    people = tuple(i for i, field in enumerate(inputs) if field in identifiers)
    spelled = replace(query, inputs=inputs, keys=keys.table)
    return Shape(spelled, keys, frozenset(by.values()), facts.influence, people)


def _check_names(query: Aggregate) -> None:
    names = Counter([*(f.name for f in query.by), *(s.name for s in query.statistics)])
    if not names:
        raise InvalidInputError("The query would release nothing.\nName a column to group by.")
    if repeated := [name for name, times in names.items() if times > 1]:
        raise InvalidInputError(
            f"The result would have more than one column named {quoted(repeated)}.\n"
            "Give each its own name."
        )


def _check_input(statistic: Statistic, field: Field, clipped: bool) -> None:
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
    limited = statistic.bounds or statistic.candidates or statistic.auto_bounds
    if statistic.kind.needs_bounds and not (limited or (clipped and statistic.kind is Stat.SUM)):
        raise InvalidInputError(
            f"{what} needs bounds, which limit what one row can add.\n"
            "Pass the least and greatest plausible values, such as bounds=(0, 100), from what "
            'you know of the subject and never from the rows. Or pass bounds="auto".'
        )
