"""Columns, constants and brackets."""

from sqlglot import exp

from reticent.core.plan.expressions import Column
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter.conversions import constant, read_number
from reticent.frontends.sql_adapter.refusals import unsupported
from reticent.frontends.sql_adapter.site import Rule, Site


def _column(site: Site) -> Typed:
    for part in site.args.values():
        if not isinstance(part, exp.Identifier):
            raise unsupported(part)
    name = site.scope.column(site.node.text("table") or None, site.node.name)
    return Typed(Column(name), site.scope.schema[name])


def _literal(site: Site) -> Typed:
    return constant(site.node.name) if site.node.is_string else read_number(site.node.name)


RULES: dict[str, Rule] = {
    "Column": Rule("this table", _column),
    "Literal": Rule("this is_string", _literal),
    "RawString": Rule("this", lambda site: constant(site.node.name)),
    "Boolean": Rule("this", lambda site: constant("this" in site.args)),
    "Null": Rule("", lambda site: constant(None)),
    "Paren": Rule("this", Site.arg),
}
