"""Refusing the folders of table formats, which keep replaced and deleted rows in old files."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from reticent.base.errors import InvalidInputError
from reticent.sources.passwords import masked

# What each format keeps in its table's folder.
_MARKERS = {
    "a Delta Lake": "_delta_log/*",
    "an Iceberg": "metadata/*.metadata.json*",
    "a Hudi": ".hoodie/*",
}


def check_local(folders: Iterable[Path]) -> None:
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
        "Read it with that format's own reader, and pass the frame or save it as plain Parquet "
        "in another folder."
    )
