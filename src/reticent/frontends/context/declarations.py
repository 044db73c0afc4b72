"""Declaring who is protected, and what is already public."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import polars as pl

from reticent.core.accounting.loss import Allocation
from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.exact import Number, listed, positive_int, rational
from reticent.core.plan.codec import to_json
from reticent.core.plan.declaration import GroupLimit, PrivacyUnit
from reticent.core.plan.expressions import Column, columns_of
from reticent.core.plan.types import Schema
from reticent.core.plan.typing import resolve
from reticent.framework.jobs import DistanceUnit
from reticent.frontends.context.arguments import flatten
from reticent.frontends.frame import require_fitting
from reticent.frontends.polars_adapter import translate


@dataclass(frozen=True)
class Margin:
    """A declaration that something about the groups of a table is already public.

    `by` names the grouping columns. With `invariant="keys"`, which groups occur is public, so
    grouping by them needs no delta. With `"lengths"`, the number of rows in each is public too.
    Neither is then protected. `max_length` and `max_groups` are accepted for programs that were
    written for OpenDP, and are not used. Pass a list of margins to `Context.compositor`.
    """

    by: Sequence[str | pl.Expr] = ()
    max_length: int | None = None
    max_groups: int | None = None
    invariant: Literal["keys", "lengths"] | None = None

    def __post_init__(self) -> None:
        if self.invariant not in (None, "keys", "lengths"):
            raise InvalidInputError(
                f'invariant must be "keys", "lengths" or None, not {self.invariant!r}.'
            )


@dataclass(frozen=True)
class Bound:
    """A fact about how every person's rows spread over groups, for `dp.unit_of`.

    Grouped by the columns or expressions `by`, a person has at most `per_group` rows in any one
    group, and is in at most `num_groups` groups. With no `by`, `per_group` is their rows in all.
    With an identifier, `per_group` counts the person's identifiers instead of their rows.

    A bound is not checked, and a person who exceeds it is less protected than is stated.
    """

    by: Sequence[str | pl.Expr] = ()
    per_group: int | None = None
    num_groups: int | None = None


def unit_of(
    *,
    contributions: int | Sequence[Bound] | None = None,
    changes: int | None = None,
    identifier: str | pl.Expr | None = None,
    id_space: str | None = None,
    absolute: Number | None = None,
    l1: Number | None = None,
    l2: Number | None = None,
    local: bool | None = None,
    per: str | None = None,
) -> PrivacyUnit | DistanceUnit:
    """Say how much of the data one person can account for, which is what the guarantee hides.

    For a table, give `contributions`, the most rows that a person adds or removes, or `changes`,
    the most rows that they replace. `contributions` may also be a list of `dp.polars.Bound`.

    With an `identifier` column, a person is all the rows of up to `contributions` of its values, by
    default one. Tables with the same `id_space` identify people alike. It is by default the name of
    the column.

    `per` is "day", "week" or "month". It protects only a person's rows in one such period, which is
    weaker than protecting the person.

    For a number or a vector, give the most that a person moves it as `absolute`, `l1` or `l2`, or
    pass `local=True` where the whole value is one person's.

    Pass the result to `Context.compositor`.
    """
    if per is not None:
        unit = unit_of(
            contributions=contributions, changes=changes, identifier=identifier, id_space=id_space
        )
        if not isinstance(per, str) or not per or (absolute, l1, l2, local) != (None,) * 4:
            raise InvalidInputError(
                'per is for the rows of a table.\nPass per="day", "week" or "month".'
            )
        assert isinstance(unit, PrivacyUnit)
        return replace(unit, per=per)
    distances = {"absolute": absolute, "l1": l1, "l2": l2, "local": 1 if local else None}
    if moved := {
        metric: distance for metric, distance in distances.items() if distance is not None
    }:
        (metric, distance), *others = moved.items()
        if others or any(x is not None for x in (contributions, changes, identifier)):
            raise InvalidInputError(f"A privacy unit is of one kind.\nPass {metric}= alone.")
        if (exact := rational(distance, metric)) <= 0:
            raise InvalidInputError(f"{metric} must be above 0, not {distance}.")
        return DistanceUnit(metric, exact)
    if identifier is not None:
        if changes is not None:
            raise InvalidInputError(
                "An identifier's rows are added or removed, not replaced.\n"
                "Pass contributions=2 to cover replacing one person by another."
            )
        unit = _added_or_removed(1 if contributions is None else contributions)
        name = column_name(identifier)
        return replace(unit, identifier=name, id_space=name if id_space is None else str(id_space))
    if (contributions is None) == (changes is None):
        raise InvalidInputError(
            "A privacy unit needs exactly one of contributions and changes.\n"
            "Where each person has one row, pass contributions=1."
        )
    if changes is not None:
        return PrivacyUnit(positive_int(changes, "changes"), replaced=True)
    return _added_or_removed(contributions)


def with_margins(unit: PrivacyUnit, margins: Iterable[Margin] | None) -> PrivacyUnit:
    listed = list(margins) if isinstance(margins, Iterable) else [margins] if margins else []
    if not all(isinstance(margin, Margin) for margin in listed):
        raise InvalidInputError("margins must be a list of dp.polars.Margin(...).")
    lengths = sorted({column_names(m.by) for m in listed if m.invariant == "lengths"})
    keys = sorted({column_names(m.by) for m in listed if m.invariant})
    return unit.with_public(tuple(lengths), tuple(keys))


def column_names(columns: str | pl.Expr | Iterable[str | pl.Expr] | None) -> tuple[str, ...]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return tuple(sorted({column_name(column) for column in columns}))
    return () if columns is None else (column_name(columns),)


def column_name(column: object) -> str:
    if isinstance(column, pl.Expr) and column.meta.is_column():
        return column.meta.output_name()
    if not isinstance(column, str):
        raise InvalidInputError(
            f"An identifier or a margin takes column names, not {column}.\n"
            "Add the computed column to the table first, and name it here."
        )
    return column


def _added_or_removed(contributions: object) -> PrivacyUnit:
    if not isinstance(contributions, list | tuple):
        return PrivacyUnit(positive_int(contributions, "contributions"))
    if not all(isinstance(bound, Bound) for bound in contributions):
        raise InvalidInputError("contributions must be a number or a list of dp.polars.Bound(...).")
    return PrivacyUnit.within([_limit(bound) for bound in contributions])


def _limit(bound: Bound) -> GroupLimit:
    rows = None if bound.per_group is None else positive_int(bound.per_group, "per_group")
    groups = None if bound.num_groups is None else positive_int(bound.num_groups, "num_groups")
    given = [] if bound.by is None else flatten([bound.by], {})
    if any(isinstance(key, pl.Expr) and key.meta.has_multiple_outputs() for key in given):
        raise InvalidInputError("Each key of a Bound is one column.\nList them one by one.")
    keys = {expr for key in given for _, expr in translate(key, {})}
    read = tuple(sorted({name for key in keys for name in columns_of(key)}))
    if all(isinstance(key, Column) for key in keys):
        return GroupLimit(read, rows, groups)
    if not read:
        raise InvalidInputError("The keys of this Bound read no column.\nLeave out by=.")
    return GroupLimit(read, rows, groups, tuple(sorted(keys, key=lambda x: to_json(x) or "")))


def require_computable(unit: PrivacyUnit, schema: Schema) -> None:
    """Refuse a Bound whose keys do not fit the table, before a ledger keeps it."""
    for key in (key for limit in unit.limits for key in limit.computed):
        resolve(key, schema)


def allocation_of(
    evenly_over: int | None, weights: Iterable[Number] | None, ratio: Number | None
) -> Allocation | None:
    if sum(policy is not None for policy in (evenly_over, weights, ratio)) > 1:
        raise InvalidInputError(
            "A budget is split in one way.\nPass only one of split_evenly_over, "
            "split_by_weights and split_geometrically."
        )
    if evenly_over is not None:
        return Allocation((Fraction(1, positive_int(evenly_over, "split_evenly_over")),))
    if ratio is not None:
        shrink = rational(ratio, "split_geometrically")
        if not 0 < shrink < 1:
            raise InvalidInputError(
                f"split_geometrically must be between 0 and 1, not {ratio}.\n"
                "With 0.9, the first release takes a tenth, and each later one 0.9 of the last."
            )
        return Allocation((1 - shrink,), shrink)
    if weights is None:
        return None
    exact = [rational(weight, "Each weight") for weight in listed(weights)]
    if not exact or min(exact) <= 0:
        raise InvalidInputError(
            f"split_by_weights must list numbers above 0, such as [1, 1, 2], not {weights!r}."
        )
    return Allocation(tuple(weight / sum(exact) for weight in exact))


def keys_of(keys: object, schemas: Sequence[Schema]) -> dict[str, tuple[object, ...]]:
    """Read `keys=`, which is by the names of the tables' own columns."""
    if not isinstance(keys, Mapping | None):
        raise InvalidInputError('keys must be a dict.\nPass, for example, {"sex": [1, 2]}.')
    found = {}
    for name, values in (keys or {}).items():
        dtypes = [schema[name] for schema in schemas if name in schema]
        if not dtypes:
            raise unknown_column(str(name), (column for schema in schemas for column in schema))
        try:
            if isinstance(values, str | bytes | Mapping) or not isinstance(values, Collection):
                raise InvalidInputError("They must be a list.\nWrite them like [1, 2].")
            found[name] = tuple(pl.Series(values) if hasattr(values, "dtype") else values)
            for dtype in dtypes:
                require_fitting(found[name], dtype)
        except InvalidInputError as error:
            raise InvalidInputError(f'In the keys of "{name}": {error}') from None
    return found
