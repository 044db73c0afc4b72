"""A dataset's budget and history, for its curator."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Any, Self

import polars as pl

from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss, covers
from reticent.core.accounting.shares import Share
from reticent.core.errors import InvalidInputError, LedgerError, quoted
from reticent.core.exact import positive_int
from reticent.core.ledger import datasets
from reticent.core.ledger.account import Account, Book, read_label, rests_on_of
from reticent.core.ledger.appends import registered
from reticent.core.ledger.locations import open_database
from reticent.core.ledger.state import Balance, Event, State, loss_from_json, total_to_json
from reticent.core.plan.declaration import Partitions, declared_names
from reticent.core.plan.periods import Periods
from reticent.core.stages import holds_value, value_from_bytes
from reticent.engines.appending import Arrival, Shelf, append, closing
from reticent.engines.terms import contents_of, contents_of_values, digests_by
from reticent.frontends.verification import verify
from reticent.io.frames import as_private
from reticent.io.passwords import masked
from reticent.models.storing import from_plain, is_survey
from reticent.models.table import ContingencyTable
from reticent.postprocess.answers import ESTIMATOR, Answer, Answers
from reticent.postprocess.notes import stored_limits
from reticent.postprocess.result import Release
from reticent.postprocess.shown import Shown

_HISTORY = pl.Schema(
    {
        "entry": pl.Int64(),
        "time": pl.Datetime("us", "UTC"),
        "user": pl.String(),
        "action": pl.String(),
        "detail": pl.String(),
        "snapshot": pl.String(),
        "cost": pl.String(),
        "partitions": pl.List(pl.String()),
        "status": pl.String(),
        "rests_on": pl.List(pl.Int64()),
    }
)
_GAUSSIAN = ', composition="gaussian"'
RESTS_ON_RETRACTED = "rests on a retracted entry"


class Ledger:
    """The budget and history of one dataset, for its curator. No method spends any budget.

    This opens a dataset that already exists, without its data. To create one, pass `ledger=` and
    `dataset=` to `Context.compositor`. `context.ledger` gives the same object for an open context.

    Args:
        ledger: The path of a SQLite file, or a `postgresql://` URL.
        dataset: The name of the dataset in that ledger.
        user: Who is recorded in the history. The default is the login name.
    """

    def __init__(
        self, ledger: str | os.PathLike[str], dataset: str, *, user: str | None = None
    ) -> None:
        self._account = Account(open_database(ledger, create=False), dataset, user)
        self._account.state()

    @classmethod
    def _of(cls, account: Account) -> Self:
        opened = object.__new__(cls)
        opened._account = account
        return opened

    @property
    def total(self) -> PrivacyLoss:
        """The most that any one person may ever lose."""
        return self._account.balance().stated

    @property
    def spent(self) -> PrivacyLoss:
        """The most that any one person has lost so far."""
        balance = self._account.balance()
        return balance.spoken(balance.spent)

    @property
    def remaining(self) -> PrivacyLoss:
        """What a query on the whole table may still spend."""
        balance = self._account.balance()
        return balance.spoken(balance.remaining, is_left=True)

    @property
    def snapshots(self) -> list[str]:
        """The names of the snapshots, oldest first."""
        return [name for name, _ in self._account.state().snapshots]

    def budget(self) -> pl.DataFrame:
        """A frame of what is spent and what is left.

        The first row is for one person. If the dataset has partitions, a row follows for the
        queries of the whole table, and one for each partition.
        """
        balance = self._account.balance()
        rows: list[tuple[str, str | None, PrivacyLoss, PrivacyLoss]]
        rows = [(self._who, None, balance.spent, balance.remaining)]
        if balance.partitions:
            rows.append(("whole table", None, balance.whole, balance.remaining))
        for name, spent in sorted(balance.partitions.items()):
            rows.append(("partition", name, spent, balance.remaining_in(name)))
        figures = [_figures(balance, spent, left) for _, _, spent, left in rows]
        places = pl.DataFrame(
            [row[:2] for row in rows], {"scope": pl.String, "partition": pl.String}, orient="row"
        )
        return places.hstack(pl.DataFrame(figures))

    def history(self) -> pl.DataFrame:
        """A frame of every charge and every act of a curator, oldest first.

        Its columns are `entry`, `time`, `user`, `action`, `detail`, `snapshot`, `cost`,
        `partitions` and `status`. Once there has been reuse, `rests_on` lists the earlier entries
        that each answer drew on.
        """
        with self._account.book() as book:
            events = {entry: json.loads(text) for entry, text, _ in book.events()}
            retracted, state = book.state.retracted, book.state
        answered = {event["entry"] for event in events.values() if event["action"] == "answer"}

        def status(entry: int, charge: Event) -> str:
            if str(entry) in retracted:
                return "retracted"
            if any(str(each) in retracted for each in rests_on_of(charge)):
                return RESTS_ON_RETRACTED
            return "answer stored" if entry in answered else "no answer stored"

        rows = []
        for entry, event in events.items():
            # A share is of the total as it stood at the time.
            if event["action"] == "open":
                state = State.opened_by(event)
            elif event["action"] == "raise total":
                state = state.after(event, "")
            if event["action"] != "answer":
                who = entry, datetime.fromisoformat(event["time"]), event["user"], event["action"]
                is_charge = event["action"] == "charge"
                how = (status(entry, event), rests_on_of(event)) if is_charge else (None, None)
                rows.append((*who, *_details(event, state.balance), *how))
        history = pl.DataFrame(rows, _HISTORY, orient="row")
        return history if any("reuse" in x for x in events.values()) else history.drop("rests_on")

    def answer(self, entry: int) -> Any:
        """Give the stored answer of a charge, even if it was retracted.

        Args:
            entry: The number of the charge, from `release.entry` or `history()`.

        Returns:
            A `Release`, a contingency table or a plain value. Queries that were one charge, such
                as tables that agree, give a list of releases.
        """
        with self._account.book() as book:
            book.require_unfrozen()
            charge, stored = _charge(book, entry), book.answer(entry)
            words = book.state.declaration["words"]
            if (reason := book.state.retracted.get(str(entry))) is not None:
                words += f" RETRACTED: {reason}"
            for each in rests_on_of(charge):
                if (reason := book.state.retracted.get(str(each))) is not None:
                    words += f" It rests on entry {each}, which was RETRACTED: {reason}"
            balance = book.state.balance
        if stored is None:
            raise LedgerError(
                f"Entry {entry} has no stored answer.\n"
                "If its release was interrupted, run the same query again, without fresh=True, to "
                "finish it for free."
            )
        cost = balance.spoken(loss_from_json(charge["cost"]))
        within = balance.stated if rests_on_of(charge) else None
        if holds_value(stored):
            value = value_from_bytes(stored)
            if book.state.declaration["units"] and is_survey(value):
                return ContingencyTable(*from_plain(value), cost, words, True, entry)
            return value

        def shown(answer: Answer | Answers, position: int | None = None) -> list[Release]:
            if isinstance(answer, Answers):
                views = [
                    Shown(x, limits=n) for x, n in zip(answer.answers, answer.notes, strict=True)
                ]
            else:
                limits = stored_limits(charge["plan"], book.state.declaration, answer, position)
                views = [Shown(answer, limits=limits)]
            return [Release(view, cost, words, True, (entry,), within) for view in views]

        found = ESTIMATOR.from_bytes(stored)
        if isinstance(found, list):
            return [x for position, each in enumerate(found) for x in shown(each, position)]
        releases = shown(found)
        return releases if len(releases) > 1 else releases[0]

    def register_snapshot(
        self, data: object, name: str | None = None, *, label: str | None = None
    ) -> str:
        """Register new or corrected data, and give the name of its snapshot.

        The new snapshot draws on the same budget as the old ones, because the people are the same.

        Args:
            data: The table as `Context.compositor` takes it, or a dict of the dataset's tables.
            name: The name of the snapshot. By default it is numbered.
            label: Text that stands in for the digest of data that is too large to read each time.
        """
        if not self._account.database.durable:
            raise InvalidInputError("Snapshots need a durable ledger.\nOpen the data with ledger=.")
        state = self._account.state()
        if "every" in state.declaration:
            raise InvalidInputError(
                "A dataset with periods takes no snapshot.\n"
                "Append its new periods, or record a correction to an old one."
            )
        contents, details = self._contents(data, label), {}
        if (declared := state.declaration["partitions"]) and not isinstance(data, Mapping):
            details = digests_by(
                {"": as_private(data)}, declared[0], state.balance.partitions, contents
            )
        with self._account.book(write=True) as book:
            name = datasets.add_snapshot(book, contents, name, details)
            # Before the commit, so that a warning which is made an error registers nothing.
            if facts := _public_facts(book.state.declaration["units"]):
                warnings.warn(
                    f'A margin of "{book.dataset}" makes public {" and ".join(facts)}, exactly and '
                    "for free, in every snapshot. Comparing two snapshots can show who joined or "
                    "left, and no budget covers that. Release from this one only if those "
                    "changes are public too.",
                    stacklevel=2,
                )
            return name

    def append(self, data: object, *, through: date | str | None = None) -> list[str]:
        """Register data that has only gained partitions, and give the names of the new ones.

        The answers about old partitions stay free. If one of them has changed or gone, the data
        is refused: record that with `correct`.

        Args:
            data: The whole table, with the old partitions and the new.
            through: The last period to close. The default is the newest that has rows and has
                ended, and that date is then treated as public.
        """
        return self._append(Shelf.of(as_private(data)), through).added

    def correct(self, data: object, partition: date | str | int, reason: str) -> None:
        """Register a change to the rows of one partition.

        The partition keeps what it has spent, and its queries are paid for again. The answers about
        other partitions stay free.

        Args:
            data: The whole table, with the corrected rows.
            partition: The partition's value, or the first day of its period.
            reason: Why it changed, for the history.
        """
        self._append(Shelf.of(as_private(data)), correction=(partition, reason))

    def _append(
        self, shelf: Shelf, through: object = None, correction: tuple[object, str] | None = None
    ) -> Arrival:
        if not self._account.database.durable:
            raise InvalidInputError(
                "Appending needs a durable ledger.\nOpen the data with ledger=."
            )
        units = self._account.state().declaration["units"]
        if len(units) != 1 or _public_facts(units):
            raise InvalidInputError(
                "Appending is for one table, with no margin.\nRegister a snapshot instead."
            )
        contents = lambda table, whole: contents_of({"": table}, None, whole)  # noqa: E731
        return append(self._account, shelf, contents, through, correction)

    def add_partitions(self, values: Iterable[str | int | date]) -> None:
        """Declare more values of the partition column, such as a new wave."""
        with self._account.book(write=True) as book:
            declared = book.state.declaration["partitions"]
            if declared is None or "every" in book.state.declaration:
                raise InvalidInputError(
                    f'"{book.dataset}" has no partition column with listed values.\n'
                    "One can be declared only when a dataset is created."
                )
            datasets.add_partitions(
                book, declared_names(Partitions(declared[0], values, declared[1]))
            )

    def raise_total(self, total: PrivacyLoss, reason: str) -> None:
        """Raise the total budget, which weakens the promise to everyone in the dataset.

        From then on, open the dataset with the new total.

        Args:
            total: A `dp.loss_of(...)` above the present total, in the same measure and composition.
            reason: Why it was raised, for the history.
        """
        with self._account.book(write=True) as book:
            if book.state.declaration.get("funded"):
                raise InvalidInputError(
                    "This budget was paid for by another, and cannot grow.\n"
                    "Raise the total of the session that it came from, and partition again."
                )
            before = book.state.balance.stated
            gaussian = isinstance(before, GaussianTotal)
            comparable = isinstance(total, PrivacyLoss) and total.measure == before.measure
            comparable = comparable and isinstance(total, GaussianTotal) == gaussian
            if not comparable or total.unlimited or total == before or not covers(total, before):
                raise InvalidInputError(
                    f"The new total must be finite, and above {before} in the same terms.\n"
                    f"Pass dp.loss_of({before.measure}=..., delta=...{_GAUSSIAN * gaussian})."
                )
            book.append("raise total", **total_to_json(total), reason=read_label(reason, "reason"))

    def retract(self, entry: int, reason: str) -> None:
        """Mark a release as wrong, so that a repeat of its query is refused.

        Later queries no longer draw on its measurements. Nothing is refunded.

        Args:
            entry: The number of its charge, from `release.entry` or `history()`.
            reason: What was wrong, for the history.
        """
        with self._account.book(write=True) as book:
            _charge(book, entry)
            book.append("retract", entry=int(entry), reason=read_label(reason, "reason"))

    def freeze(self, reason: str) -> None:
        """Stop all releases in every process, stored answers included, and record the `reason`."""
        with self._account.book(write=True) as book:
            book.append("freeze", reason=read_label(reason, "reason"))

    def unfreeze(self, reason: str) -> None:
        """Allow releases again after `freeze`, and record the `reason`."""
        with self._account.book(write=True) as book:
            book.append("unfreeze", reason=read_label(reason, "reason"))

    def verify(
        self,
        data: object = None,
        *,
        snapshot: str | None = None,
        label: str | None = None,
        since: str | None = None,
    ) -> str:
        """Check the history, the totals and the stored answers, and give the newest hash.

        Args:
            data: If given, it is checked against the registered snapshot too.
            snapshot: Which snapshot `data` should be. The default is the newest.
            label: The label of `data`, if it was registered with one.
            since: A hash that an earlier call gave. Passing it shows that no entry was lost since,
                as one would be if an old backup were restored.

        Raises:
            LedgerError: If anything differs, or the budget is only in memory.
        """
        if not self._account.database.durable:
            raise LedgerError(
                "Tracking is off: this budget is in memory, and a restart would refill it.\n"
                "Open the data with ledger= and dataset=."
            )
        if since is not None and not re.fullmatch("[0-9a-f]{64}", str(since)):
            raise InvalidInputError(
                "since must be a hash that verify gave.\nPass all 64 characters."
            )
        contents = None if data is None else self._contents(data, label)
        if contents and (every := (declared := self._account.state().declaration).get("every")):
            with self._account.book() as book:
                known = registered(book)
            periods = Periods(declared["partitions"][0], every, ())
            closing(Shelf.of(as_private(data)), periods, known, through=max(known.versions))
        with self._account.book() as book:
            head = verify(book, since)
            if contents is not None:
                datasets.check_snapshot(
                    book, contents, snapshot and read_label(snapshot, "snapshot")
                )
        return head

    def __repr__(self) -> str:
        total = "" if isinstance(self.total, GaussianTotal) else f", of {self.total}"
        return (
            f'Ledger("{self._account.dataset}": {self._who} has lost at most {self.spent}{total})'
        )

    @property
    def _who(self) -> str:
        per = self._account.state().declaration.get("per")
        return f"one person's {per}" if per else "one person"

    def _contents(self, data: object, label: str | None) -> datasets.Contents:
        declared = self._account.state().declaration["units"]
        if not declared:
            return contents_of_values(data, label)
        tables = data if isinstance(data, Mapping) else {"": data}
        if len(tables) != len(declared) or (len(tables) > 1 and tables.keys() != declared.keys()):
            wanted = (
                f"the tables {quoted(declared)}, as a dict" if len(declared) > 1 else "one table"
            )
            raise InvalidInputError(f"A snapshot of this dataset is {wanted}.\nPass just that.")
        return contents_of({name: as_private(table) for name, table in tables.items()}, label)


def _public_facts(units: Mapping[str, Any]) -> list[str]:
    """What the margins give out without noise, in words."""
    facts = []
    for unit in units.values():
        lengths, keys = unit["public_lengths"], unit["public_keys"]
        facts += [f"the number of rows{f' by {quoted(by)}' if by else ''}" for by in lengths]
        facts += [f"which values of {quoted(by)} occur" for by in keys if by and by not in lengths]
    return list(dict.fromkeys(facts))


def _charge(book: Book, entry: int) -> Event:
    event = book.event(positive_int(entry, "entry"))
    if event is None or event["action"] != "charge":
        raise InvalidInputError(f"Entry {entry} is not a charge.\nFind its number in history().")
    return event


def _figures(balance: Balance, spent: PrivacyLoss, left: PrivacyLoss) -> dict[str, float]:
    """Under a Gaussian total, the noise of all releases together takes one part of delta."""
    sides = {"spent": balance.spoken(spent), "left": balance.spoken(left, is_left=True)}
    measure, figures = balance.stated.measure, {}
    for side, loss in sides.items():
        figures[f"{measure}_{side}"] = float(getattr(loss, measure))
        for_noise = balance.stated.delta - balance.total.delta
        is_here = bool(spent.amount) == (side == "spent")
        figures[f"delta_{side}"] = float(loss.delta + for_noise * is_here)
    shares = {f"share_{side}": float(x.share) for side, x in sides.items() if isinstance(x, Share)}
    return figures | shares


def _details(event: Event, balance: Balance) -> tuple[Any, ...]:
    """The detail, snapshot, cost and partitions. A digest is never among them."""
    detail: str | None
    match event["action"]:
        case "charge":
            cost = str(balance.spoken(loss_from_json(event["cost"])))
            return event["query"], event["snapshot"], cost, event["partitions"]
        case "open":
            detail = f"Total {balance.stated}. {event['declaration']['words']}"
        case "raise total":
            detail = f"Total {balance.stated}. {event['reason']}"
        case "snapshot" if "changed" in event:
            detail = f"Corrected: {event['reason']}" if "reason" in event else "Appended"
            return detail, event["name"], None, event["changed"]
        case "add analyst" | "allow analyst" if event["allowance"]:
            detail = f"{event['analyst']}: {balance.spoken(loss_from_json(event['allowance']))}"
        case _ if "analyst" in event:
            detail = (
                f"{event['analyst']}: {event['reason']}" if "reason" in event else event["analyst"]
            )
        case "retract":
            detail = f"Entry {event['entry']}. {event['reason']}"
        case _:
            detail = event.get("reason") or event.get("label")
            detail = detail and masked(detail)
    return detail, event.get("name"), None, event.get("partitions")
