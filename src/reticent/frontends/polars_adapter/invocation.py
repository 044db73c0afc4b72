"""What an entry of the allow-list of functions is, and what it is given."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from reticent.base.errors import InvalidInputError
from reticent.frontends.polars_adapter.tree import Node, fields, unknown_form
from reticent.plan.expressions import Call, Expr, Literal, Option, Value


@dataclass(frozen=True)
class Invocation:
    """One use of a Polars function."""

    name: str
    args: list[Expr]
    lists: list[Node]
    """The inputs that list constants, not yet read."""
    options: Node

    def fields(self, *names: str) -> list[Node]:
        """The options, which must be exactly those named."""
        return fields(self.name, self.options, *names)

    def constant(self, index: int, what: str) -> Value:
        """The value of an argument that may not vary by row."""
        arg = self.args[index]
        if not isinstance(arg, Literal):
            raise InvalidInputError(
                f"The {what} of {self.name} must be a constant.\nPass a plain Python value."
            )
        return arg.value


@dataclass(frozen=True)
class Function:
    name: str
    """As the user writes it."""
    build: Callable[[Invocation], Expr]
    arity: Container[int] | None = (1,)
    """How many inputs it may have. None takes any number, and spreads selectors over them."""
    has_options: bool = False
    lists: Container[int] = ()
    """The positions of inputs that list constants."""
    output: str = ""
    """The output's name, where it is not that of the first input."""


def call(op: str, *args: Expr) -> Call:
    return Call(op, args)


def direct(name: str, op: str, *options: Option, arity: int | None = 1) -> Function:
    """A function that has no options of its own and is one of our operators."""
    counts = None if arity is None else (arity,)
    return Function(name, lambda use: Call(op, tuple(use.args), options), counts)


def pick(use: Invocation, choices: dict[str, Option], chosen: Node) -> Option:
    """Translate an option that has a fixed set of values."""
    if not isinstance(chosen, str) or chosen not in choices:
        raise unknown_form(use.name)
    return choices[chosen]
