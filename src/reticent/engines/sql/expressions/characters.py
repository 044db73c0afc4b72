"""Sets of characters and their cases, as Polars knows them.

Each engine carries its own edition of Unicode, so SQL spells these out and names no class.
"""

import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TypeAlias

import polars as pl

Ranges: TypeAlias = tuple[tuple[int, int], ...]
"""The first and last code point of each run, in order. No run holds a surrogate."""

EVERY: Ranges = ((0, 0xD7FF), (0xE000, sys.maxunicode))


def spelled(ranges: Ranges) -> str:
    return "".join("".join(map(chr, range(first, last + 1))) for first, last in ranges)


def union(sets: Iterable[Ranges]) -> Ranges:
    runs: list[tuple[int, int]] = []
    for first, last in sorted(run for ranges in sets for run in ranges):
        if runs and first <= runs[-1][1] + 1:
            runs[-1] = runs[-1][0], max(last, runs[-1][1])
        else:
            runs.append((first, last))
    return tuple(runs)


@cache
def _alphabet() -> pl.Series:
    return pl.Series([spelled((run,)) for run in EVERY])


@lru_cache(maxsize=1024)
def matching(pattern: str) -> Ranges:
    """The characters that a regex for one character accepts."""
    found = _alphabet().str.extract_all(f"(?:{pattern})+").to_list()
    return tuple((ord(run[0]), ord(run[-1])) for runs in found for run in runs)


@cache
def unusual_cases(upper: bool) -> dict[str, str]:
    """Changes of case that give several letters, or that are newer than Unicode 14."""
    # No plane after the second has letters with cases.
    letters = _alphabet().str.head(0x20000).str.split("").to_list()
    before = pl.col("before")
    after = before.str.to_uppercase() if upper else before.str.to_lowercase()
    recent = (before + after).str.contains(r"\P{Age=14.0}")
    table = pl.DataFrame({"before": letters[0] + letters[1]}).with_columns(after=after)
    return dict(table.filter(before != after, recent | (after.str.len_chars() > 1)).iter_rows())
