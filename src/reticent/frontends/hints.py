"""What a curator has declared, so that a query need not repeat it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reticent.base.statistics import Bounds
from reticent.frontends.frame import Frame


@dataclass(frozen=True)
class Hints:
    """All of it is public. Bounds and keys are by the name of a private table's own column."""

    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    keys: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    public: Mapping[str, Frame] = field(default_factory=dict)
    max_rows: int | None = None
    """With an identifier: the most rows of a person to keep in each group, or in all."""
    max_groups: int | None = None
    """With an identifier: the most groups of a person to keep."""
