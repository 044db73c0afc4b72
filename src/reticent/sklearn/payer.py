"""Which budget a fit is charged to, and who it protects."""

from dataclasses import dataclass, field
from uuid import uuid4

from reticent.accounting.composition import in_terms_of
from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import InvalidInputError, LedgerError
from reticent.base.exact import positive_int
from reticent.base.unit import Change, PrivacyUnit, Reach
from reticent.framework.distances import CHANGE_ONE, SYMMETRIC
from reticent.frontends.context.context import Context
from reticent.release.curator import Curator
from reticent.release.opening import Tracking, open_values


@dataclass(frozen=True)
class LeftBehind:
    """Stands for the context in a pickle, so that the copy cannot fit without paying."""

    token: str = field(default_factory=lambda: uuid4().hex, repr=False)
    """New in each pickle, so a cache that is keyed by one never serves another context's fit."""


def payer(context: object, asked: PrivacyLoss | None, changes: object) -> tuple[Curator, Reach]:
    if context is None:
        return _alone(asked, changes)
    if isinstance(context, LeftBehind):
        raise LedgerError(
            "This estimator was pickled, and its context's budget stayed behind.\n"
            "Fit in one process (n_jobs=None), or attach one with set_params(context=...)."
        )
    if not isinstance(context, Context):
        raise InvalidInputError("context must be a dp.Context.\nOpen one with its compositor.")
    if changes is not None:
        raise InvalidInputError(
            "The context already says what one person is.\nLeave out n_changes and n_samples."
        )
    curator = context._curator
    total = curator.account.balance().total
    if asked is not None and curator.allocation:
        raise InvalidInputError(
            "This context's budget is already split over its releases.\n"
            "Give the estimator no budget of its own, or open the context without the split."
        )
    if asked is not None:
        in_terms_of(total, asked)
    elif not (curator.allocation or total.unlimited):
        raise InvalidInputError(
            f"This estimator has no budget.\nPass {total.measure}=, "
            "or give the context split_evenly_over or split_by_weights."
        )
    return curator, _reach(_unit_of(context))


def _alone(asked: PrivacyLoss | None, changes: object) -> tuple[Curator, Reach]:
    """A budget of its own, for one fit."""
    if asked is None:
        raise InvalidInputError("This estimator has no budget.\nPass epsilon= or rho=.")
    rows = 1 if changes is None else positive_int(changes, "n_changes")
    unit = PrivacyUnit(rows, replaced=changes is not None)
    return open_values(None, {"words": str(unit)}, asked, None, Tracking()), _reach(unit)


def _unit_of(context: Context) -> PrivacyUnit:
    if (values := context._values) is not None:
        domain, metric = values.space
        if metric not in (SYMMETRIC, CHANGE_ONE):
            raise InvalidInputError(
                "A model protects rows, and this context protects a distance.\n"
                "Open it with dp.unit_of(contributions=...) or dp.unit_of(changes=...)."
            )
        # With a public size, a replaced row is counted as one removed and one added.
        sized = metric == SYMMETRIC and getattr(domain, "size", None) is not None
        return PrivacyUnit(int(values.distance) // (1 + sized), sized or metric == CHANGE_ONE)
    first, *others = (table.unit for table in context._curator.catalog.values())
    if others:
        raise InvalidInputError(
            "This context has several tables, and a fit cannot tell whose rows X holds.\n"
            "Use a context over the one table that the model is fitted to."
        )
    if first.identifier is not None:
        raise InvalidInputError(
            f'A value of "{first.identifier}" may have any number of rows, and a fit cannot tell '
            "whose each is.\nKeep at most k rows a person, and use a context with "
            "dp.unit_of(contributions=k)."
        )
    return first


def _reach(unit: PrivacyUnit) -> Reach:
    """A replaced row may vanish, by getting a missing value, even where lengths are public."""
    change = Change.REPLACE_IN_GROUP if unit.replaced else Change.ADD_OR_REMOVE
    return Reach(unit.contributions, unit.contributions, 1, change)
