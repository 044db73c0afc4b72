"""JOIN, with ON, USING or equalities in WHERE."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Column, Expr, Literal, columns_of
from reticent.core.plan.tables import JoinKind
from reticent.core.plan.types import to_polars
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import Frame, Named, public_table
from reticent.frontends.per_person import per_person
from reticent.frontends.reshaping import union
from reticent.frontends.sql.calls import read_call
from reticent.frontends.sql.parsing import bare, parts, unused
from reticent.frontends.sql.relations import Relation
from reticent.frontends.sql_adapter.conversions import comparable
from reticent.frontends.sql_adapter.site import pointing_at, refusal
from reticent.frontends.steps import join
from reticent.frontends.windows import TRUE

_KINDS: dict[str, JoinKind] = {
    **dict.fromkeys(("", "INNER", "CROSS"), "inner"),
    **dict.fromkeys(("LEFT", "RIGHT", "FULL"), "left"),
    "SEMI": "semi",
    "ANTI": "anti",
}
_Pairs = list[tuple[Expr, Expr]]


def joined(
    left: Relation, right: Relation, node: exp.Expression, where: exp.Expression | None = None
) -> Relation:
    args = parts(node, "this side kind on using")
    words = " ".join(args[x] for x in ("side", "kind") if x in args).upper().removesuffix(" OUTER")
    conditions = len(args.keys() & {"on", "using"})
    if words not in _KINDS or conditions > 1 or not (conditions or _KINDS[words] == "inner"):
        raise InvalidInputError(
            "This kind of join is not supported.\nUse JOIN or LEFT JOIN, with ON or USING."
        )
    if left.public_left:
        raise InvalidInputError(
            "No join can follow a LEFT JOIN that has a public table on its left.\n"
            "Join the other tables first, in a subquery."
        )
    if right.tables.keys() & left.tables.keys():
        raise InvalidInputError("Two tables have this name.\nGive each its own, with AS.")
    how = _KINDS[words]
    left, right = (right, left) if words == "RIGHT" else (left, right)
    right = apart(right, left, how)
    merged = {}
    for name in args.get("using", ()):
        with pointing_at(name):
            merged[right.column(name.name)] = left.column(name.name)
    both = side_by_side(left, right)
    shown = [*right.visible, *left.visible] if words == "RIGHT" else both.visible
    both = replace(both, visible=[each for each in shown if each[1] not in merged])
    pairs: _Pairs = [(Column(ours), Column(theirs)) for theirs, ours in merged.items()]
    if not conditions:
        pairs = _implied(where, both, left.frame, right.frame)
    others, afterwards = right.frame, []
    for test in conjuncts(args["on"]) if "on" in args else ():
        condition = both.value(test).expr
        if pair := equated(test, both, left.frame, others):
            pairs.append(pair)
        elif words == "FULL":
            raise refusal(test, "A FULL JOIN takes only equalities.\nFilter each side before it.")
        elif columns_of(condition) <= others.schema.keys():
            others = others.filter(condition)
        elif how != "inner" and columns_of(condition) <= left.frame.schema.keys():
            pairs.append((condition, TRUE))
        else:
            afterwards.append(condition)
    if words == "FULL":
        return _full(both, left, others, pairs, merged)
    if left.frame.facts.stability is None and others.facts.stability and how == "left":
        both, how = replace(both, public_left=left.frame), "inner"
    frame = _join(left.frame, others, pairs, how, afterwards)
    return replace(left if how in ("semi", "anti") else both, frame=frame)


def _full(
    both: Relation, left: Relation, right: Frame, pairs: _Pairs, merged: Mapping[str, str]
) -> Relation:
    """A left join, and the rows on the right that it leaves out."""
    ours, theirs = left.frame.identifier, right.identifier
    if not (ours and theirs):
        raise InvalidInputError(
            "A FULL JOIN needs two tables with the identifier.\nUse JOIN or LEFT JOIN."
        )
    matched = _join(left.frame, right, pairs, "left", [])
    rest = _join(right, left.frame, [(b, a) for a, b in pairs], "anti", [])
    rest = rest.with_columns((n, Literal(None, t)) for n, t in left.frame.schema.items())
    either = {name: unused(f"{name} of either", matched.schema) for name in merged.values()}
    person = unused("identifier", [*matched.schema, *either.values()])
    frame = union(
        matched.with_columns(
            [(person, Column(ours)), *((x, Column(n)) for n, x in either.items())]
        ),
        rest.with_columns(
            [(person, Column(theirs)), *((either[a], Column(b)) for b, a in merged.items())]
        ),
    )
    known = {**both.known, **{name: each.or_null() for name, each in left.known.items()}}
    visible = [(name, either.get(column, column)) for name, column in both.visible]
    return replace(both, frame=frame, visible=visible, known=known)


def side_by_side(left: Relation, right: Relation) -> Relation:
    """The columns of both. Only their types can be read, until the frames are joined."""
    schema = {**left.frame.schema, **right.frame.schema}
    return Relation(
        public_table(pl.DataFrame(schema={name: to_polars(t) for name, t in schema.items()})),
        [*left.visible, *right.visible],
        {**left.known, **right.known},
        {**left.tables, **right.tables},
        left.most_rows or right.most_rows,
    )


def _implied(
    where: exp.Expression | None, both: Relation, left: Frame, right: Frame
) -> list[tuple[Expr, Expr]]:
    """The keys of a join with no condition: from WHERE, or else one that all rows share."""
    pairs: list[tuple[Expr, Expr]] = []
    for test in conjuncts(where) if where else ():
        # It may read a table that is still to come.
        with suppress(InvalidInputError):
            pairs += filter(None, [equated(test, both, left, right)])
    if not pairs and left.facts.stability and right.facts.stability:
        raise InvalidInputError("This JOIN has no condition.\nAdd ON a.x = b.x, or USING (x).")
    return pairs


def apart(right: Relation, left: Relation, how: JoinKind) -> Relation:
    """The right side, with no name in its frame that the left one has."""
    names, taken = {}, {*left.frame.schema, *right.frame.schema}
    for name in right.frame.schema:
        names[name] = unused(name, taken) if name in left.frame.schema else name
        taken.add(names[name])
    unmatched = (None,) if how == "left" else ()
    return Relation(
        right.frame.rename(names),
        [(name, names[column]) for name, column in right.visible],
        {
            names[column]: replace(
                known,
                keys=known.keys and (*known.keys, *unmatched),
                scores=known.scores and (*known.scores, *unmatched),
            )
            for column, known in right.known.items()
        },
        {
            table: {name: names[column] for name, column in columns.items()}
            for table, columns in right.tables.items()
        },
        right.most_rows,
    )


def conjuncts(condition: exp.Expression) -> list[exp.Expression]:
    found, pending = [], [condition]
    while pending:
        node = bare(pending.pop())
        if isinstance(node, exp.And):
            pending += [node.expression, node.this]
        else:
            found.append(node)
    return found


def equated(
    test: exp.Expression, both: Relation, left: Frame, right: Frame
) -> tuple[Expr, Expr] | None:
    """The value on the left and that on the right, if a test equates two such."""
    if not isinstance(test, exp.EQ):
        return None
    x, y = (each.expr for each in comparable([both.value(test.this), both.value(test.expression)]))
    for ours, theirs in ((x, y), (y, x)):
        sides = ((columns_of(ours), left), (columns_of(theirs), right))
        if all(columns and columns <= frame.schema.keys() for columns, frame in sides):
            return ours, theirs
    return None


def _join(left: Frame, right: Frame, pairs: _Pairs, how: JoinKind, tests: Sequence[Expr]) -> Frame:
    if not pairs and left.facts.stability and right.facts.stability:
        raise InvalidInputError(
            "This join equates no column of one table with one of the other.\n"
            "Add an equality, as in ON a.x = b.x."
        )
    pairs = pairs or [(TRUE, TRUE)]
    if how == "inner" and left.facts.stability is None and right.facts.stability is not None:
        left, right, pairs = right, left, [(theirs, ours) for ours, theirs in pairs]
    if how == "inner" or not tests:
        return reduce(Frame.filter, tests, join_on_values(left, right, pairs, how, False))
    # The matches are found for each combination of the values on the left that decide them.
    deciding = {name for each in (*tests, *dict(pairs)) for name in columns_of(each)}
    if not left.identifier:
        raise InvalidInputError(
            "Without an identifier, this join takes only equalities and conditions on one table.\n"
            "Move the others to WHERE or to a CASE."
        )
    read = [name for name in left.schema if name in deciding or name == left.identifier]
    matches = _join(
        per_person(left, [(n, Column(n)) for n in read], []), right, pairs, "inner", tests
    )
    names = {name: unused(f"{name} matched", [*left.schema, *right.schema]) for name in read}
    on: _Pairs = [(Column(name), Column(copy)) for name, copy in names.items()]
    frame = join_on_values(left, matches.rename(names), on, how, nulls_equal=True)
    return frame.drop(name for name in names.values() if name in frame.schema)


def join_on_values(
    left: Frame, right: Frame, pairs: list[tuple[Expr, Expr]], how: JoinKind, nulls_equal: bool
) -> Frame:
    """Join on copies of the keys, so that both sides keep their own columns unchanged."""
    taken = {*left.schema, *right.schema}
    names = [unused(f"join key {index}", taken) for index in range(len(pairs))]
    left = left.with_columns(zip(names, (ours for ours, _ in pairs), strict=True))
    right = right.with_columns(zip(names, (theirs for _, theirs in pairs), strict=True))
    on = [(name, name) for name in names]
    return join(left, right, on, how, nulls_equal=nulls_equal).drop(names)


# A public table on the left of a LEFT JOIN.
# Which of its rows have no match depends on everybody, so they never become rows of the plan.
# The join is an inner one, and the public table gives the keys. That is the same query, as long as
# no aggregate would have counted a row without a match.


def filter_public_left(rows: Relation, public: Frame, where: exp.Expression) -> Relation:
    for test in conjuncts(where):
        condition = rows.value(test).expr
        if not columns_of(condition) <= public.schema.keys():
            raise refusal(
                test,
                "After a LEFT JOIN from a public table, WHERE can test only that table.\n"
                "Move this condition to ON, or use a plain JOIN.",
            )
        public = public.filter(condition)
    return replace(rows, public_left=public)


def refuse_counting_unmatched(
    rows: Relation, public: Frame, aggregates: Sequence[exp.Expression]
) -> None:
    missing = (
        (n, Literal(None, t)) for n, t in rows.frame.schema.items() if n not in public.schema
    )
    unmatched = public.with_columns(missing)
    for node in aggregates:
        with pointing_at(node):
            call = read_call(node, rows)
            values = evaluate(unmatched.select([("x", call.values[0])]).table)["x"].drop_nulls()
            if call.function == "SUM" and (values.dtype.is_numeric() or values.dtype == pl.Boolean):
                values = values.filter(values.cast(pl.Float64) != 0)
            if len(values):
                raise InvalidInputError(
                    f"{call.function} would count the public rows that match no private one, and "
                    "which those are depends on everybody.\nGive it a column of the private table, "
                    "as in COUNT(b.x), or use a plain JOIN."
                )


def keys_of_public_left(rows: Relation, keys: Sequence[Named]) -> Frame | None:
    """The combinations that the public table has of those keys that read it alone."""
    if (public := rows.public_left) is None:
        return None
    own = [(name, key) for name, key in keys if columns_of(key) <= public.schema.keys()]
    return public_table(evaluate(public.select(own).table).unique()) if own else None
