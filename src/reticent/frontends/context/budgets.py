"""What a query names to be paid with: a loss, a share of the total, or an accuracy."""

from dataclasses import dataclass, replace

from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss, in_terms_of, loss_of
from reticent.core.accounting.shares import plain
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, positive_int, rational
from reticent.frontends.reuse.routes import Aim


@dataclass(frozen=True)
class Named:
    loss: PrivacyLoss | None = None
    epsilon: Number | None = None
    delta: Number | None = None
    rho: Number | None = None
    share: Number | None = None
    accuracy: Number | None = None
    column: str | None = None
    group_size: int | None = None

    def read(self, curator: Curator) -> tuple[PrivacyLoss | None, Aim | None]:
        """A budget, an accuracy, or neither."""
        self._require_one()
        if any(x is not None for x in vars(self).values()) and curator.allocation:
            raise InvalidInputError(
                "This context's budget is already split over its releases.\n"
                "Call context.query() with no budget, or open the context without the split."
            )
        if self.accuracy is not None:
            return None, self._aim(self.accuracy)
        if self.share is not None:
            return self._part_of(curator.account.balance().total, self.share), None
        spelled = any(part is not None for part in (self.epsilon, self.delta, self.rho))
        budget = loss_of(self.epsilon, self.delta, self.rho) if spelled else self.loss
        if budget is not None:
            in_terms_of(curator.account.balance().total, budget)
        return budget and plain(budget), None

    def _require_one(self) -> None:
        amount = self.rho if self.epsilon is None else self.epsilon
        given = [x for x in (self.loss, amount, self.share, self.accuracy) if x is not None]
        is_odd = self.delta is not None or not isinstance(self.loss, PrivacyLoss)
        if len(given) > 1 or (self.loss is not None and is_odd):
            raise InvalidInputError(
                "A query takes one budget.\n"
                "Pass one of epsilon, rho, share and accuracy by name, or pass one PrivacyLoss."
            )
        if isinstance(self.loss, GaussianTotal):
            raise InvalidInputError(
                "Gaussian composition is for a dataset's total.\n"
                "Give the query a share= of that, or an accuracy=."
            )
        if self.accuracy is None and (self.column, self.group_size) != (None, None):
            raise InvalidInputError(
                "column and group_size say what an accuracy is of.\nGive one, or leave them out."
            )

    def _part_of(self, total: PrivacyLoss, share: Number) -> PrivacyLoss:
        """It takes the same share of delta, if it needs any and names none."""
        if not 0 < (part := rational(share, "share")) <= 1:
            raise InvalidInputError(
                f"share must be above 0 and at most 1, not {share}.\n"
                "For one hundredth of the total, pass 0.01."
            )
        delta = total.delta * part if self.delta is None else loss_of(1, self.delta).delta
        return replace(total, amount=total.amount * part, delta=delta)

    def _aim(self, accuracy: Number) -> Aim:
        if not 1e-30 < (error := rational(accuracy, "accuracy")) < 1e30:
            raise InvalidInputError(
                f"accuracy must be above 0 and below 1e30, not {accuracy}.\n"
                "Pass the largest error that you can accept, such as 20."
            )
        if not isinstance(self.column, str | None):
            raise InvalidInputError("column must be text.\nPass the name of a statistic.")
        size = None if self.group_size is None else positive_int(self.group_size, "group_size")
        if size and size > 10**30:
            raise InvalidInputError("group_size is too large.\nPass a guess at a group's rows.")
        delta = None if self.delta is None else loss_of(1, self.delta).delta
        return Aim(float(error), self.column, size, delta)
