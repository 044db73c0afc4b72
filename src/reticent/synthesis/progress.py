"""Saying how far a release has come.

An interrupted release is finished for free, with new noise. So nothing that is reported on the
way may depend on a row, even through noise: not what was chosen, nor how many rounds there are.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float], object]
"""Takes what is being done, and about how much of the release is done, from 0 to 1."""

_REPORTS = 20


def rounds(count: int, what: str, progress: Progress) -> Iterator[int]:
    """Count up to `count`, making the same reports whatever it is."""
    for report in range(_REPORTS):
        progress(what, (report + 1) / (_REPORTS + 1))
        yield from range(count * report // _REPORTS, count * (report + 1) // _REPORTS)
