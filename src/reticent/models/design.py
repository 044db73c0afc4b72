"""What a contingency table asks for, and the algorithms that choose its marginals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

from reticent.core.contingency import Clique, contribution_of
from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.exact import listed, positive_int, rational
from reticent.core.plan.codec import Tags
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.tables import Table
from reticent.core.stability.rules import describe
from reticent.models.axes import GRID_BINS, Axis, axes_of
from reticent.models.network import CELLS_IN_A_MEGABYTE, cells, model_cells, tables_of

_MOST_ROUNDS = 10_000


@dataclass(frozen=True)
class Count:
    """A marginal: the counts of rows by some columns.

    Args:
        by: The names of the columns, or one name.
        weight: How much the marginal matters beside the others, from 1e-6 to 1e6. In `Fixed` it
            sets the marginal's share of the budget, and in `AIM` how likely it is to be chosen.
    """

    by: Sequence[str]
    weight: float = 1.0

    def __post_init__(self) -> None:
        by = (self.by,) if isinstance(self.by, str) else tuple(listed(self.by))
        if not by or not all(isinstance(name, str) for name in by) or len(set(by)) < len(by):
            raise InvalidInputError(
                f"A Count needs one or more different column names, not {self.by!r}.\n"
                'Write it like dp.mbi.Count(("age", "sex")).'
            )
        object.__setattr__(self, "by", by)
        _settle(self, "weight", 1e-6, 1e6)


@dataclass(frozen=True, kw_only=True)
class _Algorithm:
    oneway: Literal["all", "unkeyed"] = "all"
    oneway_split: float | None = None
    """The part of the budget for single columns and their categories."""
    max_size: float = 80.0
    """The most memory for the model's tables, in megabytes."""

    def __post_init__(self) -> None:
        if self.oneway not in ("all", "unkeyed"):
            raise InvalidInputError(f'oneway must be "all" or "unkeyed", not {self.oneway!r}.')
        if self.oneway_split is not None:
            _settle(self, "oneway_split", 0.001, 0.999)
        _settle(self, "max_size", 1e-4, 1e5)


@dataclass(frozen=True, kw_only=True)
class AIM(_Algorithm):
    """Measures, round by round, the marginal that the model so far gets most wrong.

    This is the default algorithm, and usually the most accurate. It follows McKenna, Mullins,
    Sheldon and Miklau (2022).

    Args:
        queries: The most columns in a marginal, or a list of the marginals that matter. Each is a
            `Count` or a tuple of column names.
        rounds: How many marginals to measure. By default it follows from the noisy number of rows.
        measure_split: The part of the budget for marginals that measures them. The rest chooses
            them.
        oneway_split: The part of the whole budget for keys and single columns. By default it
            follows from the noisy number of rows, and a small table spends more on them.
        oneway: Accepted as in OpenDP. `AIM` always counts every column alone.
        max_size: The most megabytes in the model's tables. No marginal is chosen that would pass
            it.
    """

    queries: Sequence[Count] | int = 3
    measure_split: float = 0.9
    max_size: float = 2.0
    rounds: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(self, "measure_split", 0.001, 0.999)
        read = _counts if listed(self.queries) else lambda given: positive_int(given, "queries")
        object.__setattr__(self, "queries", read(self.queries))
        if self.rounds is not None:
            if (rounds := positive_int(self.rounds, "rounds")) > _MOST_ROUNDS:
                raise InvalidInputError(f"rounds must be at most {_MOST_ROUNDS:,}.")
            object.__setattr__(self, "rounds", rounds)


@dataclass(frozen=True, kw_only=True)
class MST(_Algorithm):
    """Measures the strongest pairs that join the columns in a tree.

    It is quicker than `AIM`, and keeps no relationship of three columns. It follows McKenna, Miklau
    and Sheldon (2021).

    Args:
        num_selections: The most pairs to measure. By default there are enough to join all the
            columns.
        measure_split: The part of the budget for pairs that measures them. The rest chooses them.
        oneway_split: The part of the whole budget for keys and single columns. By default it
            follows from the noisy number of rows, and a small table spends more on them.
        oneway: Accepted as in OpenDP. `MST` always counts every column alone.
        max_size: The most megabytes in the model's tables. No pair is chosen that would pass it.
    """

    measure_split: float = 0.9
    num_selections: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(self, "measure_split", 0.001, 0.999)
        if self.num_selections is not None:
            pairs = positive_int(self.num_selections, "num_selections")
            object.__setattr__(self, "num_selections", pairs)


@dataclass(frozen=True, kw_only=True)
class Fixed(_Algorithm):
    """Measures exactly the listed marginals, and alone each column that is in none.

    No budget goes to choosing marginals, and no categories are merged.

    Args:
        queries: The marginals. Each is a `Count` or a tuple of column names.
        oneway: With "all", the columns that are in a marginal are also counted alone.
        oneway_split: The part of the whole budget for keys and single columns. By default it
            follows from how many of them there are.
        max_size: The most megabytes in the model's tables. Marginals that would pass it are
            refused before any charge.
    """

    queries: Sequence[Count]
    oneway: Literal["all", "unkeyed"] = "unkeyed"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "queries", _counts(self.queries))


Algorithm: TypeAlias = AIM | MST | Fixed


def _counts(queries: object) -> tuple[Count, ...]:
    counts = tuple(each if isinstance(each, Count) else Count(each) for each in listed(queries))
    if not counts:
        raise InvalidInputError(
            f"queries must list one or more marginals, not {queries!r}.\n"
            'Write it like queries=[dp.mbi.Count(("age", "sex"))].'
        )
    return counts


def _settle(owner: object, name: str, least: float, most: float) -> None:
    given = getattr(owner, name)
    if not rational(least, name) <= rational(given, name) <= most + 1e-12:
        raise InvalidInputError(f"{name} must be from {least:g} to {most:g}, not {given}.")
    object.__setattr__(owner, name, float(given))


MOST_COLUMNS = 200
MOST_IN_A_MARGINAL = 12
MOST_CHOSEN_KEYS = 1000

_FIXED_BINS = 20
"""Fixed neither places nor merges bins, so it has fewer."""


# These tags and names are part of a stored plan.
TAGS: Tags = {
    Axis: "Axis name dtype keys cuts span tilts",
    Count: "Count by weight",
    AIM: "AIM oneway oneway_split max_size queries measure_split rounds",
    MST: "MST oneway oneway_split max_size measure_split num_selections",
    Fixed: "Fixed oneway oneway_split max_size queries",
}


@dataclass(frozen=True)
class Design:
    """A table, the categories of its columns, and how to choose their marginals."""

    table: Table
    axes: tuple[Axis, ...]
    algorithm: Algorithm
    unplaced: tuple[int, ...] = ()
    """The columns whose bins the release places. Until then they have a grid over their bounds."""

    @property
    def most_cells(self) -> int:
        return math.floor(self.algorithm.max_size * CELLS_IN_A_MEGABYTE)

    @property
    def workload(self) -> dict[Clique, float]:
        """The marginals that the user listed, and their weights."""
        places = {axis.name: i for i, axis in enumerate(self.axes)}
        weights: dict[Clique, float] = {}
        for count in _listed(self.algorithm):
            clique = tuple(sorted(places[name] for name in count.by))
            weights[clique] = weights.get(clique, 0) + count.weight
        return weights

    @property
    def required(self) -> Sequence[Clique]:
        return list(self.workload) if isinstance(self.algorithm, Fixed) else []

    def most_keys(self, found: Mapping[int, int]) -> int:
        """How many of the keys found for each open column it may keep, for the model to fit.

        One is sure to fit, since `design` refuses the plan otherwise.
        """
        for most in range(min(max(found.values(), default=1), MOST_CHOSEN_KEYS), 1, -1):
            if self.fits(self.sizes({i: min(keys, most) for i, keys in found.items()})):
                return most
        return 1

    def sizes(self, keys: Mapping[int, int]) -> list[int]:
        """An open column counts as having one key, unless it is given another number."""
        return [keys.get(i, 1) + 1 if x.is_open else x.size for i, x in enumerate(self.axes)]

    def fits(self, sizes: Sequence[int]) -> bool:
        return model_cells(sizes, self.required) <= self.most_cells


def design(table: Table, catalog: Catalog, algorithm: object, **declared: object) -> Design:
    """Every column is used but the identifier. `declared` holds the keys, cuts and bounds."""
    if not isinstance(algorithm, Algorithm):
        raise InvalidInputError(
            f"{algorithm!r:.80} is not an algorithm.\n"
            "Pass dp.mbi.AIM(), dp.mbi.MST() or dp.mbi.Fixed(queries=[...])."
        )
    facts = describe(table, catalog)
    schema = {name: dtype for name, dtype in facts.schema.items() if name not in facts.identifiers}
    if not 0 < len(schema) <= MOST_COLUMNS:
        raise InvalidInputError(
            f"A contingency table takes 1 to {MOST_COLUMNS} columns besides the identifier, not "
            f"{len(schema)}.\nChoose them with .select(...)."
        )
    for count in _listed(algorithm):
        _check_count(count, schema)
    fixed = isinstance(algorithm, Fixed)
    axes = axes_of(schema, bins=_FIXED_BINS if fixed else GRID_BINS, **declared)
    cuts = cast(Mapping[str, object], declared["cuts"] or {})
    unplaced = (i for i, x in enumerate(axes) if x.span and cuts.get(x.name) is None)
    plan = Design(table, axes, algorithm, () if fixed else tuple(unplaced))
    contribution_of(table, catalog)
    if not plan.fits(plan.sizes({})):
        raise _too_large(plan)
    return plan


def not_continued() -> InvalidInputError:
    """A table's cost, guarantee and retraction are those of one charge."""
    return InvalidInputError(
        "A contingency table cannot continue from an earlier one, as it would then state the cost "
        "of only its last part.\nLeave out table=, and select the old and the new columns in one "
        'query. To reuse keys that were found, pass keys={"ward": table.keys["ward"]}.'
    )


def _listed(algorithm: Algorithm) -> Sequence[Count]:
    queries = algorithm.queries if isinstance(algorithm, AIM | Fixed) else ()
    return () if isinstance(queries, int) else queries


def _check_count(count: Count, schema: Mapping[str, object]) -> None:
    for name in (name for name in count.by if name not in schema):
        raise unknown_column(name, schema)
    if len(count.by) > MOST_IN_A_MARGINAL:
        raise InvalidInputError(
            f"The marginal of {quoted(count.by)} has more than {MOST_IN_A_MARGINAL} columns.\n"
            "Split it into smaller ones."
        )


def _too_large(plan: Design) -> InvalidInputError:
    sizes = plan.sizes({})
    table = max(tables_of(sizes, plan.required), key=lambda each: cells(sizes, each))
    widest = max(table, key=sizes.__getitem__)
    megabytes = min(model_cells(sizes, plan.required), 10**300) / CELLS_IN_A_MEGABYTE
    beside = [plan.axes[i].name for i in table if i != widest]
    return InvalidInputError(
        f"The model would take {megabytes:,.4g} MB, and max_size is {plan.algorithm.max_size:g}. "
        f'"{plan.axes[widest].name}" has {sizes[widest]:,} categories'
        + f", and shares a table with {quoted(beside)}" * bool(beside)
        + ".\nGive it fewer keys or cuts, measure fewer columns together, or raise max_size."
    )
