"""Ways to choose which marginals are measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from reticent.core.errors import InvalidInputError
from reticent.core.exact import listed, positive_int, rational

_MOST_ROUNDS = 10_000


@dataclass(frozen=True)
class Count:
    """The counts of rows by some columns. `weight` says how much it matters beside the others."""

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

    After McKenna, Mullins, Sheldon and Miklau (2022). `queries` lists the marginals that matter,
    or is the most columns in one.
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

    After McKenna, Miklau and Sheldon (2021).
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
    """Measures exactly the listed marginals, and alone each column that is in none."""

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
