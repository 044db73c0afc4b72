"""A declaration, a plan, a bundle and their ledger, as each version wrote them, keep opening."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import reticent as dp
from reticent.frontends import declared
from reticent.publishing import bundles

PUBLISHED = Path(__file__).parent / "formats"


@pytest.mark.parametrize(
    "version", range(1, max(declared.FORMAT_VERSION, bundles.FORMAT_VERSION) + 1)
)
def test_a_published_plan_verifies_and_its_answers_stay_free(version, tmp_path):
    folder = shutil.copytree(PUBLISHED / str(version), tmp_path / "copy")
    context = dp.Context.from_file(folder / "visits.toml")
    assert bundles.problems(folder / "report", context.ledger) == []
    spent, releases = context.current_privacy_loss(), dp.publish(folder / "plan.toml")
    assert context.current_privacy_loss() == spent == dp.loss_of(epsilon=1, delta=1e-6)
    assert len(releases) == 3
    for name, release in releases.items():
        values = release.collect()
        assert values.equals(pl.read_parquet(folder / "report" / f"{name}.parquet")[values.columns])
