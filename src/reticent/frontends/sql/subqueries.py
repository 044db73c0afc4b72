"""IN, EXISTS and subqueries of one value, which may read only the same person's rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Column, Expr, columns_of
from reticent.core.plan.tables import Unique
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import Frame, Named
from reticent.frontends.per_person import AGGREGATE, per_person
from reticent.frontends.reshaping import has_identifier
from reticent.frontends.sql.joining import apart, conjuncts, equated, join_on_values, side_by_side
from reticent.frontends.sql.parsing import aggregates_in, bare, unused, whole_number
from reticent.frontends.sql.relations import Known, Relation
from reticent.frontends.sql.within import described, in_order, ordinary, read_order
from reticent.frontends.sql_adapter.conversions import comparable
from reticent.frontends.sql_adapter.site import match_name, pointing_at, refusal
from reticent.frontends.windows import NOTHING, TRUE, is_present, only_if, op

_Pairs = list[tuple[Expr, Expr]]
_PLAIN = ("with_", "expressions", "from_", "joins", "where")


@dataclass(frozen=True)
class Opened:
    """A subquery whose FROM has been read."""

    rows: Relation | None
    """None for a UNION or the like."""
    clauses: Mapping[str, Any]
    result: Callable[[], Relation]
    """Its rows, if it reads no column from outside."""
    open: "Callable[[exp.Expression], Opened]"


def subqueries_in(nodes: Sequence[exp.Expression]) -> Iterator[exp.Expression]:
    def is_one(node: exp.Expr) -> bool:
        is_in = isinstance(node, exp.In) and bool(node.args.get("query"))
        return is_in or isinstance(node, exp.Exists | exp.Subquery)

    for node in nodes:
        found = node.walk(prune=lambda each: is_one(each) or isinstance(each, exp.Any | exp.All))
        yield from (each for each in found if isinstance(each, exp.Expression) and is_one(each))


def with_subquery(
    rows: Relation, node: exp.Expression, open_: Callable[[exp.Expression], Opened]
) -> Relation:
    """The rows, with a column that the node stands for from now on."""
    if node.sql() in rows.computed and not _needs_nulls_of_several(node):
        return rows
    with pointing_at(node):
        query = node.args["query"] if isinstance(node, exp.In) else node.this
        inner = open_(query)
        where, limit = inner.clauses.get("where"), inner.clauses.get("limit")
        if isinstance(node, exp.Exists) and limit and whole_number(limit.expression):
            inner = replace(inner, clauses={k: v for k, v in inner.clauses.items() if k != "limit"})
        tests = conjuncts(where.this) if where else []
        if inner.rows and any(_reads_outside(test, inner.rows) for test in tests):
            frame, value, known = _correlated(rows, node, inner, inner.rows, tests)
        elif isinstance(node, exp.In):
            frame, value, known = *_among(rows, node, inner.result()), Known()
        else:
            raise _mixing(rows)
        name = unused("subquery", frame.schema)
        frame = frame.select([*((n, Column(n)) for n in rows.frame.schema), (name, value)])
        frame = frame.as_bounded_as(rows.frame)
        return replace(rows, frame=frame, known={**rows.known, name: known}).having(node, name)


def _mixing(rows: Relation) -> InvalidInputError:
    fix = "JOIN a public table, or release the subquery first and write its value here"
    if name := rows.frame.identifier:
        fix = f"Tie it to the identifier, as in {name} IN (SELECT {name} ...) or WHERE "
        fix += f"b.{name} = a.{name}"
    return InvalidInputError(f"This subquery would read other people's rows.\n{fix}.")


def _reads_outside(test: exp.Expression, inner: Relation) -> bool:
    nodes = test.walk(prune=lambda each: isinstance(each, exp.Query))
    return any(
        match_name(x.table, inner.tables) is None if x.table else not inner.has(x.name)
        for x in nodes
        if isinstance(x, exp.Column)
    )


def _among(rows: Relation, node: exp.Expression, listed: Relation) -> tuple[Frame, Expr]:
    left = bare(node.this)
    values = [rows.value(x) for x in (left.expressions if isinstance(left, exp.Tuple) else [left])]
    if len(values) != len(listed.visible):
        raise InvalidInputError(
            "The two sides of IN have different numbers of columns.\nSelect one for each value."
        )
    columns = (listed.typed(column) for _, column in listed.visible)
    pairs = [
        (a.expr, b.expr) for x in zip(values, columns, strict=True) for a, b in [comparable(x)]
    ]
    frame, found = _matched(rows, listed.frame, pairs)
    unknown = [op("is_null", ours) for ours, _ in pairs]
    if len(pairs) > 1 and not _needs_nulls_of_several(node):
        return frame, found
    if len(pairs) > (1 if listed.frame.facts.stability is None else 2):
        raise InvalidInputError(
            "With nulls, IN of these several columns is neither true nor false for some rows.\n"
            "Write EXISTS or NOT EXISTS, with an equality for each column."
        )
    if listed.frame.facts.stability is None:
        public = evaluate(listed.frame.table)
        if public.is_empty():
            return frame, found
        unknown += [TRUE] * public[listed.visible[0][1]].has_nulls()
    elif len(pairs) > 1:
        # A row may or may not be listed if its person is there, and either side lacks the value.
        (ours, theirs), person = sorted(pairs, key=lambda x: _is_person(rows, listed.frame, x))
        frame, is_there = _matched(replace(rows, frame=frame), listed.frame, [person])
        lacking = listed.frame.filter(op("is_null", theirs))
        frame, lacks = _matched(replace(rows, frame=frame), lacking, [person])
        unknown = [op("and", is_there, op("is_null", ours)), lacks]
    return frame, op("case", found, TRUE, op("or", *unknown), NOTHING, op("not", TRUE))


def _needs_nulls_of_several(node: exp.Expression) -> bool:
    """Whether it is IN of several columns, in a place where null and false differ."""
    if not (isinstance(node, exp.In) and isinstance(bare(node.this), exp.Tuple)):
        return False
    test: exp.Expr = node
    while isinstance(test.parent, exp.And | exp.Or | exp.Paren):
        test = test.parent
    is_when = isinstance(test.parent, exp.If) and test.arg_key == "this"
    return not (is_when or isinstance(test.parent, exp.Where))


def _matched(rows: Relation, other: Frame, pairs: _Pairs) -> tuple[Frame, Expr]:
    """Whether the other table has a row with the same values. No row is repeated."""
    keys = _named([theirs for _, theirs in pairs], rows.frame)
    if other.facts.stability is None:
        other = other.select(keys)
        other = other.then(Unique(other.table))
    else:
        _require_person(rows, other, pairs)
        other = per_person(other, keys, [])
    flag = unused("found", {*rows.frame.schema, *other.schema})
    on = [(ours, Column(name)) for (ours, _), (name, _) in zip(pairs, keys, strict=True)]
    joined = join_on_values(rows.frame, other.with_columns([(flag, TRUE)]), [*on], "left", False)
    return joined, is_present(Column(flag))


def _correlated(
    rows: Relation,
    node: exp.Expression,
    opened: Opened,
    inner: Relation,
    tests: Sequence[exp.Expression],
) -> tuple[Frame, Expr, Known]:
    """It is worked out once for each combination of the outer values that it reads."""
    outer_tests = [test for test in tests if _reads_outside(test, inner)]
    for test in (test for test in tests if test not in outer_tests):
        for each in subqueries_in([test]):
            inner = with_subquery(inner, each, opened.open)
        inner = inner.filter(test)
    inner = apart(inner, rows, "inner")
    outside = [(name, column) for name, column in rows.visible if not inner.has(name)]
    both = replace(side_by_side(rows, inner), visible=[*inner.visible, *outside])
    pairs, others = [], []
    for test in outer_tests:
        if pair := equated(test, both, rows.frame, inner.frame):
            pairs.append(pair)
        else:
            others.append(both.value(test).expr)
    if isinstance(node, exp.Exists) and not others and _is_plain(opened.clauses):
        return *_matched(rows, inner.frame, pairs), Known()
    _require_person(rows, inner.frame, pairs)
    aggregates, finish = _wanted(node, opened.clauses, rows, both)
    read = {name for each in (*others, *aggregates) for name in columns_of(each)}
    if read & rows.frame.schema.keys():
        read |= {name for ours, _ in pairs for name in columns_of(ours)}
        shared: list[Named] = [(n, Column(n)) for n in rows.frame.schema if n in read]
        table = join_on_values(
            per_person(rows.frame, shared, []), inner.frame, pairs, "inner", False
        )
        for condition in others:
            table = table.filter(condition)
        pairs, nulls_equal = [(column, column) for _, column in shared], True
    else:
        table, nulls_equal = inner.frame, False
    named = _named([*(theirs for _, theirs in pairs), *aggregates], rows.frame, table)
    keys, results = named[: len(pairs)], named[len(pairs) :]
    on: _Pairs = [(ours, Column(name)) for (ours, _), (name, _) in zip(pairs, keys, strict=True)]
    frame = join_on_values(rows.frame, per_person(table, keys, results), on, "left", nulls_equal)
    return frame, *finish(frame, [name for name, _ in results])


_Finish = Callable[[Frame, list[str]], tuple[Expr, Known]]


def _is_plain(clauses: Mapping[str, Any]) -> bool:
    is_simple = clauses.keys() <= {*_PLAIN, "distinct"}
    return is_simple and not any(aggregates_in(*clauses.get("expressions", ())))


def _wanted(
    node: exp.Expression, clauses: Mapping[str, Any], rows: Relation, both: Relation
) -> tuple[list[Expr], _Finish]:
    """Aggregates of the rows that match, and what to make of their columns, null if none do."""

    def of(function: str, values: Expr) -> Expr:
        return Call(AGGREGATE, (values,), (function,))

    item, *more = (each.unalias() for each in clauses.get("expressions") or [exp.Star()])
    if isinstance(node, exp.Exists) and _is_plain(clauses):
        return [of("len", TRUE)], lambda _, names: (is_present(Column(names[0])), Known())
    if isinstance(node, exp.In) and _is_plain(clauses) and not more:
        equal = op("eq", *(x.expr for x in comparable([rows.value(node.this), both.value(item)])))
        verdict = of("max", op("case", equal, 2, op("is_null", equal), 1, 0))

        def is_in(_: Frame, names: list[str]) -> tuple[Expr, Known]:
            best = op("coalesce", Column(names[0]), 0)
            return only_if(op("ne", best, 1), op("eq", best, 2)), Known()

        return [verdict], is_in
    extra = clauses.keys() - _PLAIN
    calls = list(aggregates_in(item))
    if isinstance(node, exp.Subquery) and not more:
        if (
            not calls
            and extra == {"order", "limit"}
            and whole_number(clauses["limit"].expression) == 1
        ):
            x = both.value(item).expr
            keys = [_sorting_by(each, clauses) for each in clauses["order"].expressions]
            first = of("first", in_order(x, read_order(keys, both)))
            return [first], lambda _, names: (Column(names[0]), described(x, both).or_null())
        if calls and not extra:
            found = [ordinary(call, both) for call in calls]

            def value(frame: Frame, names: list[str]) -> tuple[Expr, Known]:
                result = Relation(frame, [], {}, {})
                for call, name, (label, _, known) in zip(calls, names, found, strict=True):
                    result = replace(result, known={**result.known, name: known})
                    x = (
                        op("coalesce", Column(name), 0)
                        if label.startswith("count")
                        else Column(name)
                    )
                    result = result.having(call, x)
                computed = result.value(item).expr
                return computed, described(computed, result)

            return [tree for _, tree, _ in found], value
    raise InvalidInputError(
        "This subquery reads the outer row in a form that is not supported.\n"
        "Write EXISTS (SELECT 1 ...), (SELECT an aggregate ...) or "
        "(SELECT x ... ORDER BY y LIMIT 1), with no GROUP BY."
    )


def _sorting_by(key: exp.Expression, clauses: Mapping[str, Any]) -> exp.Expression:
    """In ORDER BY, the position or the alias of the one item stands for it, before any column."""
    (item,), node = clauses["expressions"], bare(key.this)
    if (position := whole_number(node)) not in (None, 1):
        raise refusal(node, f"There is no item {position} in SELECT.\nUse 1, or name a column.")
    is_name = isinstance(node, exp.Column) and not node.table
    if position or (is_name and item.alias and match_name(node.name, [item.alias])):
        key = key.copy()
        key.set("this", item.unalias().copy())
    return key


def _require_person(rows: Relation, other: Frame, pairs: _Pairs) -> None:
    if not any(_is_person(rows, other, pair) for pair in pairs):
        raise _mixing(rows)


def _is_person(rows: Relation, other: Frame, pair: tuple[Expr, Expr]) -> bool:
    return has_identifier(rows.frame, [pair[0]]) and has_identifier(other, [pair[1]])


def _named(values: Sequence[Expr], *frames: Frame) -> list[Named]:
    taken = {name for frame in frames for name in frame.schema}
    return [(unused(f"value {i}", taken), each) for i, each in enumerate(values)]
