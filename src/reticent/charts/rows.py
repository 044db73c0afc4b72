"""The groups of a figure as labelled rows, in the order given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from reticent.charts.figures import Figure
from reticent.charts.text import label


@dataclass(frozen=True)
class Row:
    label: str
    values: Mapping[str, Any]
    family: tuple[str, ...] | None = ()
    """The keys that it shares with the rows it is compared with. None for a total."""
    indent: int = 0
    subtotal: bool = False
    section: str | None = None
    """The heading that begins at this row."""

    @property
    def biased(self) -> bool:
        return self.values.get("biased_upward") is True


def rows(figure: Figure, most: int) -> list[Row]:
    records = figure.frame.head(most).to_dicts()
    paths = [tuple(label(record[key]) for key in figure.keys) for record in records]
    if figure.depth is not None:
        return [
            _rolled_up(path, record, record[figure.depth])
            for path, record in zip(paths, records, strict=True)
        ]
    if not _falls_into_sections(paths):
        return [
            Row(" / ".join(path) or "All", record)
            for path, record in zip(paths, records, strict=True)
        ]
    result: list[Row] = []
    for path, record in zip(paths, records, strict=True):
        family = path[:-1]
        section = None if result and result[-1].family == family else " / ".join(family)
        result.append(Row(path[-1], record, family, indent=1, section=section))
    return result


def _rolled_up(path: tuple[str, ...], record: Mapping[str, Any], depth: int) -> Row:
    if depth == 0:
        return Row("All", record, family=None, subtotal=True)
    return Row(path[depth - 1], record, path[: depth - 1], depth, subtotal=depth < len(path))


def _falls_into_sections(paths: Sequence[tuple[str, ...]]) -> bool:
    """Whether rows that share all but their last key lie together, so headings move none."""
    runs = [family for family, _ in groupby(path[:-1] for path in paths)]
    return any(runs) and len(set(runs)) == len(runs) < len(paths)
