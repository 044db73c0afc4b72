"""What a contingency table asks for, checked against public facts alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reticent.core.contingency import Clique, contribution_of
from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.plan.codec import Tags
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.tables import Table
from reticent.core.stability.rules import describe
from reticent.models.algorithms import AIM, MST, Algorithm, Count, Fixed
from reticent.models.axes import Axis, axes_of
from reticent.models.network import CELLS_IN_A_MEGABYTE, cells, model_cells, tables_of

MOST_COLUMNS = 200
MOST_IN_A_MARGINAL = 12
MOST_CHOSEN_KEYS = 1000

# Fixed merges no bins, so it starts with fewer.
_BINS, _FIXED_BINS = 128, 20


# These tags and names are part of a stored plan.
TAGS: Tags = {
    Axis: "Axis name dtype keys cuts span",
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
    bins = _FIXED_BINS if isinstance(algorithm, Fixed) else _BINS
    plan = Design(table, axes_of(schema, bins=bins, **declared), algorithm)
    contribution_of(table, catalog)
    if not plan.fits(plan.sizes({})):
        raise _too_large(plan)
    return plan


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
