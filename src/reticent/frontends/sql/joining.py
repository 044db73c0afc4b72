"""JOIN, with ON or USING."""

from dataclasses import replace

import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Column, Expr, columns_of
from reticent.core.plan.tables import JoinKind
from reticent.core.plan.types import to_polars
from reticent.frontends.frame import Frame, public_table
from reticent.frontends.sql.parsing import bare, parts, unused
from reticent.frontends.sql.relations import Relation
from reticent.frontends.sql_adapter.conversions import comparable
from reticent.frontends.sql_adapter.site import pointing_at, refusal
from reticent.frontends.steps import join

_KINDS: dict[str, JoinKind] = {"": "inner", "INNER": "inner", "LEFT": "left", "LEFT OUTER": "left"}


def joined(left: Relation, right: Relation, node: exp.Expression) -> Relation:
    args = parts(node, "this side kind on using")
    words = " ".join(args[part] for part in ("side", "kind") if part in args).upper()
    if words not in _KINDS or ("on" in args) == ("using" in args):
        raise InvalidInputError(
            "This kind of join is not supported.\nUse JOIN or LEFT JOIN, with ON or USING."
        )
    how = _KINDS[words]
    if right.tables.keys() & left.tables.keys():
        raise InvalidInputError("Two tables have this name.\nGive each its own, with AS.")
    right = _apart(right, left, how)
    pairs: list[tuple[Expr, Expr]] = []
    merged = set()
    for name in args.get("using", ()):
        with pointing_at(name):
            merged.add(theirs := right.column(name.name))
            pairs.append((Column(left.column(name.name)), Column(theirs)))
    schema = {**left.frame.schema, **right.frame.schema}
    both = Relation(
        # Only its columns' types are read, until the frames are joined.
        public_table(pl.DataFrame(schema={name: to_polars(t) for name, t in schema.items()})),
        [*left.visible, *(each for each in right.visible if each[1] not in merged)],
        {**left.known, **right.known},
        {**left.tables, **right.tables},
    )
    afterwards = []
    for test in _conjuncts(args["on"]) if "on" in args else ():
        condition = both.value(test).expr
        if pair := _equated(test, both, left.frame, right.frame):
            pairs.append(pair)
        elif columns_of(condition) <= right.frame.schema.keys():
            right = replace(right, frame=right.frame.filter(condition))
        elif how == "inner":
            afterwards.append(condition)
        else:
            raise refusal(
                test,
                "A LEFT JOIN takes only equalities, and conditions on the table on its right.\n"
                "Move this one to WHERE or to a CASE.",
            )
    frame = _join(left.frame, right.frame, pairs, how)
    for condition in afterwards:
        frame = frame.filter(condition)
    return replace(both, frame=frame)


def _apart(right: Relation, left: Relation, how: JoinKind) -> Relation:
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
            names[column]: replace(known, keys=known.keys and (*known.keys, *unmatched))
            for column, known in right.known.items()
        },
        {
            table: {name: names[column] for name, column in columns.items()}
            for table, columns in right.tables.items()
        },
    )


def _conjuncts(condition: exp.Expression) -> list[exp.Expression]:
    found, pending = [], [condition]
    while pending:
        node = bare(pending.pop())
        if isinstance(node, exp.And):
            pending += [node.expression, node.this]
        else:
            found.append(node)
    return found


def _equated(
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


def _join(left: Frame, right: Frame, pairs: list[tuple[Expr, Expr]], how: JoinKind) -> Frame:
    if not pairs:
        raise InvalidInputError(
            "This join equates no column of one table with one of the other.\n"
            "Add an equality, as in ON a.x = b.x."
        )
    if left.facts.stability is None and right.facts.stability is not None:
        if how == "left":
            raise InvalidInputError(
                "A public table cannot be on the left of a LEFT JOIN with a private one.\n"
                "Put the private table first. To list every public key, add USING KEYS."
            )
        left, right, pairs = right, left, [(theirs, ours) for ours, theirs in pairs]
    return join_on_values(left, right, pairs, how, nulls_equal=False)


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
