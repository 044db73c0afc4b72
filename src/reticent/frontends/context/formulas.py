"""Arithmetic on statistics within `select` or `agg`, which is done once they are released."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from reticent.core.errors import Explaining, InvalidInputError


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., "Formula"]:
    def method(self: "PrivateExpr", *others: object) -> "Formula":
        return Formula(function, (*others, self) if reflected else (self, *others))

    return method


def _method(name: str) -> Callable[..., "Formula"]:
    def method(self: "PrivateExpr", *args: object, **named: object) -> "Formula":
        return Formula(lambda x, *rest: getattr(x, name)(*rest, **named), (self, *args))

    method.__name__ = name
    method.__doc__ = f"Apply Polars' `Expr.{name}` to the noisy statistic. This is free."
    return method


@dataclass(frozen=True, eq=False)
class PrivateExpr(Explaining):
    """A statistic to be released with noise, or a formula of some. It goes in `select` or `agg`."""

    _naming: Callable[[str], str] | None = field(default=None, kw_only=True)
    _OTHERWISE = "Name the statistic, and compute this in .with_columns(...) after select or agg."

    def alias(self, name: str) -> Self:
        """Name the statistic's column in the result."""
        if not isinstance(name, str):
            raise InvalidInputError(f"An alias must be text, not {name!r}.")
        return replace(self, _naming=lambda _: name)

    @property
    def name(self) -> "Naming":
        """Change the name of each of its columns, as in Polars."""
        return Naming(self)

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __mod__ = _operator(operator.floordiv), _operator(operator.mod)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, True)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __neg__, __abs__ = _operator(operator.neg), _method("abs")
    add, sub, mul, truediv, pow = map(_method, ("add", "sub", "mul", "truediv", "pow"))
    round, round_sig_figs, floor, ceil = map(_method, ("round", "round_sig_figs", "floor", "ceil"))
    abs, sqrt, exp, log, log10, log1p = map(
        _method, ("abs", "sqrt", "exp", "log", "log10", "log1p")
    )
    cast, clip, fill_null, fill_nan = map(_method, ("cast", "clip", "fill_null", "fill_nan"))


@dataclass(frozen=True)
class Naming(Explaining):
    """The `.name` of a statistic, which changes the names of its columns."""

    _of: PrivateExpr
    _OTHERWISE = "Use .alias(name), .name.prefix(text), .name.suffix(text) or .name.map(function)."

    def map(self, function: Callable[[str], str]) -> PrivateExpr:
        """Name each column by calling `function` on its present name."""
        earlier = self._of._naming or str
        return replace(self._of, _naming=lambda name: function(earlier(name)))

    def prefix(self, prefix: str) -> PrivateExpr:
        """Put `prefix` before the name of each column."""
        return self.map(lambda name: f"{prefix}{name}")

    def suffix(self, suffix: str) -> PrivateExpr:
        """Put `suffix` after the name of each column."""
        return self.map(lambda name: f"{name}{suffix}")


@dataclass(frozen=True, eq=False)
class Formula(PrivateExpr):
    _function: Callable[..., pl.Expr]
    _operands: tuple[object, ...]

    def __repr__(self) -> str:
        return f"A formula of {next(statistics_in(self))!r}"


def statistics_in(item: object) -> Iterator[PrivateExpr]:
    if isinstance(item, Formula):
        yield from (each for operand in item._operands for each in statistics_in(operand))
    elif isinstance(item, PrivateExpr):
        yield item


def written(item: Any, column: Callable[[PrivateExpr], pl.Expr]) -> Any:
    """As an expression of the released columns."""
    if isinstance(item, Formula):
        return item._function(*(written(each, column) for each in item._operands))
    return column(item) if isinstance(item, PrivateExpr) else item


def name_of(item: object, usual: str) -> str:
    """A formula is named for its first statistic."""
    if isinstance(item, Formula):
        usual = name_of(next(x for x in item._operands if isinstance(x, PrivateExpr)), usual)
    return item._naming(usual) if isinstance(item, PrivateExpr) and item._naming else usual
