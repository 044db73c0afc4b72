"""Publishing a plan from Python."""

import os
from pathlib import Path

from reticent.postprocess.result import Release


def publish(
    plan: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, *, fresh: bool = False
) -> dict[str, Release]:
    """Release a plan as `reticent publish` does, and give each query's release by its name.

    With `out`, its bundle is written to that folder. A repeat gives the stored answers for
    free, unless `fresh`.
    """
    # These load pydantic, which `import reticent` should not wait for.
    from reticent.publishing import bundles
    from reticent.publishing.plans import Plan

    checked = Plan(plan, rehearsal=False)
    results = checked.release(fresh) if out is None else bundles.publish(checked, Path(out), fresh)
    return {result.entry.name: result.release for result in results}
