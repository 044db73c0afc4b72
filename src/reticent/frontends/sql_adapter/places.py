"""Remember where in a text an error arose."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlglot import exp

from reticent.base.errors import InvalidInputError


class PlacedError(InvalidInputError):
    """A refusal of what starts at an offset of the SQL."""

    def __init__(self, message: str, start: int = 0) -> None:
        super().__init__(message)
        self.start = start


def refusal(node: exp.Expression, message: str) -> InvalidInputError:
    """An error at a node. sqlglot keeps the places of names and constants, and not of keywords."""
    starts = [each.meta["start"] for each in node.walk() if "start" in each.meta]
    return PlacedError(message, min(starts)) if starts else InvalidInputError(message)


@contextmanager
def pointing_at(node: exp.Expression) -> Iterator[None]:
    """Give a node's place to any error that has none yet."""
    try:
        yield
    except PlacedError:
        raise
    except InvalidInputError as error:
        raise refusal(node, str(error)) from None
