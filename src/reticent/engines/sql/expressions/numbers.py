"""Arithmetic, by the type of its operands."""

from reticent.core.plan.types import Kind
from reticent.engines.sql.expressions import floats, integers
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import Sql


def _arithmetic(site: Site) -> Sql:
    rules = floats.RULES if site.subject.kind is Kind.FLOAT else integers.RULES
    return rules[site.call.op](site)


RULES: dict[str, Rule] = dict.fromkeys([*integers.RULES, *floats.RULES], _arithmetic)
