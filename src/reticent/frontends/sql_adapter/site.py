"""One node as its rule sees it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlglot import exp

from reticent.analysis.expression_operands import Typed
from reticent.base.errors import InvalidInputError
from reticent.base.types import Kind
from reticent.frontends.sql_adapter.refusals import construct, subquery
from reticent.frontends.sql_adapter.scope import Conventions, Scope


@dataclass(frozen=True)
class Site:
    """A node whose arguments have passed the allow-list."""

    node: exp.Expression
    args: Mapping[str, Any]
    """The arguments that are set."""
    scope: Scope
    translate: Callable[[exp.Expression], Typed]

    @property
    def conventions(self) -> Conventions:
        return self.scope.conventions

    def raw(self, name: str) -> Any:
        """A required argument, untranslated."""
        if name not in self.args:
            raise self.refusal("is missing an argument", "Add it.")
        return self.args[name]

    def arg(self, name: str = "this") -> Typed:
        return self.translate(self.raw(name))

    def items(self, name: str = "expressions") -> list[Typed]:
        return [self.translate(item) for item in self.raw(name)]

    def text(self, name: str, role: str) -> str:
        """An argument that must be constant text."""
        value = self.arg(name).constant
        if not isinstance(value, str):
            raise self.refusal(f"needs constant text as its {role}", "Write it in quotes.")
        return value

    def number(self, name: str, role: str) -> int | float:
        """An argument that must be a constant number."""
        x = self.arg(name)
        if not x.dtype.is_numeric or not isinstance(x.constant, int | float):
            raise self.refusal(f"needs a constant number as its {role}", "Write it in digits.")
        return x.constant

    def integer(self, name: str, role: str) -> int:
        """An argument that must be a constant integer."""
        x = self.arg(name)
        if x.kind is not Kind.INT or not isinstance(x.constant, int):
            raise self.refusal(f"needs a constant integer as its {role}", "Write it in digits.")
        return x.constant

    def word(self, name: str) -> str:
        """An argument that is a keyword such as YEAR, quoted or not, in upper case."""
        node = self.raw(name)
        return (node.name if isinstance(node, exp.Var) else self.text(name, "unit")).upper()

    def refusal(self, cause: str, fix: str) -> InvalidInputError:
        return InvalidInputError(f"{construct(self.node)} {cause}.\n{fix}")


class Rule(NamedTuple):
    """How to translate one kind of node."""

    args: str
    """Every argument that it handles, in order for a function that sqlglot does not know."""
    build: Callable[[Site], Typed]


def set_args(node: exp.Expression, allowed: Collection[str]) -> dict[str, Any]:
    """The arguments of a node that are set, provided that all of them are allowed."""
    args = {
        name: value
        for name, value in node.args.items()
        if value is not None and value is not False and not (isinstance(value, list) and not value)
    }
    for name, value in args.items():
        if isinstance(value, exp.Query):
            raise subquery()
        if name not in allowed:
            raise InvalidInputError(
                f'{construct(node)} with the argument "{name}" is not supported.\n'
                "Use a form that is listed in docs/sql-expressions.md."
            )
    return args
