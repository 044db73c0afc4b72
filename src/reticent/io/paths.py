"""Finding the files that a path means, and refusing those of a table format such as Delta Lake."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from reticent.core.errors import DataError, InvalidInputError
from reticent.io.passwords import has_password, masked

# What each format keeps in its table's folder.
_MARKERS = {
    "a Delta Lake": "_delta_log/*",
    "an Iceberg": "metadata/*.metadata.json*",
    "a Hudi": ".hoodie/*",
}


def find_files(path: str) -> list[Path]:
    """The files that a path means, fixed now and made absolute."""
    place = Path(path).expanduser().absolute()
    if place.is_file():
        return [place]
    if place.is_dir():
        files = _tables_in(place)
        _check_local({place, *_folders(files)})
        if files:
            return files
        raise DataError(
            f"The folder {place} holds no Parquet, CSV or JSON Lines file.\nName a file."
        )
    matches = [
        Path(match).absolute() for match in glob.glob(os.path.expanduser(path), recursive=True)
    ]
    files = sorted(match for match in matches if match.is_file() and match.name != "_SUCCESS")
    _check_local(_folders(files) or matches)
    if files:
        return files
    if "://" in path or has_password(path):
        raise InvalidInputError(
            "This reads local files only, and was given a URL or a connection string.\n"
            "Download the file, or save the table as Parquet, and give its path. A "
            "postgresql:// URL goes in dp.scan or a declaration, with the name of a table."
        )
    raise DataError(f"There is no file at {place}.\nCheck the path and the working folder.")


def _folders(files: list[Path]) -> set[Path]:
    return {each.parent for file in files for each in (file, file.resolve())}


def fixed_depth(path: str) -> int:
    """How many leading parts of the absolute path are spelled out, not matched or walked."""
    place = Path(path).expanduser().absolute()
    return len(next(fixed for fixed in (place, *place.parents) if fixed.exists()).parts)


def _tables_in(folder: Path) -> list[Path]:
    """Writers keep their markers and unfinished files under names that start with _ or a dot."""
    files = sorted(
        file
        for file in folder.rglob("*")
        if not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
        and file.is_file()
    )
    texts = (x for x in files if re.search(r"(?i)\.(?:csv|tsv|jsonl|ndjson)(?:\.gz)?$", x.name))
    return list(filter(claims_parquet, files)) or list(texts)


def claims_parquet(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return True
    with file.open("rb") as opened:
        # A header may start with PAR1 too, but no text has the byte that follows it in Parquet.
        return opened.read(5).startswith(b"PAR1\x15" if suffix == ".csv" else b"PAR1")


def _check_local(folders: Iterable[Path]) -> None:
    """Look in these folders and above them, both as they are named and where their links lead."""
    full = {Path(form(each)) for each in folders for form in (os.path.abspath, os.path.realpath)}
    for folder in sorted({above for each in full for above in (each, *each.parents)}):
        for name, marker in _MARKERS.items():
            # An empty log counts too.
            if any(glob.iglob(marker.removesuffix("/*"), root_dir=folder)):
                raise _refusal(str(folder), name)


def check_remote(files: Sequence[str], listed: Callable[[str], list[str]]) -> None:
    """Look above these files. `listed` matches a pattern, and is slow, so it takes whole levels."""
    paths = [file.split("/") for file in files]
    for depth in range(1, max(map(len, paths), default=0)):
        folders = {tuple(path[:depth]) for path in paths if len(path) > depth}
        level = "/".join(p[0] if len(set(p)) == 1 else "*" for p in zip(*folders, strict=True))
        if level.rstrip("/").endswith(":"):
            continue
        for name, marker in _MARKERS.items():
            for found in listed(f"{level}/{marker}"):
                if (folder := tuple(found.split("/")[:depth])) in folders:
                    raise _refusal("/".join(folder), name)


def _refusal(folder: str, name: str) -> InvalidInputError:
    return InvalidInputError(
        f"{masked(folder)} is {name} table. Its files also hold rows that were replaced or "
        "deleted, so one person could count several times.\n"
        + ("Name its own folder if that is local, or read" if "Delta" in name else "Read")
        + " it with that format's own reader, and pass the frame or save it as plain Parquet "
        "in another folder."
    )
