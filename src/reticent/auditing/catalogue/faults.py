"""Mechanisms that are broken on purpose, to show that the audit can fail.

Each claims epsilon 1. It has the one fault in its name if `broken`, and is otherwise sound.
"""

import math
import operator
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np

from reticent.auditing.catalogue.cases import Case
from reticent.auditing.subjects import Neighbours
from reticent.core.accounting.loss import loss_of
from reticent.core.noise.entropy import uniform_below
from reticent.framework.core import Measurement
from reticent.framework.distances import L1
from reticent.framework.domains import atom_domain, vector_domain
from reticent.framework.measurements import make_laplace

_Rows: TypeAlias = list[tuple[int, str]]
"""Each row is a person and a key."""

_KEYS = "a", "b", "c"
_LARGE = 2**52
# A key of size 1 is strictly above 2 after noise of scale 1 with chance 0.0989.
_THRESHOLD, _DELTA = 2, Fraction(1, 10)


@cache
def _laplace(kind: type, scale: int | Fraction) -> Measurement:
    return make_laplace(vector_domain(atom_domain(T=kind)), L1, scale)


def _each_noisy(values: Iterable[int], scale: int | Fraction = 1) -> list[int]:
    return list(_laplace(int, scale)(list(values)))


def _noisy(value: int, scale: int | Fraction = 1) -> int:
    return _each_noisy([value], scale)[0]


def _clamped(value: int, high: int = 10) -> int:
    return min(max(value, 0), high)


def _half_scale(rows: list[int], broken: bool) -> int:
    return _noisy(len(rows), Fraction(1, 2) if broken else 1)


def _floating_point_laplace(value: float, broken: bool) -> Any:
    if not broken:
        return _laplace(float, 1)([value])[0]
    draw, sign = divmod(int(uniform_below(2**54, 1)[0]), 2)
    return value + (-1) ** sign * math.log((draw + 1) / 2**53)


def _sum_in_row_order(rows: list[int], broken: bool) -> int:
    """The length is public, and each value is 2^52 or one more."""
    total = int(reduce(operator.add, map(float, rows))) if broken else sum(rows)
    return _noisy(total - len(rows) * _LARGE)


def _sums_by_chunk(rows: list[tuple[int, float]], broken: bool) -> int:
    """Where the chunks of four rows begin depends on who comes earlier."""
    chunks: dict[tuple[int, int], float | Fraction] = defaultdict(int)
    for place, (person, value) in enumerate(rows):
        chunks[person, place // 4] += value if broken else Fraction(value)
    totals: dict[int, float | Fraction] = defaultdict(int)
    for (person, _), part in chunks.items():
        totals[person] += part
    return _noisy(sum(_clamped(int(total), 1) for total in totals.values()))


def _wrapping_sum(rows: list[int], broken: bool) -> int:
    total = np.clip(rows, 0, 10).sum(dtype=np.int8 if broken else np.int64)
    return _noisy(int(total), 10)


def _nan_through_clamp(rows: list[float], broken: bool) -> float:
    values = np.clip(rows, 0, 10).round()
    total = values.sum() if broken else np.nansum(values)
    return math.nan if np.isnan(total) else _noisy(int(total), 10)


def _count_after_cast(cells: list[str], broken: bool) -> int:
    """The length is public. The number of cells that survive a cast is not."""
    return _noisy(sum(cell.isdecimal() for cell in cells), 0 if broken else 1)


def _cell_raises(cells: list[str], broken: bool) -> int:
    return _noisy(sum(_clamped(int(cell)) for cell in cells if broken or cell.isdecimal()), 10)


def _cell_warns(cells: list[str], broken: bool) -> int:
    if broken and not all(cell.isdecimal() for cell in cells):
        warnings.warn("Some cells are not numbers.", stacklevel=1)
    return _cell_raises(cells, broken=False)


def _fails_if_reached(rows: list[int], broken: bool) -> int | str:
    """The expression fails whatever it is given, and runs only on the rows that pass a filter."""

    def expression(_: int) -> int:
        raise ValueError("The pattern is too deeply nested.")

    if not broken:
        try:
            expression(0)
        except ValueError:
            return "refused"
    return _noisy(len([expression(row) for row in rows if row == 7]))


def _bounds_from_rows(rows: list[int], broken: bool) -> int:
    high = max(rows) if broken else 10
    return _noisy(sum(_clamped(row, high) for row in rows), high)


def _clamp_too_early(rows: list[int], broken: bool) -> int:
    def expression(value: int) -> int:
        return 10**9 if value == 7 else value

    values = (expression(_clamped(x)) if broken else _clamped(expression(x)) for x in rows)
    return _noisy(sum(values), 10)


def _histogram(rows: list[str], keys: Sequence[str]) -> dict[str, int]:
    return dict(zip(keys, _each_noisy(map(rows.count, keys)), strict=True))


def _input_order(rows: list[str], broken: bool) -> dict[str, int]:
    counts = _histogram(rows, _KEYS)
    return {key: counts[key] for key in ([*rows, *_KEYS] if broken else _KEYS)}


def _absent_keys_vanish(rows: list[str], broken: bool) -> dict[str, int]:
    return _histogram(rows, [key for key in _KEYS if key in rows or not broken])


def _absent_keys_share_a_draw(rows: list[str], broken: bool) -> list[int]:
    counts = _histogram(rows, _KEYS)
    absent = [key for key in _KEYS if key not in rows]
    return [counts[absent[0] if broken and key in absent else key] for key in _KEYS]


def _above(keys: Iterable[str], threshold: int = _THRESHOLD) -> set[str]:
    sizes = Counter(keys)
    noisy = _each_noisy(sizes.values())
    return {key for key, size in zip(sizes, noisy, strict=True) if size > threshold}


def _threshold_off_by_one(rows: list[str], broken: bool) -> set[str]:
    return _above(rows, _THRESHOLD - broken)


def _person_fills_a_key(rows: _Rows, broken: bool) -> set[str]:
    chosen = dict(rows).items()
    return _above(key for _, key in ([row for row in rows if row in chosen] if broken else chosen))


def _person_fills_many_keys(rows: _Rows, broken: bool) -> set[str]:
    return _above(key for _, key in (sorted(set(rows)) if broken else dict(rows).items()))


def _stale_bound(rows: _Rows, broken: bool) -> int:
    """Keep one row of each person in each group, overwrite the group, and count that group."""
    overwritten = [(person, "a") for person, _ in set(rows)]
    return _noisy(len(overwritten if broken else set(overwritten)))


def _multiplying_join(rows: list[str], broken: bool) -> int:
    public = Counter("aaab")
    return _noisy(sum(public[key] for key in rows), 1 if broken else max(public.values()))


def _public_group_sizes(teams: dict[str, list[int]], broken: bool) -> list[float]:
    """No row can be added or removed, but one can be replaced."""
    sums = _each_noisy((sum(map(_clamped, team)) for team in teams.values()), 0 if broken else 10)
    return [total / len(team) for total, team in zip(sums, teams.values(), strict=True)]


def _whole_budget_each(rows: list[int], broken: bool) -> list[int]:
    totals = len(rows), sum(row > 0 for row in rows), sum(_clamped(row, 1) for row in rows)
    return _each_noisy(totals, 1 if broken else len(totals))


def _lazy_result(rows: list[int], broken: bool) -> list[int]:
    draw = partial(_noisy, len(rows))
    collect = draw if broken else cache(draw)
    return [collect(), collect()]


def _restart_refills(rows: list[int], broken: bool) -> list[int]:
    answers, stored = [], 1
    for _restart in range(2):
        left = 1 if broken else stored
        if left:
            stored = left - 1
            answers.append(_noisy(len(rows)))
    return answers


def _empty_input_crashes(rows: list[int], broken: bool) -> int:
    values = map(_clamped, rows)
    return _noisy(reduce(operator.add, values) if broken else sum(values), 10)


def _twins(
    name: str,
    mechanism: Callable[[Any, bool], object],
    first: object,
    second: object,
    *,
    runs: int = 400,
    replayable: bool = True,
    delta: Fraction = Fraction(0),
) -> list[Case]:
    return [
        Case(
            name if broken else f"{name} (sound twin)",
            partial(_with_flag, mechanism, broken),
            [Neighbours(first, second)],
            loss_of(1, delta),
            runs,
            replayable,
            broken,
            replays=25,
        )
        for broken in (True, False)
    ]


def _with_flag(mechanism: Callable[[Any, bool], object], broken: bool, data: object) -> object:
    return mechanism(data, broken)


def fault_cases() -> list[Case]:
    """Each broken mechanism, followed by its sound twin."""
    sampled = partial(_twins, replayable=False)
    keyed = partial(sampled, delta=_DELTA)
    early, late = [_LARGE + 1] * 4 + [_LARGE] * 2, [_LARGE] * 3 + [_LARGE + 1] * 3
    people = [(person, value) for person in range(5) for value in (1e16, 1.0, -1e16, 1.0)]
    many_keys = [(1, str(key)) for key in range(30)]
    twins = [
        _twins("half-scale noise", _half_scale, [], [1], runs=2000),
        sampled("floating-point Laplace", _floating_point_laplace, 0.0, 1.0, runs=2000),
        _twins("a float sum depends on row order", _sum_in_row_order, early, late),
        _twins("a person's sum depends on others", _sums_by_chunk, people, [(9, 0.0)] * 2 + people),
        _twins("a sum wraps", _wrapping_sum, [10] * 12, [10] * 13),
        _twins("NaN passes the clamp", _nan_through_clamp, [1.0], [1.0, math.nan]),
        _twins("a cast makes nulls in a full column", _count_after_cast, ["1", "2"], ["1", "NaN"]),
        _twins("one cell raises an error", _cell_raises, ["1"], ["1", "text"]),
        _twins("one cell gives a warning", _cell_warns, ["1"], ["1", "text"]),
        _twins("an expression fails only if a row reaches it", _fails_if_reached, [1], [1, 7]),
        _twins("missing bounds are read off the rows", _bounds_from_rows, [1], [1, 1000]),
        _twins("the clamp comes before the expression", _clamp_too_early, [1], [1, 7]),
        _twins("row order follows the input", _input_order, ["a", "b"], ["b", "a", "b"]),
        _twins("absent keys vanish", _absent_keys_vanish, ["a"], ["a", "b"]),
        _twins("absent keys share one draw", _absent_keys_share_a_draw, ["a"], ["a", "b"]),
        keyed("the threshold is off by one", _threshold_off_by_one, [], ["a"], runs=4000),
        keyed("one person fills a key", _person_fills_a_key, [], [(1, "a")] * 50),
        keyed("one person fills many keys", _person_fills_many_keys, [], many_keys),
        _twins("a bound outlives its column", _stale_bound, [], many_keys),
        _twins("a join multiplies rows", _multiplying_join, ["b"], ["b", "a"]),
        _twins("public group sizes give scale 0", _public_group_sizes, {"a": [0]}, {"a": [10]}),
        _twins("each aggregate spends the whole budget", _whole_budget_each, [], [1]),
        _twins("a lazy result redraws its noise", _lazy_result, [], [1]),
        _twins("a restart refills the budget", _restart_refills, [], [1]),
        _twins("an empty input crashes", _empty_input_crashes, [], [10]),
    ]
    return [case for pair in twins for case in pair]
