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
    values = {line: [c for c in row if _VALUE.fullmatch(c.strip())] for line, row in filled.items()}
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
            f"holds the value {shown(values[header][0])}.\n"
            "Set header_row to the line that names the columns, and check separator."
        )
    if header > first:
        notes.add(
            f"Skipped the title above line {header}, which begins {shown(filled[first][0])}. "
            "If the columns are named on another line, set header_row.",
            doubt=not set_apart,
        )
    if 2 * len(values[header]) >= len(filled[header]):
        notes.add(
            f"Line {header} was taken for the header, but holds {shown(values[header][0])}. "
            "If it is data, add a line of names above it, or set header_row.",
            doubt=True,
        )
    return header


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
