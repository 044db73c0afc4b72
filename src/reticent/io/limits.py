"""How much a small file may grow as it is read. Past these, it is refused before it is held."""

from pathlib import Path

from reticent.core.errors import DataError


def most_unpacked(packed: int) -> int:
    """In bytes. Real tables rarely pack more than thirtyfold."""
    return max(2**27, 100 * packed)


def most_cells(stored: int) -> int:
    """Rows times columns, for a file with this many bytes of text, or this many filled cells."""
    return max(10**7, 20 * stored)


def too_large_unpacked(path: Path, packed: int, fix: str) -> DataError:
    return DataError(
        f"{path} unpacks to more than {most_unpacked(packed) // 2**20:,} MB, which is the limit "
        f"for a file of its size.\n{fix}"
    )


def require_dense(path: Path, rows: int, columns: int, size: int) -> None:
    if rows * columns > most_cells(size):
        raise DataError(
            f"{path} would have {rows:,} rows of {columns:,} columns, nearly all of them empty.\n"
            "Save it again with only the columns that you need."
        )
