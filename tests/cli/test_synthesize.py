"""`reticent synthesize`, on the files of the other command tests."""

from pathlib import Path

import polars as pl
import pytest
from cli.test_commands import edit, run, spent

import reticent as dp
from reticent.models import table
from reticent.models.fitting import sketch

__all__ = ["run"]

BOTH = "synthesize visits.toml --columns ward,minutes --epsilon 20"


@pytest.fixture
def quick(run, monkeypatch):
    monkeypatch.setattr(table, "fit", lambda *given: sketch(*given, sweeps=5))
    return run


@pytest.mark.slow
def test_rows_and_a_page_are_written(run):
    printed = run(f"{BOTH} --out made/rows.parquet")
    rows = pl.read_parquet("made/rows.parquet")
    assert rows.schema == {"ward": pl.String, "minutes": pl.Float64}
    assert set(rows["ward"]) == {"=A1", "<i>B\x1b[2J"}
    assert rows["minutes"].null_count() == pytest.approx(200, abs=15)
    assert rows["minutes"].median() == pytest.approx(20, abs=11)
    assert "Choosing and measuring marginals" in printed.err
    assert printed.out == ""
    assert {path.name for path in Path("made").iterdir()} == {"rows.parquet", "rows.html"}


def test_more_rows_are_free_and_text_stays_text(quick):
    for name in ("visits.csv", "visits.toml"):
        edit(
            name, "\nward =" if "toml" in name else "ward", '\n"<b>" =' if "toml" in name else "<b>"
        )
    line = "synthesize visits.toml --columns '<b>' --columns minutes --epsilon 90 --cuts minutes=20"
    assert "Charged as entry" in quick(f"{line} --out a.csv --seed 1").err
    assert "Already paid for" in quick(f"{line} --out b.csv --rows 2000").err
    quick(f"{line} --out c.csv --seed 1")
    assert spent() == dp.loss_of(90)
    assert pl.read_csv("b.csv").height == 2000
    assert Path("a.csv").read_text() == Path("c.csv").read_text()
    assert set(pl.read_csv("a.csv")["<b>"]) == {"'=A1", "<i>B\ufffd[2J"}
    page = Path("a.html").read_text()
    assert "<bdi>&lt;b&gt;</bdi> × <bdi>minutes</bdi>" in page
    assert "<b>" not in page
    assert "Differentially private at epsilon=90" in page


def test_declared_labels_go_beside_their_codes(quick):
    edit("visits.toml", "keys = [", 'labels = ["First", "Second"], keys = [')
    quick(f"{BOTH} --out a.parquet")
    rows = pl.read_parquet("a.parquet")
    assert rows.columns == ["ward", "ward_label", "minutes"]
    named = dict(rows.select("ward", "ward_label").drop_nulls().rows())
    assert named == {"=A1": "First", "<i>B\x1b[2J": "Second"}


def test_a_useless_column_is_named_in_the_terminal_and_on_the_page(quick):
    edit("visits.toml", 'keys = ["=A1", "<i>B\\u001b[2J"]', 'keys = ["nowhere"]')
    said = quick("synthesize visits.toml --columns ward --epsilon 90 --out a.csv")
    assert 'Do not use "ward"' in said.err
    assert "Do not use this column: <bdi>ward</bdi>" in Path("a.html").read_text()


def test_an_identifier_keeps_the_declared_rows_and_is_not_written(quick):
    edit("visits.toml", "contributions = 2", 'identifier = "patient"')
    assert "belong to nobody" in quick(f"{BOTH} --columns patient --out a.csv", 2).err
    for rows, expected in (("", 300), ("max_rows = 2\n", 600)):
        edit("visits.toml", "[budget]", f"{rows}[budget]")
        said = quick(f"synthesize visits.toml --epsilon 50 --algorithm mst --out {expected}.csv")
        words = "At most 2 rows a person" if rows else "Only 1 row of each person"
        assert words in said.err
        assert words in Path(f"{expected}.html").read_text()
        made = pl.read_csv(f"{expected}.csv")
        assert (made.columns, made.height) == (["ward", "minutes"], pytest.approx(expected, abs=15))


@pytest.mark.parametrize(
    ("more", "code", "words"),
    [
        ("--dry-run", 0, "It costs epsilon=20"),
        ("", 2, "Pass --out"),
        ("--out a.html", 2, "Pass --out"),
        ("--out visits.csv", 2, "never overwritten"),
        ("--out plan.toml/a.csv", 2, "cannot be written"),
        ("--out a.csv --columns wart", 2, 'Did you mean "ward"'),
        ("--out a.csv --columns ward", 2, "More than one column"),
        ("--out a.csv --columns patient", 2, '"patient" need either public keys or a delta'),
        ("--out a.csv --cuts minutes=ten", 2, "cannot be read"),
        ("--out a.csv --cuts minutes=300", 2, "outside its bounds"),
        ("--out a.csv --rows 99999999999", 2, "too many"),
        ("--out a.csv --epsilon 101", 3, "is left"),
    ],
)
def test_a_mistake_or_a_dry_run_charges_and_writes_nothing(run, more, code, words):
    run("query visits.toml 'SELECT COUNT(*) FROM visits' --epsilon 1")
    before = {path: path.read_bytes() for path in Path().iterdir() if "clinic" not in path.name}
    assert words in run(f"{BOTH} {more}", code).err
    assert spent() == dp.loss_of(1)
    assert before == {p: p.read_bytes() for p in Path().iterdir() if "clinic" not in p.name}


def test_a_continuous_column_is_refused_by_name(run):
    edit("visits.toml", "bounds = [0, 240], ", "")
    printed = run(f"{BOTH} --out a.csv", 2).err
    assert '"minutes" is continuous' in printed
    assert "Declare its bounds" in printed
    assert spent() == dp.loss_of(0)
