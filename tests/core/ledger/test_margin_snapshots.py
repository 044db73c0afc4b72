import polars as pl
import pytest

import reticent as dp

STAFF = pl.DataFrame({"team": ["a", "a", "b"]})


def ledger(folder, margin):
    terms = dp.unit_of(contributions=1), dp.loss_of(epsilon=1)
    dp.Context.compositor(STAFF, *terms, margins=[margin], ledger=folder / "l.db", dataset="staff")
    return dp.Ledger(folder / "l.db", "staff")


@pytest.mark.parametrize(
    ("by", "invariant", "words"),
    [
        (["team"], "lengths", 'the number of rows by "team", exactly'),
        ([], "lengths", "the number of rows, exactly"),
        (["team"], "keys", 'which values of "team" occur'),
    ],
)
def test_a_second_snapshot_under_a_public_margin_warns(tmp_path, by, invariant, words):
    opened = ledger(tmp_path, dp.polars.Margin(by=by, invariant=invariant))
    with pytest.raises(UserWarning):
        opened.register_snapshot(STAFF.head(2))
    assert opened.snapshots == ["1"]
    with pytest.warns(UserWarning, match=f"{words}.* who joined or left") as caught:
        assert opened.register_snapshot(STAFF.head(2)) == "2"
    assert caught[0].filename == __file__


def test_a_margin_that_makes_nothing_public_does_not(tmp_path):
    assert ledger(tmp_path, dp.polars.Margin(by=["team"])).register_snapshot(STAFF.head(2)) == "2"
