"""Making a reader fail early, with an error for the curator."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from reticent.base.errors import DataError, ReticentError
from reticent.sources.passwords import has_password, masked


@contextmanager
def reading(what: object, fix: str) -> Iterator[None]:
    """Raise `DataError` for whatever fails inside, a user's own function included."""
    try:
        yield
    except ReticentError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        failure = DataError(f"{masked(str(what))} could not be read: {masked(cause)}\n{fix}")
        raise failure from (None if has_password(error) else error)


def check_dictionaries(scanned: pl.LazyFrame) -> None:
    """Some versions of Polars open an ordered Parquet dictionary, then fail on its rows."""
    if pl.Categorical in scanned.collect_schema().dtypes():
        with reading("A categorical column", "Upgrade Polars, or store the column as text."):
            scanned.select(pl.col(pl.Categorical)).head(1).collect()
