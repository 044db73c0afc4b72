from reticent.engines.sql.expressions.site import Rule

RULES: dict[str, Rule] = {}
