"""Publishing a plan from Python."""

import os
from datetime import date
from pathlib import Path

from reticent.postprocess.result import Release


def publish(
    plan: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, *, fresh: bool = False
) -> dict[str, Release]:
    """Release a plan as `reticent publish` does, and give each query's release by its name.

    With `out`, its bundle is written to that folder. A repeat gives the stored answers for
    free, unless `fresh`. A plan for each period gives the releases of the newest.
    """
    # These load pydantic, which `import reticent` should not wait for.
    from reticent.publishing import bundles, series
    from reticent.publishing.plans import Plan

    checked = Plan(plan, rehearsal=False)
    if checked.periods and out is not None:
        return dict(series.publish_series(checked, Path(out), fresh).releases)
    results = checked.release(fresh) if out is None else bundles.publish(checked, Path(out), fresh)
    return {result.entry.name: result.release for result in results}


def append(declaration: str | os.PathLike[str], *, through: date | str | None = None) -> list[str]:
    """Register the partitions that a declared dataset has gained, as `reticent append` does.

    `through` is the last period to close. The result is the names of the new partitions.
    """
    from reticent.frontends.datasets import Dataset

    return Dataset(declaration).append(through).added
