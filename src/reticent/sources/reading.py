"""Reading a file, with an account of how it was read."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from reticent.sources.files import scan
from reticent.sources.layout import ColumnSpec, Layout
from reticent.sources.source import Source

__all__ = ["ColumnSpec", "Layout", "Reading", "read_file"]

_DETECT = Layout()


@dataclass(frozen=True)
class Reading:
    source: Source
    layout: Layout
    columns: dict[str, ColumnSpec]
    format: str
    notes: list[str]
    unreadable: Callable[[], list[tuple[str, int, str]]]


def read_file(
    path: str | os.PathLike[str],
    layout: Layout = _DETECT,
    columns: Mapping[str, ColumnSpec] | None = None,
    *,
    only_declared: bool = False,
) -> Reading:
    given = dict(columns or {})
    source = scan(path, schema={name: spec.type for name, spec in given.items() if spec.type})
    if only_declared:
        source = Source(source.frame({name: name for name in given}), files=source._files)
    found = {name: given.get(name, ColumnSpec(str(t))) for name, t in source.schema.items()}
    return Reading(source, layout, found, "Parquet" if source._files else "CSV", [], list)
