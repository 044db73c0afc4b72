"""What the service and its client both read: losses, public facts and releases, as JSON."""

import base64
from dataclasses import replace
from typing import Any

import polars as pl

from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss, in_terms_of
from reticent.core.accounting.shares import plain
from reticent.core.errors import InvalidInputError
from reticent.core.ledger.state import Balance, loss_from_json, loss_to_json
from reticent.core.plan import codec
from reticent.core.plan.declaration import Catalog, Declaration, PrivacyUnit
from reticent.core.plan.periods import Periods
from reticent.core.stages import pack, unpack
from reticent.frontends.frame import Frame, Hints
from reticent.postprocess import answers
from reticent.postprocess.estimates import Stacked
from reticent.postprocess.result import Release
from reticent.postprocess.rollups import RolledEstimate
from reticent.postprocess.sampling import Origin
from reticent.postprocess.shown import Shown

FORMAT_VERSION = 1

_TAGS = {
    **answers.TAGS,
    Stacked: "stacked parts order signed",
    RolledEstimate: "rolled aggregate family adjusted centres scales signed",
    PrivacyUnit: "unit contributions replaced identifier id_space limits lengths keys per",
    Periods: "periods column every names most_per_person",
    Hints: "hints bounds keys public max_rows max_groups labels scores exhaustive keys_in_python",
}


def figures_of(loss: PrivacyLoss, balance: Balance) -> dict[str, Any]:
    """For people and for programs. `exact` has it as fractions."""
    share = in_terms_of(balance.total, plain(loss)).amount / (balance.total.amount or 1)
    spoken = balance.spoken(plain(loss))
    amounts = {spoken.measure: float(spoken.amount), "delta": float(spoken.delta)}
    return {**amounts, "share": float(share), "words": str(spoken), "exact": loss_to_json(loss)}


def loss_of_figures(figures: dict[str, Any], balance: Balance) -> PrivacyLoss:
    return balance.spoken(loss_from_json(figures["exact"]))


def write_facts(catalog: Catalog, hints: Hints, balance: Balance, protects: str) -> str:
    """All that is public of a dataset, from which a client builds the same plans."""
    ((name, table),) = catalog.items()
    keys = {n: pl.DataFrame({"keys": x}, strict=False) for n, x in hints.keys.items()}
    public = {n: codec.to_json(x.table, rows=True) for n, x in hints.public.items()}
    types = {column: codec.to_json(dtype) for column, dtype in table.schema.items()}
    total = loss_to_json(balance.stated), balance.promise is not None
    said = replace(hints, keys=keys, public=public)  # type: ignore[arg-type]
    return _write([name, types, table.unit, table.periods, said, total, protects])


def read_facts(text: str) -> tuple[Catalog, Hints, PrivacyLoss, str]:
    name, types, unit, periods, said, (total, is_gaussian), protects = _read(text)
    schema = {column: codec.from_json(dtype) for column, dtype in types.items()}
    keys = {n: tuple(x.to_series()) for n, x in said.keys.items()}
    public = {n: Frame(codec.from_json(x), {}) for n, x in said.public.items()}
    loss = loss_from_json(total)
    loss = GaussianTotal(**vars(loss)) if is_gaussian else loss
    hints = replace(said, keys=keys, public=public)
    return {name: Declaration(schema, unit, periods)}, hints, loss, protects


def write_release(release: Release) -> str:
    """Its answers, without the steps that follow them, which the client has."""
    shown, origin = release._shown, release._origin
    plans = origin and [codec.to_json(x, rows=True) for x in (origin.query, origin.rows) if x]
    facts = loss_to_json(release.cost), release._entries, release._within is not None
    return _write([shown.answer, shown.others, shown.rolled, shown.limits, plans, *facts])


def read_release(text: str, catalog: Catalog, balance: Balance, protects: str) -> Release:
    answer, others, rolled, limits, plans, cost, entries, draws_on_others = _read(text)
    shown = Shown(answer, None, (), rolled, limits, others)
    origin = Origin(catalog, *map(codec.from_json, plans)) if plans else None
    within = balance.stated if draws_on_others else None
    paid = balance.spoken(loss_from_json(cost))
    return Release(shown, paid, protects, True, entries, within, origin)


def write_frame(frame: pl.DataFrame) -> str:
    return _write([pl.DataFrame(frame.to_dict())])


def read_frame(text: str) -> pl.DataFrame:
    return pl.DataFrame(*_read(text))


def _write(value: list[Any]) -> str:
    return base64.b64encode(pack([FORMAT_VERSION, *value], _TAGS)).decode()


def _read(text: str) -> list[Any]:
    version, *value = unpack(base64.b64decode(text), _TAGS)
    if version > FORMAT_VERSION:
        raise InvalidInputError("The service runs a newer Reticent.\nUpgrade to connect to it.")
    return list(value)
