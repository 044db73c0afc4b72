import os
import shutil
from pathlib import Path

import pytest
from postgres_server import find_pgbouncer, find_programs, pooling, running

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data files are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def postgres():
    if (programs := find_programs()) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with running(programs) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    if (program := find_pgbouncer()) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    with pooling(program, postgres) as pooler:
        yield pooler


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Long tests run on request and in CI. Only one worker starts Java, and one the service."""
    everything = os.environ.get("ALL") or os.environ.get("CI")
    for item in items:
        on_spark = item.get_closest_marker("spark")
        if on_spark:
            item.add_marker(pytest.mark.xdist_group("spark"))
        elif "server" in item.fixturenames and "service" in item.path.parts:
            item.add_marker(pytest.mark.xdist_group("service"))
        is_long = item.get_closest_marker("slow") or item.get_closest_marker("thorough")
        if not everything and (on_spark or is_long):
            why = "needs Java" if on_spark else "takes long"
            item.add_marker(pytest.mark.skip(f"This {why}: run make test ALL=1."))
