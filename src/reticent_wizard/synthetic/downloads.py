"""The rows, the page that goes with them, and the code that draws them again."""

import polars as pl

from reticent.io.passwords import without_password
from reticent.publishing.synthetic import as_file
from reticent_wizard.downloads import NO_PASSWORD, notebook
from reticent_wizard.shelf import PAGE, ROWS, Kept

_ABOUT = "Draw the synthetic rows again"
_FREE = "The noisy counts are stored in the ledger, so any number of rows costs nothing."


def download(kept: Kept, name: str) -> bytes | None:
    match name:
        case "rows.parquet":
            return (kept.folder / ROWS).read_bytes()
        case "rows.csv":
            return as_file(pl.read_parquet(kept.folder / ROWS, glob=False), ".csv")
        case "rows.html":
            return (kept.folder / PAGE).read_bytes()
        case "synthesize.py":
            shown = "print(table)\nprint(rows)\n"
            return f"# {_ABOUT}.\n# {_FREE}\n\n{_code(kept)}\n{shown}".encode()
        case "synthesize.ipynb":
            return notebook(f"# {_ABOUT}\n\n{_FREE}", _code(kept), "rows").encode()
    return None


def glance(kept: Kept) -> tuple[int, pl.DataFrame]:
    """How many rows there are, and the first few."""
    rows = pl.read_parquet(kept.folder / ROWS, glob=False)
    return rows.height, rows.head(5)


def _code(kept: Kept) -> str:
    """It only reads the ledger, so it needs no data file and cannot spend anything."""
    declared, entry = kept.declared, kept.recipe.entry
    ledger = without_password(declared.ledger)
    advice = f"# {NO_PASSWORD}\n" * (ledger != declared.ledger)
    return (
        "import reticent as dp\n\n"
        f"{advice}ledger = dp.Ledger({ledger!r}, {declared.name!r})\n"
        f"table = ledger.answer({entry})\n"
        f"rows = table.synthesize({glance(kept)[0]}, seed={entry})"
    )
