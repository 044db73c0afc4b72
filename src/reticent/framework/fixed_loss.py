"""A release whose loss is fixed beforehand, such as a table query or a fit, as a measurement."""

import math
from fractions import Fraction
from typing import Any

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.framework.core import Function, Measurement, Space
from reticent.framework.distances import CHANGE_ONE, PURE, SYMMETRIC, ZCDP, Amount, approximate


def measurement_at(loss: PrivacyLoss, distance: int, space: Space, run: Function) -> Measurement:
    """The measurement of a function that costs at most `loss` for inputs `distance` apart.

    Tables that are k times as many rows apart are joined by k such steps. So the loss there is
    k·epsilon, or k²·rho (Bun and Steinke 2016). Nothing is claimed of them with a delta, nor under
    a metric in which the tables between may not exist.
    """
    measure = ZCDP if loss.measure == "rho" else PURE

    def bound(d_in: Fraction) -> Any:
        steps = math.ceil(d_in / distance)
        if steps > 1 and (loss.delta or space[1] not in (SYMMETRIC, CHANGE_ONE)):
            raise InvalidInputError(
                f"This was built for a d_in of {distance}, and says nothing of inputs further "
                "apart.\nBuild it for a larger privacy unit."
            )
        amount: Amount = loss.amount * steps ** (2 if measure == ZCDP else 1)
        amount = math.inf if steps and loss.unlimited else amount
        return (amount, loss.delta * steps) if loss.delta else amount

    return Measurement(*space, run, bound, approximate(measure) if loss.delta else measure)
