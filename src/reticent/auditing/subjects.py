"""The three kinds of thing that can be audited, and the pairs of inputs that they run on."""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from reticent.auditing import tables
from reticent.auditing.events import Features, observe, require_not_a_ledger
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.framework.core import Measurement, require_member
from reticent.frontends.context.query import Query


class Neighbours(NamedTuple):
    """Two inputs that differ by one person."""

    first: Any
    second: Any
    name: str = "the given pair"


@dataclass(frozen=True)
class Subject:
    """A mechanism on one input."""

    once: Callable[[], Any]
    table: tables.TableRun | None = None

    def observe(self, runs: int) -> Features:
        return self.table.observe(runs) if self.table else observe(self.once, runs)


def subject_of(mechanism: object, data: Any) -> Subject:
    if isinstance(mechanism, Query):
        return _of_table(tables.prepare(mechanism, data))
    if isinstance(mechanism, Measurement):
        require_member(mechanism.input_domain, data)
        return Subject(lambda: mechanism._function(copy.copy(data)))
    if not callable(mechanism):
        raise InvalidInputError(
            f"A {type(mechanism).__name__} cannot be audited.\n"
            "Pass a Measurement, a query that ends in statistics, or a function of the data."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            result = mechanism(copy.copy(data))
    except Exception as error:
        require_not_a_ledger(error)
        result = None
    if isinstance(result, Query):
        return _of_table(tables.prepare(result, None))
    return Subject(lambda: mechanism(copy.copy(data)))


def read_neighbours(neighbours: object) -> list[Neighbours]:
    """One pair is a tuple. Several are a list, or any other iterable, of pairs."""
    pairs = list(neighbours) if isinstance(neighbours, Iterable) else []
    pairs = [neighbours] if isinstance(neighbours, tuple) else pairs
    if not pairs or not all(
        isinstance(p, Neighbours) or (isinstance(p, tuple) and len(p) == 2) for p in pairs
    ):
        raise InvalidInputError(
            "neighbours must be a tuple of two inputs, or a list of such tuples.\n"
            "For a table, reticent.testing.neighbours(schema, unit) makes some."
        )
    numbered = len(pairs) > 1
    return [
        Neighbours(pair[0], pair[1], f"pair {i}")
        if numbered and len(pair) == 2
        else Neighbours(*pair)
        for i, pair in enumerate(pairs, start=1)
    ]


def read_claim(claim: object, subject: Subject) -> PrivacyLoss:
    claimed = subject.table.cost if claim is None and subject.table else claim
    if not isinstance(claimed, PrivacyLoss) or claimed.unlimited:
        raise InvalidInputError(
            "An audit needs a finite claim to test.\nPass claim=dp.loss_of(epsilon=...), or rho=."
        )
    return claimed


def _of_table(run: tables.TableRun) -> Subject:
    return Subject(lambda: tables.shown(run.answer()), run)
