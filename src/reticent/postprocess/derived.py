"""The intervals of what is computed from noisy columns. The values are computed elsewhere."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import reduce
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.postprocess.forms import Form, Rows, Source, Spans, taken

Ends: TypeAlias = tuple[Floats, Floats]


class Mixing(IntEnum):
    """What a column adds up. Floors at 0 would bias that, so it is computed from signed counts."""

    NOTHING = 0
    COLUMNS = 1
    ROWS = 2


@dataclass(frozen=True, eq=False)
class Derived:
    ends: Callable[[float], Ends]
    form: Form | None = None
    """Present while it is linear in the released statistics."""
    mixing: Mixing = Mixing.NOTHING

    @staticmethod
    def of(source: Source) -> "Derived":
        def ends(alpha: float) -> Ends:
            found = source.estimate.margins(alpha)
            return found["low"].astype(np.float64), found["high"].astype(np.float64)

        return Derived(ends, Form.of(source))

    @staticmethod
    def exact(values: Floats) -> "Derived":
        return Derived(lambda _: (values, values), Form(values, {}))

    @staticmethod
    def linear(form: Form, mixing: Mixing) -> "Derived":
        def ends(alpha: float) -> Ends:
            radius = form.radius(alpha)
            return form.centres - radius, form.centres + radius

        return Derived(ends, form, mixing)

    @property
    def constant(self) -> Floats | None:
        return self.form.centres if self.form and not self.form.terms else None

    def take(self, rows: Rows) -> "Derived":
        def ends(alpha: float) -> Ends:
            low, high = self.ends(alpha)
            return taken(low, rows), taken(high, rows)

        return Derived(ends, self.form and self.form.take(rows), self.mixing)

    def through(self, monotone: Callable[[Floats], Floats]) -> "Derived":
        def ends(alpha: float) -> Ends:
            first, second = map(monotone, self.ends(alpha))
            return np.minimum(first, second), np.maximum(first, second)

        return Derived(ends, None, self.mixing)

    def sums(self, spans: Spans, average: bool = False) -> "Derived | None":
        if self.form is None:
            return None
        form = self.form.sums(spans)
        if average:
            form *= 1 / spans.sums(np.isfinite(self.form.centres).astype(np.float64))
        return Derived.linear(form, Mixing.ROWS)


_ARITHMETIC: dict[str, Callable[[Floats, Floats], Floats]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}
_MONOTONE: dict[str, Callable[..., Floats]] = {
    # An interval is for the value before rounding, and is widened later to hold the one after.
    "round": lambda x: x,
    "exp": np.exp,
    "log": lambda x, base: np.log(np.maximum(x, 0)) / np.log(base),
    "log1p": lambda x: np.log1p(np.maximum(x, -1)),
    "sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
    "clip": lambda x, low, high: np.fmin(np.fmax(x, low), high) + 0 * np.sign(x),
}


def applied(function: str, *operands: Derived | None) -> Derived | None:
    """None where an operand has no interval, or the function is not known to keep one."""
    known = [each for each in operands if each is not None]
    if not known or len(known) < len(operands):
        return None
    if function in _ARITHMETIC:
        return reduce(lambda x, y: _arithmetic(function, x, y), known)
    first, constants = known[0], [each.constant for each in known[1:]]
    if function not in _MONOTONE or any(each is None for each in constants):
        return None
    return first.through(lambda x: _MONOTONE[function](x, *constants))


def _arithmetic(function: str, x: Derived, y: Derived) -> Derived:
    apply, mixing = _ARITHMETIC[function], max(x.mixing, y.mixing)
    form = x.form and y.form and _form_of(function, x.form, y.form)
    if (left := x.constant) is not None and function != "divide":
        return replace(y.through(lambda each: apply(left, each)), form=form)
    if (right := y.constant) is not None:
        return replace(x.through(lambda each: apply(each, right)), form=form)
    if form:
        return Derived.linear(form, max(mixing, Mixing.COLUMNS))
    # A rate such as a / (a + b) stays between 0 and 1 only if its counts keep their floors.
    mixing = mixing if mixing is Mixing.ROWS else Mixing.NOTHING
    if function == "divide" and (top := x.form) and (bottom := y.form):
        return Derived(lambda alpha: _quotient(top, bottom, alpha), None, mixing)

    def ends(alpha: float) -> Ends:
        ours, (low, high) = x.ends(alpha / 2), y.ends(alpha / 2)
        corners = np.array([apply(*pair) for pair in product(ours, (low, high))])
        is_open = (function == "divide") & (low <= 0) & (high >= 0)
        return np.where(is_open, -np.inf, corners.min(0)), np.where(is_open, np.inf, corners.max(0))

    return Derived(ends, None, mixing)


def _form_of(function: str, x: Form, y: Form) -> Form | None:
    if function in ("add", "subtract"):
        return x + y * np.full_like(y.centres, 1 if function == "add" else -1)
    if not y.terms:
        return x * (y.centres if function == "multiply" else 1 / y.centres)
    return y * x.centres if function == "multiply" and not x.terms else None


def _quotient(top: Form, bottom: Form, alpha: float) -> Ends:
    """For the true ratio r, top - r·bottom is noise alone (Fieller's method).

    Its radius is at most that at the plain ratio, plus the denominator's times the distance from
    there. That bounds the distance wherever the denominator can be told from 0.
    """
    plain = np.nan_to_num(top.centres / bottom.centres, posinf=0, neginf=0)
    room = np.abs(bottom.centres) - bottom.radius(alpha)
    reach = np.where(room <= 0, np.inf, (top + bottom * -plain).radius(alpha) / room)
    return plain - reach, plain + reach


def chosen(choices: Sequence[Derived | None], which: NDArray[np.int64]) -> Derived | None:
    """Each row is that of the choice which it names."""
    known = [each for each in choices if each is not None]
    if len(known) < len(choices):
        return None

    def ends(alpha: float) -> Ends:
        low, high = np.array([x.ends(alpha) for x in known])[which, :, np.arange(len(which))].T
        return low, high

    forms = [each.form.where(which == at) for at, each in enumerate(known) if each.form]
    form = reduce(operator.add, forms) if len(forms) == len(known) else None
    return Derived(ends, form, max(each.mixing for each in known))
