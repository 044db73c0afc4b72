"""All that the command, the wizard and the service may use of the library, beyond its public API.

The interface is what is defined here, and what is imported as itself (`x as x`). It is internal.
A shell that needs more gets a function here, and never a ledger's tables or a private attribute.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from reticent import Context, Ledger, LedgerError, PrivacyLoss, Query, unit_of
from reticent.auditing.sampling import EVIDENCE as EVIDENCE
from reticent.charts import text
from reticent.charts.text import label as label
from reticent.core.accounting.explanation import explain
from reticent.core.accounting.loss import GaussianTotal, loss_of
from reticent.core.accounting.loss import covers as covers
from reticent.core.accounting.loss import subtract as subtract
from reticent.core.accounting.shares import kept
from reticent.core.errors import DataError as DataError
from reticent.core.errors import InvalidInputError as InvalidInputError
from reticent.core.errors import MissingLedgerError as MissingLedgerError
from reticent.core.errors import StoppedError as StoppedError
from reticent.core.errors import SuspendedError as SuspendedError
from reticent.core.errors import UnreachableLedgerError as UnreachableLedgerError
from reticent.core.errors import unknown_column as unknown_column
from reticent.core.ledger import datasets
from reticent.core.ledger.analysts import hashed as hashed
from reticent.core.ledger.datasets import Contents as Contents
from reticent.core.ledger.locations import open_database
from reticent.core.ledger.state import loss_from_json
from reticent.core.ledger.state import loss_to_json as loss_to_json
from reticent.core.warden import LATEST as LATEST
from reticent.core.warden import ReadingFailedError as ReadingFailedError
from reticent.core.warden import ReadsRowsError as ReadsRowsError
from reticent.core.warden import slot_after as slot_after
from reticent.engines.terms import contents_of, over_a_lifetime
from reticent.frontends.context.budgets import Named
from reticent.frontends.context.question import advising_on_fresh
from reticent.frontends.reuse import choosing
from reticent.io.codebooks import Codes as Codes
from reticent.io.conversion import accent_forms as accent_forms
from reticent.io.conversion import fold as fold
from reticent.io.databases import fetch
from reticent.io.databases import is_database as is_database
from reticent.io.passwords import has_password as has_password
from reticent.io.passwords import masked as masked
from reticent.io.passwords import without_password as without_password
from reticent.io.passwords import write_private as write_private
from reticent.io.reading import ColumnSpec, read_copy
from reticent.io.reading import Layout as Layout
from reticent.io.reading import Reading as Reading
from reticent.io.reading import read_file as read_file
from reticent.models.design import MOST_COLUMNS as MOST_COLUMNS
from reticent.models.fitting import require_mbi as require_mbi
from reticent.models.releasing import ContingencyQuery as ContingencyQuery
from reticent.models.table import require_room as require_room
from reticent.testing import unlimited

if TYPE_CHECKING:
    from reticent.auditing.catalogue.cases import Outcome as Outcome
    from reticent.frontends.datasets import Dataset as Dataset
    from reticent.frontends.declared import Budget as Budget
    from reticent.frontends.declared import Declaration as Declaration
    from reticent.frontends.declared import DeclaredColumn as DeclaredColumn
    from reticent.frontends.declared import Key as Key
    from reticent.frontends.declared import Read as Read
    from reticent.frontends.declared import Unit as Unit
    from reticent.frontends.sql.parsing import unused as unused
    from reticent.publishing.bundles import problems as problems
    from reticent.publishing.bundles import publish as publish
    from reticent.publishing.bundles import read_manifest as read_manifest
    from reticent.publishing.bundles import to_csv as to_csv
    from reticent.publishing.bundles import unwritten as unwritten
    from reticent.publishing.diagnostics import diagnose as diagnose
    from reticent.publishing.plan_files import PlanFile as PlanFile
    from reticent.publishing.plans import ALPHA as ALPHA
    from reticent.publishing.plans import Plan as Plan
    from reticent.publishing.series import publish_series as publish_series
    from reticent.publishing.synthetic import Recipe as Recipe
    from reticent.publishing.synthetic import RecipeColumn as RecipeColumn
    from reticent.publishing.synthetic import as_file as as_file
    from reticent.publishing.synthetic import declared_query as declared_query
    from reticent.publishing.synthetic import estimated_rows as estimated_rows
    from reticent.publishing.synthetic import page_of as page_of
    from reticent.publishing.synthetic import write_rows as write_rows
    from reticent.serving.desk import Desk as Desk
    from reticent.serving.desk import Reply as Reply
    from reticent.serving.requests import BatchRequest as BatchRequest
    from reticent.serving.requests import QueryRequest as QueryRequest
    from reticent.serving.roster import Roster as Roster
    from reticent.serving.roster import Standing as Standing
else:
    # These load pydantic, SQLGlot or the audit's cases, which not every command should wait for.
    _ON_DEMAND = {
        "auditing.catalogue.cases": "Outcome",
        "frontends.datasets": "Dataset",
        "frontends.declared": "Budget Declaration DeclaredColumn Key Read Unit",
        "frontends.sql.parsing": "unused",
        "publishing.bundles": "problems publish read_manifest to_csv unwritten",
        "publishing.diagnostics": "diagnose",
        "publishing.plan_files": "PlanFile",
        "publishing.plans": "ALPHA Plan",
        "publishing.series": "publish_series",
        "publishing.synthetic": (
            "Recipe RecipeColumn as_file declared_query estimated_rows page_of write_rows"
        ),
        "serving.desk": "Desk Reply",
        "serving.requests": "BatchRequest QueryRequest",
        "serving.roster": "Roster Standing",
    }

    def __getattr__(name: str) -> object:
        for module, names in _ON_DEMAND.items():
            if name in names.split():
                return getattr(import_module(f"reticent.{module}"), name)
        raise AttributeError(f"The facade has no {name!r}.")


# Ledgers. Nothing here writes to one.


def datasets_in(ledger: Path) -> list[str]:
    return datasets.dataset_names(open_database(ledger, create=False)) if ledger.exists() else []


def declared_unit(ledger: Ledger) -> dict[str, Any]:
    """Who is protected, as the [unit] of a declaration would say it."""
    stored: dict[str, Any] = next(iter(ledger._account.state().declaration["units"].values()), {})
    size = "changes" if stored.get("replaced") else "contributions"
    return {size: stored.get("contributions"), "identifier": stored.get("identifier")}


def protected(ledger: Ledger) -> tuple[str, str]:
    """Whom a loss is of and, if that is only a person's period, what a whole person may lose."""
    per = ledger._account.state().declaration.get("per")
    return ledger._who.capitalize(), over_a_lifetime(ledger.total, per)


def check_rows(context: Context) -> None:
    """With periods, opening reads none of them."""
    context._curator.require_unchanged()


def last_entry(ledger: Ledger) -> int:
    return ledger._account.state().entries


def why_frozen(ledger: Ledger) -> str | None:
    return ledger._account.state().frozen


def owns_rows(ledger: Ledger, digests: Collection[str]) -> bool:
    """Whether a file, or rows, with any of these digests are under this dataset's budget."""
    with ledger._account.book() as book:
        return any(datasets.holds_digest(book, digest) for digest in digests)


def snapshot_of(ledger: Ledger, contents: Contents) -> str | None:
    with ledger._account.book() as book:
        for name, _ in book.state.snapshots:
            with suppress(LedgerError):
                return datasets.check_snapshot(book, contents, name)
    return None


def entry_for(ledger: Ledger, question: str | None) -> int | None:
    """The latest charge for a question, such as `question_of` gives."""
    with ledger._account.book() as book:
        return datasets.charge_for(book, question)


def as_kept(loss: PrivacyLoss) -> PrivacyLoss:
    """In the terms in which a ledger adds charges up. For a Gaussian total, those are rho."""
    return kept(loss)


def share_charged(ledger: Ledger, entries: Iterable[int]) -> Fraction:
    """The part of the total that these charges cost."""
    with ledger._account.book() as book:
        charges = (book.event(entry) or {} for entry in entries)
        cost = sum(loss_from_json(each["cost"]).amount for each in charges if "cost" in each)
        return Fraction(cost) / book.state.balance.total.amount if cost else Fraction(0)


# Files, as their curator sees them. None of this is private.


def digests_of(reading: Reading) -> tuple[str, ...]:
    """What a ledger would know these rows by, whatever their columns are called."""
    return contents_of({"": reading.source}, None).bare_digests


def examples_of(reading: Reading) -> tuple[int, dict[str, list[str]]]:
    """How many rows there are, and the first few values of each column, fit to be shown."""
    slots = {name: str(position) for position, name in enumerate(reading.columns)}
    first, examples = reading.source.frame(slots).head(200).collect(), {}
    for name, slot in slots.items():
        values = list(dict.fromkeys(map(str, first[slot].drop_nulls().to_list())))
        examples[name] = [text.shortened(text.visible(value), 24) for value in values[:3]]
    return reading.source.frame({}).collect().height, examples


def any_row(dataset: "Dataset", column: str, condition: str) -> bool:
    """Whether some row passes a condition in SQL on one column."""
    values = dataset.reading.source.frame({column: "value"}).unique().collect()
    rows = pl.DataFrame({column: values["value"]})
    exact = Context.compositor(rows, unit_of(contributions=1), unlimited())
    return bool(
        exact.sql(f"SELECT COUNT(*) FROM data WHERE {condition}").release().collect().item()
    )


def read_as(path: Path, layout: Layout, columns: Mapping[str, "DeclaredColumn"]) -> pl.DataFrame:
    """These columns of a file, by their declared types and codes for missing values."""
    specs = {name: ColumnSpec(c.type, missing=tuple(c.missing)) for name, c in columns.items()}
    source = read_file(path, layout, specs, only_declared=bool(specs)).source
    return source.frame({name: name for name in specs}).collect()


def columns_of_table(url: str, table: str | None) -> Reading:
    """A database's table, with none of its rows."""
    return read_copy(fetch(url, table, None, limit=0))


# Queries, before they are released. Nothing here reads a row or spends anything.


def budget_of(context: Context, **named: Any) -> PrivacyLoss:
    """The loss that an epsilon, a rho or a share of the total stands for."""
    return Named(**named).read(context._curator)[0] or loss_of()


def in_its_terms(context: Context, loss: PrivacyLoss) -> PrivacyLoss:
    """Under a Gaussian total, a loss is spoken of as a share."""
    return context._curator.account.balance().spoken(loss)


def stored_summary(query: Query) -> pl.DataFrame:
    """The summary of what `release(spend=False)` would give."""
    return choosing.described(query._curator, query._question.free_route(), 0.05)


def with_sql(query: Query, sql: str) -> Query:
    """Another query on the same table, with the same budget."""
    return replace(Context(query._curator).sql(sql), _budget=query._budget, _aim=query._aim)


def as_accurate(query: Query, summary: pl.DataFrame) -> Query:
    """With the budget at which, by itself, it has the error of its `summary` in a plan."""
    alone, wanted = query.summarize(0.05)["accuracy"][0], summary["accuracy"][0]
    if query._budget is None or not (alone and wanted) or alone == wanted:
        return query
    factor = Fraction(alone / wanted).limit_denominator(10**6)
    factor **= 2 if query._budget.measure == "rho" else 1
    return replace(query, _budget=replace(query._budget, amount=query._budget.amount * factor))


def question_of(query: ContingencyQuery) -> str:
    """What the ledger would file this table's charge under."""
    curator = query._curator
    prepared = query._job().prepare(curator, curator.budget_for(query._budget)[0])
    return curator.question(prepared.plan or "", prepared.price.cost)


def advising(context: Context, fresh: bool) -> AbstractContextManager[None]:
    """Around a release: if a fresh one fails after its charge, the error says how to finish it."""
    return advising_on_fresh(context._curator, fresh)


# Words, and the audit.


def in_digits(value: float | Fraction, digits: int = 3) -> str:
    """A number as a report writes it, to this many significant digits."""
    return text.written(text.significant(text.decimal(float(value)), digits))


def promise_of(loss: PrivacyLoss, population: int) -> list[str]:
    """The paragraphs of `PrivacyLoss.explain`, unwrapped."""
    return explain(loss.measure, loss.amount, loss.delta, 0.5, population)


def composition_advice(loss: PrivacyLoss, how: str) -> list[str]:
    """When Gaussian composition is the better choice for a total. `how` says how to choose it.

    Each of n counts has noise of sd sqrt(2)·n/epsilon if epsilons add, and of sqrt(n/2·rho) if not.
    """
    try:
        rho = float(kept(loss_of(loss.epsilon, loss.delta, composition="gaussian")).amount)
    except InvalidInputError:
        return []
    epsilon = float(loss.amount)
    added, gaussian = in_digits(math.sqrt(2) * 100 / epsilon), in_digits(math.sqrt(50 / rho))
    words = (
        f"Beyond about {round(epsilon**2 / (4 * rho))} separate queries, Gaussian composition "
        "gives less noise at this same guarantee. Each of 100 counts would have noise of about "
        f"{gaussian}, where adding epsilons gives {added}. For fewer queries, adding is better."
    )
    return [words + f" {how}" * (not isinstance(loss, GaussianTotal))]


def run_audit(
    self_test: bool, effort: int, seed: int, track: Callable[[list[Any]], Iterable[Any]]
) -> list["Outcome"]:
    """Examine each built-in case, or each broken one. `track` may show the progress."""
    from reticent.auditing.catalogue import cases, faults, measurements, models, queries

    sound = [measurements.measurement_cases, queries.query_cases, queries.quantile_cases]
    sound += [models.contingency_cases, models.estimator_cases]
    chosen = faults.fault_cases() if self_test else [case for family in sound for case in family()]
    return [cases.examine(case, effort, seed) for case in track(chosen)]
