"""Finding the row that names the columns, below any titles."""

import re
from collections.abc import Mapping, Sequence
from statistics import median_high

from reticent.base.errors import DataError
from reticent.sources.notes import Notes, shown

HEAD_ROWS = 100
_VALUE = re.compile(r"[-+]?[0-9][-0-9.,/: ]*")


def find_header(place: object, head: Mapping[int, Sequence[str]], notes: Notes) -> int:
    """The line of the first row that is as full as the table. `head` has rows by their lines."""
    filled = {line: cells for line, row in head.items() if (cells := [c for c in row if c.strip()])}
    if not filled:
        raise DataError(f"{place} is empty.\nIt needs a line that names its columns.")
    values = {line: [c for c in row if is_value(c)] for line, row in filled.items()}
    usual = median_high(len(cells) for cells in filled.values())
    if any(len(cells) > 1 and not values[line] for line, cells in filled.items()):
        usual = max(usual, min(2, median_high(len(head[line]) for line in filled)))

    def is_full(line: int) -> bool:
        # A table's corner is often left empty, above the labels of its rows.
        corner = not head[line][0].strip() and all(cell.strip() for cell in head[line][1:usual])
        return len(filled[line]) + corner >= usual

    def is_detail(line: int) -> bool:
        return bool(values[line]) and line + 1 in head and line + 1 not in filled

    first = min(filled)
    header = next((line for line in filled if is_full(line) and not is_detail(line)), first)
    set_apart = header - 1 not in filled
    if values[header] and not set_apart:
        raise DataError(
            f"The header of {place} is unclear: line {first} has too few names, and line {header} "
            "holds a number or a date.\n"
            "Set header_row to the line that names the columns, and check separator. If the file "
            "has no header, set header_row=0, and delete any title above its rows."
        )
    if header > first:
        notes.add(
            f"Skipped the title above line {header}, which begins {shown(filled[first][0])}. "
            "If the columns are named on another line, set header_row.",
            doubt=not set_apart,
        )
    return header


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def numbered_names(place: object, head: Mapping[int, Sequence[str]], notes: Notes) -> list[str]:
    """The names of the columns where there is no header, and so every line is a row."""
    filled = {line: n for line, row in head.items() if (n := sum(bool(c.strip()) for c in row))}
    if not filled:
        raise DataError(f"{place} is empty.\nChoose a file with rows in it.")
    first, *rest = filled
    if rest and filled[first] == 1 < median_high(filled[line] for line in rest):
        notes.add(
            f"Line {first} has only one cell, and was read as a row. If it is a title, delete it.",
            doubt=True,
        )
    return [f"column_{i + 1}" for i in range(max(len(head[line]) for line in filled))]


def column_names(place: object, line: int, cells: Sequence[str]) -> list[str]:
    """The header's names, without the empty cells that spreadsheets pad their rows with."""
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise DataError(
            f"Line {line} of {place} is empty.\nSet header_row to the line that names the columns."
        )
    return names
