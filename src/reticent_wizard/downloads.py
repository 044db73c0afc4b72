"""What the user can take away: a report or rows to share, and the files that make them again."""

import io
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from reticent.facade import Budget, as_file, has_password, without_password
from reticent_wizard.workspace import BUNDLE, DECLARATION, PAGE, PLAN, ROWS, Kept, as_toml

_IN_UTF8 = """\
# Windows would write redirected output in a code page that lacks most letters.
if hasattr(sys.stdout, "reconfigure"):
    sys.stdout.reconfigure(encoding="utf-8")
"""
_SCRIPT = f"""\
import sys
from pathlib import Path

import reticent as dp

{_IN_UTF8}
here = Path(__file__).parent
releases = dp.publish(here / "{PLAN}", here / "{BUNDLE}")
for name, release in releases.items():
    print(name)
    print(release.intervals())
"""
_FREE = "The answers are stored in the ledger, so running this again costs nothing."
_OF_A_BUNDLE = re.compile(r"\w.*\.(csv|parquet|html|json)")
"""Anything else in its folder was left by a file manager or a spreadsheet, and may name people."""
_NO_PASSWORD = "Passwords are left out. Put the ledger's in PGPASSWORD or ~/.pgpass."


def downloads(kept: Kept) -> dict[str, bytes]:
    own = kept.declared
    declared = own.replacing(
        # The total may have been raised since.
        budget=Budget.of(kept.ledger.total),
        # Others can often read what a browser saves.
        ledger=without_password(own.ledger),
        settings={k: v for k, v in own.settings.items() if not has_password(f"{k}={v}")},
    )
    # Written as Python would, a file's name cannot end the comment that it is in.
    advice = [f"Keep {DECLARATION}, {PLAN} and the script or notebook in one folder."]
    if not Path(declared.source).is_absolute():
        advice.append(f"Put your own data file in that folder too, as {declared.source!r}.")
    if own.holds_password:
        advice.append(_NO_PASSWORD)
    comment = "".join(f"# {line}\n" for line in advice)
    texts = {
        DECLARATION: comment + as_toml(declared),
        PLAN: comment + kept.plan,
        "publish.py": f"# Publish the report again.\n# {_FREE}\n{comment}\n{_SCRIPT}",
        "publish.ipynb": notebook(
            f"# Publish the report again\n\n{_FREE}",
            f'{comment}import reticent as dp\n\nreleases = dp.publish("{PLAN}", "{BUNDLE}")',
            "for name, release in releases.items():\n    print(name)\n    display(release)",
        ),
    }
    files = {name: text.encode() for name, text in texts.items()}
    paths = sorted((kept.folder / BUNDLE).iterdir())
    bundle = {path.name: path.read_bytes() for path in paths if _OF_A_BUNDLE.fullmatch(path.name)}
    return {"report.zip": _zipped(bundle), "recipe.zip": _zipped(files), **files}


def notebook(introduction: str, *sources: str) -> str:
    code: dict[str, object] = {"cell_type": "code", "execution_count": None, "outputs": []}
    cells: list[dict[str, object]] = [
        {"cell_type": "markdown", "source": introduction},
        *({**code, "source": s} for s in sources),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    document = {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": kernel},
        "cells": [{"id": f"cell-{n}", "metadata": {}, **cell} for n, cell in enumerate(cells)],
    }
    return json.dumps(document, indent=1) + "\n"


def _zipped(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


_ABOUT = "Draw the synthetic rows again"
_ROWS_FREE = "The noisy counts are stored in the ledger, so any number of rows costs nothing."


def rows_file(kept: Kept, name: str) -> bytes | None:
    match name:
        case "rows.parquet":
            return (kept.folder / ROWS).read_bytes()
        case "rows.csv":
            return as_file(pl.read_parquet(kept.folder / ROWS, glob=False), ".csv")
        case "rows.html":
            return (kept.folder / PAGE).read_bytes()
        case "synthesize.py":
            script = f"import sys\n\n{_code(kept)}\n\n{_IN_UTF8}print(table)\nprint(rows)\n"
            return f"# {_ABOUT}.\n# {_ROWS_FREE}\n\n{script}".encode()
        case "synthesize.ipynb":
            return notebook(f"# {_ABOUT}\n\n{_ROWS_FREE}", _code(kept), "rows").encode()
    return None


def glance(kept: Kept) -> tuple[int, pl.DataFrame]:
    """How many rows there are, and the first few."""
    rows = pl.read_parquet(kept.folder / ROWS, glob=False)
    return rows.height, rows.head(5)


def _code(kept: Kept) -> str:
    """It only reads the ledger, so it needs no data file and cannot spend anything."""
    declared, entry = kept.declared, kept.recipe.entry
    ledger = without_password(declared.ledger)
    formats = "".join(f", {name}={value!r}" for name, value in kept.recipe.formats.items())
    advice = f"# {_NO_PASSWORD}\n" * (ledger != declared.ledger)
    return (
        "import reticent as dp\n\n"
        f"{advice}ledger = dp.Ledger({ledger!r}, {declared.name!r})\n"
        f"table = ledger.answer({entry})\n"
        f"rows = table.synthesize({glance(kept)[0]}, seed={entry}{formats})"
    )
