"""Which integers to add noise to, so that one measurement answers many statistics.

Four totals describe a column in a group: its rows n, its present values m, their sum s on a
grid of R steps, and q, the sum of their squares over R. A design is a few integer
combinations of these. Each row adds its own vector to them, and the longest such vector
sets the noise, so a good design makes all of them equally long.

No design needs its own proof: `sensitivity` measures whatever it is given.
"""

import math
from collections.abc import Iterable, Set
from fractions import Fraction
from functools import lru_cache
from itertools import combinations, pairwise
from typing import TypeAlias

from reticent.base.statistics import Bounds, Stat
from reticent.base.totals import Grid
from reticent.base.unit import Change, Reach

Form: TypeAlias = tuple[int, int, int, int]
"""Weights on n, m, s and q."""

Design: TypeAlias = tuple[Form, ...]

# Squares of grid values must fit 63 bits.
_MOST_STEPS = 2**31
# A float holds every half up to here.
_MOST_EXACT_STEPS = 2**51

# Counts that are measured together are stretched, so that their noise is all but continuous.
_FINE = 2**20


def grid_for(bounds: Bounds, kinds: Set[Stat], whole: bool) -> Grid:
    """The finest power-of-two grid across the bounds. A lone sum of integers keeps step 1."""
    low, high = map(Fraction, bounds)
    # A sum moves by a value's distance from 0, so its grid must reach that far.
    ends = [low, high, Fraction(0)] if kinds <= {Stat.SUM, Stat.LEN} else [low, high]
    span = max(ends) - min(ends)
    exponent = math.floor(math.log2(_MOST_STEPS / span))
    while span * Fraction(2) ** exponent > _MOST_STEPS - 1:
        exponent -= 1
    unit_step = whole and kinds == {Stat.SUM} and span <= _MOST_EXACT_STEPS
    scale = Fraction(2) ** (0 if unit_step else exponent)
    origin = round(low * scale)
    return Grid(float(scale), origin, max(1, round(high * scale) - origin))


def design_for(kinds: Set[Stat], grid: Grid | None, reach: Reach, gaussian: bool) -> Design:
    """The design with the least error for these statistics of one column."""
    public_length = reach.change is Change.REPLACE_IN_PLACE
    if grid is None:
        if public_length or kinds == {Stat.COUNT}:
            return ((0, 1, 0, 0),)
        if kinds == {Stat.NULL_COUNT}:
            return ((1, -1, 0, 0),)
        return ((0, _FINE, 0, 0), (_FINE, -_FINE, 0, 0))

    origin, r = grid.origin, grid.steps
    if kinds == {Stat.SUM}:
        return ((0, origin, 1, 0),)
    if kinds == {Stat.SUM, Stat.LEN}:
        # A missing value adds 0 to a sum, so measure distances from the ends of a range with 0.
        return ((-min(origin, 0), origin, 1, 0), (max(origin + r, 0), -origin, -1, 0))

    spread = bool(kinds & {Stat.VAR, Stat.STD})
    if public_length:
        # Centred values and their missing count; with n known, that gives m too.
        if spread:
            return ((0, -4 * r, 8, 0), (0, 2 * r, -16, 16), (3 * r, -3 * r, 0, 0))
        return ((0, -r, 2, 0), (r, -r, 0, 0))

    design: Design
    if not spread:
        # Distances from the two bounds (Kulesza, Suresh and Wang 2024).
        design, length = ((0, 0, 1, 0), (0, r, -1, 0)), r
    elif gaussian:
        # The count, centred values and centred squares, each within ±R a row.
        design, length = ((0, r, 0, 0), (0, -r, 2, 0), (0, r, -8, 8)), math.isqrt(3 * r * r)
    else:
        # (1 - t)², 2t(1 - t) and t², which add up to 1 (Takakura et al. 2025).
        design, length = ((0, r, -2, 1), (0, 0, 2, -2), (0, 0, 0, 1)), r
    if kinds & {Stat.LEN, Stat.NULL_COUNT}:
        # A missing value moves nothing above, so it can move a count of its own for free.
        return (*design, (length, -length, 0, 0))
    return design


@lru_cache
def sensitivity(design: Design, steps: int, reach: Reach) -> tuple[Fraction, Fraction]:
    """The L1 and squared L2 distances that one person can move a design's integers.

    A row adds (1, 0, 0, 0) to (n, m, s, q) if its value is missing, and otherwise
    (1, 1, t, t²/R ± 1/2) for some t in 0..R. Norms are convex, so their largest values are
    at the corners of any polygon around those points. An arc of a parabola lies within its
    two ends and the point where their tangents meet, which gives the corners.
    """
    knots = [Fraction(steps * i, 8) for i in range(9)]
    pairs = [(knots[0], knots[0]), *pairwise(knots), (knots[-1], knots[-1])]
    if not any(form[3] for form in design):
        pairs = [pairs[0], pairs[-1]]
    rows: list[tuple[Fraction | int, ...]] = [(1, 0, 0, 0)]
    for a, b in pairs:
        rows += [(1, 1, (a + b) / 2, a * b / steps + Fraction(side, 2)) for side in (-1, 1)]
    if reach.change is not Change.REPLACE_IN_PLACE:
        rows.append((0, 0, 0, 0))

    corners = {
        tuple(sum(w * x for w, x in zip(form, row, strict=True)) for form in design) for row in rows
    }
    gaps = [[x - y for x, y in zip(*pair, strict=True)] for pair in combinations(corners, 2)]

    def longest(vectors: Iterable[Iterable[Fraction | int]], power: int) -> Fraction:
        return Fraction(max(sum(abs(Fraction(x)) ** power for x in vector) for vector in vectors))

    return (
        reach.l1(longest(corners, 1), longest(gaps, 1)),
        reach.l2_squared(longest(corners, 2), longest(gaps, 2)),
    )
