"""The answers behind a release. One that was kept without them gets them from its own files."""

import re
import tomllib
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp

from reticent.facade import Budget, InvalidInputError
from reticent_wizard.drafts import Answers, TableAnswers, Typed
from reticent_wizard.forms import as_typed
from reticent_wizard.synthetic import Offer
from reticent_wizard.workspace import ANSWERS, Kept, share_of

_KINDS = {"AVG": "mean", "SUM": "sum", "MEDIAN": "median", "QUANTILE": "quantiles"}
_TESTS = {"eq": "eq", "neq": "ne", "lt": "lt", "lte": "le", "gt": "gt", "gte": "ge", "in": "in"}
_QUOTED = r"""'[^']*'|"[^"]*\""""


def answers_of(kept: Kept) -> Answers:
    if answers := Answers.read(kept.folder / ANSWERS):
        return answers
    declared = kept.declared
    try:
        later = _of_recipe(kept) if kept.is_synthetic else _of_plan(kept)
    except (sqlglot.ParseError, AttributeError, LookupError, ValueError):
        raise InvalidInputError(
            f"Its {ANSWERS} is missing, and its plan is not one that the forms can show.\n"
            "Add its statistics again in step 2."
        ) from None
    columns = declared.columns.items()
    return Answers(
        file=Path(declared.source).name,
        path=declared.source if Path(declared.source).is_absolute() else "",
        headings=list(declared.columns),
        tables=[TableAnswers(headings=list(declared.columns), typed={"same": kept.address["key"]})],
        columns={name: {"missing": as_typed(c.missing)} for name, c in columns if c.missing},
        **later,
    )


def _budget(kept: Kept, budget: dict[str, float]) -> Typed:
    total = kept.ledger.total
    part = Budget.model_validate(budget).loss
    people = str(kept.declared.population or "")
    return {"people": people, "percent": f"{float(100 * share_of(part, total)):.6g}"}


def _of_recipe(kept: Kept) -> dict[str, Any]:
    recipe, ticks = kept.recipe, {}
    described = {"max_rows": str(recipe.max_rows or 1)}
    for column in recipe.columns:
        typed, suffix = {"way": "private"}, Offer(column.name, "").id
        if column.bounds:
            typed = {"way": "range", "low": str(column.bounds[0]), "high": str(column.bounds[1])}
        elif column.keys:
            typed = {"way": "listed", "keys": as_typed(column.keys)}
        ticks[f"use{suffix}"] = "on"
        described |= {name + suffix: text for name, text in typed.items()}
    budget = _budget(kept, recipe.budget.model_dump()) | {"algorithm": recipe.algorithm}
    return {"output": "rows", "ticks": ticks, "described": described, "budget": budget}


def _of_plan(kept: Kept) -> dict[str, Any]:
    plan, asked = tomllib.loads(kept.plan), {}
    budget = _budget(kept, plan["budget"]) | {"title": plan["title"]}
    budget["sample"] = "yes" if plan.get("sample") else "no"
    for position, entry in enumerate(plan["query"]):
        name = f"kept{kept.number}-{position}"
        # Such a plan matched text exactly. Asking just that again keeps its answers free.
        asked[name] = _form(entry["sql"]) | {"title": entry["title"], "case": "exact"}
        budget[f"weight-{name}"] = f"{entry.get('weight', 1):g}"
    return {"output": "statistics", "asked": asked, "budget": budget}


def _form(sql: str) -> Typed:
    # sqlglot knows neither the clause for keys nor aggregates with bounds.
    def readable(found: re.Match[str]) -> str:
        return f"BOUNDED_{found[1]}(" if found[1] else "HAVING" if found[2] else found[0]

    pattern = rf"{_QUOTED}|\b({'|'.join(_KINDS)})\(|(USING KEYS)"
    select: Any = sqlglot.parse_one(re.sub(pattern, readable, sql), "duckdb")
    width = len(select.args["group"].expressions) if select.args.get("group") else 0
    items = [item.unalias() for item in select.expressions]
    listed = select.args["having"].this.expressions if select.args.get("having") else []
    form = _aggregate(items[width:]) | {"groups": "listed" if listed else "private"}
    for n, item in enumerate(items[:width]):
        cases = item.args.get("ifs", [])
        if cases and item.this is None:
            cuts = [_text(case.this.expression) for case in cases[:-1]]
            form |= {"kind": "histogram", "column": cases[0].this.this.name}
            form["cuts"] = "; ".join(cuts)
            continue
        names = {_text(case.this): case.args["true"].name for case in cases}
        keys = dict.fromkeys(_text(row.expressions[n] if width > 1 else row) for row in listed)
        typed = [key if names.get(key, key) == key else f"{key} = {names[key]}" for key in keys]
        form |= {f"by{n}": (item.this if cases else item).name, f"keys{n}": as_typed([*typed])}
    if where := select.args.get("where"):
        tests = where.this.flatten() if isinstance(where.this, exp.And) else [where.this]
        for n, test in enumerate(tests):
            form |= {f"{name}{n}": text for name, text in _condition(test).items()}
    return {"passing": "50"} | form


def _aggregate(calls: list[Any]) -> Typed:
    first = calls[0]
    if isinstance(first, exp.Count):
        return {"kind": "people" if isinstance(first.this, exp.Distinct) else "count"}
    column, *rest = first.expressions
    form = {
        "kind": _KINDS[first.name.removeprefix("BOUNDED_")],
        "column": column.name,
        "range": "private",
    }
    if form["kind"] == "quantiles":
        ranks = (100 * float(_text(call.expressions[1])) for call in calls)
        form["percents"] = "; ".join(f"{rank:.10g}" for rank in ranks)
    if _text(rest[-1]) != "auto":
        form |= {"range": "given", "low": _text(rest[-2]), "high": _text(rest[-1])}
    return form


def _condition(test: Any) -> Typed:
    column = test.find(exp.Column).name
    if isinstance(test, exp.Is | exp.Not):
        is_present = isinstance(test, exp.Not) or test.args.get("negate")
        return {"where": column, "test": "present" if is_present else "missing"}
    value = (
        as_typed([*map(_text, test.expressions)]) if test.expressions else _text(test.expression)
    )
    return {"where": column, "test": _TESTS[test.key], "value": value}


def _text(value: Any) -> str:
    value = value.this if isinstance(value, exp.Cast) else value
    return str(value.this if value.is_string else value.sql().lower())
