"""The steps of a query that follow its statistics. They act on noisy values, so they are free."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from reticent.core.errors import Explaining, InvalidInputError, ReticentError
from reticent.core.plan.expressions import Call
from reticent.core.plan.types import FLOAT
from reticent.frontends.context.arguments import flatten, to_columns
from reticent.frontends.context.formulas import PrivateExpr
from reticent.frontends.context.outputs import to_statistics
from reticent.frontends.context.query import Query
from reticent.frontends.context.statistics import Distribution
from reticent.frontends.frame import Named, public_table
from reticent.frontends.polars_adapter.tracking import Tracker, columns_read, selected
from reticent.io.frames import public_frame
from reticent.postprocess.distributions import distribution
from reticent.postprocess.forms import Rows
from reticent.postprocess.results import Ordering, Results, Values, computed
from reticent.postprocess.shown import DEPTH, Presentation

_Step: TypeAlias = Callable[[Results], Results]
_Arrange: TypeAlias = Callable[[Sequence[Results]], Results]
_ROW, _OTHER_ROW = "\0row", "\0other row"


def aggregated(query: Query, by: list[Named], items: list[Any]) -> "Aggregated":
    frame, keys = query._rows, [name for name, _ in by]
    plain = [x for x in items if not isinstance(x, PrivateExpr)]
    for item in plain:
        if not _expr(item).meta.is_literal(allow_aliasing=True) or len(plain) == len(items):
            raise InvalidInputError(
                f'"{to_columns([item], frame.schema)[0][0]}" has a value for each row, so it '
                "cannot be released.\nGroup by it, or take a statistic of it such as "
                ".dp.mean(bounds)."
            )
    step: _Step | None = None
    if found := next((x for x in items if isinstance(x, Distribution)), None):
        columns = to_columns([found._values], frame.schema)
        if len(items) > 1 or len(columns) > 1:
            raise InvalidInputError(
                "A distribution function has a row for each edge, so it stands alone.\n"
                "Take it of one column, and put other statistics in a query of their own."
            )
        ((name, values),), edges = columns, found._edges
        labels = tuple(map(str, range(len(edges) + 1)))
        by = [*by, (name, Call("bin", (values,), (tuple(edges.cast(float)), FLOAT, True, labels)))]
        items = [counts := found._counts.alias((found._naming or str)("cdf"))]
        step = partial(distribution, bins=name, counts=(counts._naming or str)(""), edges=edges)
        query = replace(query, _bins=public_table({name: list(labels)}).table)
    statistics, outputs = to_statistics(items, frame, keys)
    if not statistics and not by:
        raise InvalidInputError("The query asks for no statistic.\nAdd one, such as dp.len().")
    if outputs is not None:
        step = partial(_arranged, keys=keys, outputs=outputs)
    own = {each.name: getattr(query, each.name) for each in fields(query)}
    own["_aggregate"] = frame.aggregate(by, statistics, clip=query._clip)
    whole = Aggregated(**own)
    return replace(whole._then(step), _is_followed=False, _has_later_steps=False) if step else whole


def _arranged(rows: Results, keys: Sequence[str], outputs: Mapping[str, pl.Expr]) -> Results:
    found = {n: x for name, expr in outputs.items() for n, x in _computed(rows, expr.alias(name))}
    return rows.having({name: rows.columns[name] for name in keys} | found)


def _expr(item: object) -> pl.Expr:
    if isinstance(item, PrivateExpr):
        raise InvalidInputError(
            "These rows are released already, so they need no more noise.\n"
            "Use an ordinary Polars aggregate here, such as pl.col.len.mean()."
        )
    return (
        item
        if isinstance(item, pl.Expr)
        else pl.col(item)
        if isinstance(item, str)
        else pl.lit(item)
    )


def _computed(
    rows: Results, expr: pl.Expr, by: Sequence[pl.Expr] = ()
) -> Iterator[tuple[str, Values]]:
    """Its columns, with a value for each row."""
    names = selected(expr, rows.frame)
    if expr.meta.is_column_selection(allow_aliasing=True) and not by:
        sources = columns_read(expr, rows.frame)
        yield from zip(names, map(rows.columns.__getitem__, sources), strict=True)
        return
    inputs = [rows.columns[name] for name in columns_read(expr, rows.frame)]

    @cache
    def evaluate(signed: bool) -> pl.DataFrame:
        frame = pl.DataFrame({n: x.signed if signed else x.shown for n, x in rows.columns.items()})
        return frame.with_columns(expr.over(by) if by else expr)

    for place, name in enumerate(names):
        noise = Tracker(rows, place, by).noise(expr) if any(x.is_noisy for x in inputs) else None
        yield name, computed(inputs, noise, lambda signed: evaluate(signed)[name])  # noqa: B023


def _natively(rows: Results, frame: pl.DataFrame) -> Results:
    """What Polars made of the rows. A column keeps its interval only if it is unchanged."""
    exact = {name for name, each in rows.columns.items() if not each.is_noisy}
    kept = {
        name: each
        for name, each in rows.columns.items()
        if name in frame.columns and each.shown.equals(frame[name], check_dtypes=True)
    }

    def is_noisy(name: str, values: pl.Series) -> bool:
        """New text holds the names of columns. Any other type may be made into numbers again."""
        return name not in exact and (name in rows.columns or values.dtype != pl.String)

    columns = {
        name: kept.get(name) or Values(x, is_noisy(name, x)) for name, x in frame.to_dict().items()
    }
    is_aligned = frame.height == rows.height and exact <= kept.keys()
    return rows.having(columns) if is_aligned else Results(columns, frame.height).detached()


def _selected(rows: Results, exprs: Sequence[pl.Expr]) -> Results:
    frame = rows.frame.select(exprs)
    if frame.height == rows.height:
        return rows.having(dict(x for expr in exprs for x in _computed(rows, expr)))
    if frame.height != 1 or not rows.height:
        return _natively(rows, frame)
    whole = rows.having(dict(x for expr in exprs for x in _computed(rows, expr)))
    return whole.take(np.array([0])).detached()


def _chosen(rows: Results, choose: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Results:
    numbered = rows.frame.lazy().with_columns(pl.int_range(pl.len()).alias(_ROW))
    return rows.take(choose(numbered).collect()[_ROW].to_numpy())


def _choosing(name: str, **usual: object) -> Any:
    """A step that keeps some rows, or orders them."""

    def method(self: "Aggregated", *args: Any, **named: Any) -> "Aggregated":
        def step(rows: Results) -> Results:
            every = {"subset": rows.frame.columns} if name == "unique" and not args else {}
            return _chosen(rows, lambda x: getattr(x, name)(*args, **usual | every | named))

        return self._then(step)

    return _as_in_polars(method, name)


def _reshaping(name: str) -> Any:
    def method(self: "Aggregated", *args: Any, **named: Any) -> "Aggregated":
        return self._then(
            lambda rows: _natively(rows, getattr(rows.frame.lazy(), name)(*args, **named).collect())
        )

    return _as_in_polars(method, name)


def _as_in_polars(method: Callable[..., Any], name: str) -> Any:
    method.__name__ = name
    method.__doc__ = f"Apply Polars' `LazyFrame.{name}` to the noisy result. This is free."
    return method


class Aggregated(Query):
    """A query that has its statistics. Its steps take what those of a Polars lazy frame do."""

    _OTHERWISE = "Apply it to .release().collect(), which is free."

    filter, remove, drop_nulls, drop_nans = map(
        _choosing, ("filter", "remove", "drop_nulls", "drop_nans")
    )
    head, tail, limit, slice, reverse = map(
        _choosing, ("head", "tail", "limit", "slice", "reverse")
    )
    top_k, bottom_k = map(_choosing, ("top_k", "bottom_k"))
    sort, unique = _choosing("sort", maintain_order=True), _choosing("unique", maintain_order=True)
    pivot, unpivot, explode, cast = map(_reshaping, ("pivot", "unpivot", "explode", "cast"))
    fill_null, fill_nan, with_row_index = map(
        _reshaping, ("fill_null", "fill_nan", "with_row_index")
    )

    def select(self, *exprs: Any, **named: Any) -> "Aggregated":
        """Choose and compute columns of the noisy result. This is free."""
        return self._then(partial(_selected, exprs=list(map(_expr, flatten(exprs, named)))))

    def with_columns(self, *exprs: Any, **named: Any) -> "Aggregated":
        """Add or overwrite columns of the noisy result. This is free."""
        items = list(map(_expr, flatten(exprs, named)))

        def step(rows: Results) -> Results:
            rows.frame.lazy().with_columns(items).collect_schema()
            return rows.having(
                {**rows.columns, **dict(x for e in items for x in _computed(rows, e))}
            )

        return self._then(step)

    def rename(self, mapping: Mapping[str, str] | Callable[[str], str]) -> "Aggregated":
        """Rename columns of the result, by a dict or a function from old name to new."""

        def step(rows: Results) -> Results:
            names = rows.frame.rename(mapping).columns
            return rows.having(dict(zip(names, rows.columns.values(), strict=True)))

        return self._then(step)

    def drop(self, *columns: Any) -> "Aggregated":
        """Remove columns of the result."""
        return self._then(
            lambda rows: rows.having(
                {n: rows.columns[n] for n in rows.frame.drop(*columns).columns}
            )
        )

    def group_by(self, *by: Any, maintain_order: bool = True, **named: Any) -> Any:
        """Group the rows of the noisy result, to take ordinary aggregates of them for free."""
        return Regrouping(self, list(map(_expr, flatten(by, named))))

    def join(self, other: object, on: Any = None, how: Any = "inner", **named: Any) -> Any:
        """A public frame with every grouping column lists the keys, unless the join is `left`.

        Another query of this context shares this one's budget.
        """
        query, count = self, 1 + len(self._others)
        if isinstance(other, Query):
            if other._curator is not self._curator or any(
                x._rolled or x._wording.sets is not None for x in (self, other)
            ):
                raise InvalidInputError(
                    "Only a query of the same context, with no roll-up, can be joined.\n"
                    "Release each, and join what they collect."
                )
            query = replace(self, _others=(*self._others, other._statistics, *other._others))
            right = _arrangement(other)
        else:
            public = public_frame(getattr(other, "dataframe", lambda: other)())[0]
            names, by = flatten([on], {}), [each.name for each in self._written.by]
            is_open = not self._is_followed and self._written.keys is None and self._bins is None
            if how in ("inner", "right", "semi") and is_open and {*map(str, names)} == {*by}:
                query = replace(self, _aggregate=self.with_keys(public, by)._aggregate)
            right = lambda _: Results.public(public)  # noqa: E731
        left, options = _arrangement(self), {"on": on, "how": how, **named}
        return query._presenting(lambda x: _joined(left(x), right(x[count:]), options))

    def collect_schema(self) -> pl.Schema:
        """The names and types of its columns. In a batch, counts may be floats."""
        return self._tried(_arrangement(self)).frame.schema

    def _then(self, step: _Step) -> "Aggregated":
        earlier = _arrangement(self)
        return self._presenting(lambda answers: step(earlier(answers)))

    def _presenting(self, arrange: _Arrange) -> "Aggregated":
        self._tried(arrange)

        def guarded(answers: Sequence[Results]) -> Results:
            with _explained(partial(_failed, answers[0].frame)):
                return arrange(answers)

        shown = replace(self._presentation or Presentation(guarded), arrange=guarded)
        wording = replace(self._wording, apart=None)
        query = replace(self, _presentation=shown, _wording=wording)
        return replace(query, _is_followed=True, _has_later_steps=True)

    def _tried(self, arrange: _Arrange) -> Results:
        """On no rows, so that a mistake is refused before the charge."""
        catalog, has_sets = self._curator.catalog, self._wording.sets is not None
        blanks = [Results.blank(each, catalog, has_sets) for each in (self._written, *self._others)]
        if self._rolled:
            columns = list(blanks[0].columns.items())
            depth = Values(pl.Series(dtype=pl.Int64), source=DEPTH)
            columns.insert(len(self._written.by), (DEPTH, depth))
            blanks[0] = blanks[0].having(dict(columns))
        with np.errstate(all="ignore"), _explained(_refused):
            return arrange(blanks)


@dataclass(frozen=True, eq=False, repr=False)
class Regrouping(Explaining):
    """The noisy rows of a query in groups. What is computed of them is free."""

    _query: Aggregated
    _by: list[pl.Expr]
    _OTHERWISE = "Use .agg(...), .len(), .head(n) or .tail(n)."

    def agg(self, *exprs: Any, **named: Any) -> Aggregated:
        """Ordinary aggregates of the released rows in each group."""
        items, by = list(map(_expr, flatten(exprs, named))), self._by

        def step(rows: Results) -> Results:
            frame = rows.frame.group_by(by, maintain_order=True).agg(items)
            if any(dtype.is_nested() for dtype in frame.dtypes):
                return _natively(rows, frame).detached()
            keys = dict(x for expr in by for x in _computed(rows, expr))
            found = dict(x for expr in items for x in _computed(rows, expr, by))
            groups = Ordering(rows.height, [each.shown for each in keys.values()]).groups
            return rows.having(keys | found).take(np.sort(groups.order[groups.start])).detached()

        return self._query._then(step)

    def len(self, name: str = "len") -> Aggregated:
        """The number of released rows in each group, in a column called `name`."""
        return self.agg(pl.len().alias(name))

    def head(self, n: int = 5) -> Aggregated:
        """Keep the first `n` released rows of each group."""
        return self._keeping("head", n)

    def tail(self, n: int = 5) -> Aggregated:
        """Keep the last `n` released rows of each group."""
        return self._keeping("tail", n)

    def _keeping(self, end: str, n: int) -> Aggregated:
        def choose(frame: pl.LazyFrame) -> Any:
            return getattr(frame.group_by(self._by, maintain_order=True), end)(n)

        def step(rows: Results) -> Results:
            names = choose(rows.frame.lazy()).collect_schema()
            return _chosen(rows.having({n: rows.columns[n] for n in names}), choose)

        return self._query._then(step)


def _arrangement(query: Query) -> _Arrange:
    return query._presentation.arrange if query._presentation else lambda answers: answers[0]


def _joined(left: Results, right: Results, options: Mapping[str, Any]) -> Results:
    ours, theirs = (
        side.frame.with_columns(pl.int_range(pl.len()).alias(name))
        for side, name in ((left, _ROW), (right, _OTHER_ROW))
    )
    # Keys may be written as text for an enum, or as integers of another width.
    keys = [x for x in flatten([options["on"]], {}) if isinstance(x, str) and x in ours.columns]
    theirs = theirs.with_columns(_as_key(theirs[x], ours.schema[x]) for x in keys if x in theirs)
    order = "right_left" if options["how"] == "right" else "left_right"
    frame = ours.join(theirs, **{"maintain_order": order, **options})

    def taken(side: Results, name: str) -> Results:
        rows: Rows = (
            frame.get_column(name, default=pl.repeat(None, frame.height, eager=True))
            .cast(int)
            .fill_null(-1)
            .to_numpy()
        )
        return side.take(rows)

    first, second = taken(left, _ROW), taken(right, _OTHER_ROW).detached()
    suffix, columns = options.get("suffix", "_right"), {}
    for name, values in frame.drop(_ROW, _OTHER_ROW, strict=False).to_dict().items():
        own = first.columns.get(name) or second.columns.get(name)
        own = own or second.columns.get(name.removesuffix(suffix)) or Values(values)
        if not own.is_noisy:
            own = Values(values, source=own.source)
        elif not own.shown.equals(values):
            # It is a key, and has the other side's values in the rows that only that side has.
            own = Values(values, is_noisy=True)
        columns[name] = own
    return first.having(columns)


def _as_key(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A value that the type cannot hold is missing, and is not rounded to another key."""
    cast = values.cast(dtype, strict=False)
    if not (values.dtype.is_numeric() or values.dtype.is_temporal()):
        return cast
    return cast.zip_with(cast.cast(values.dtype, strict=False) == values, cast.clear(len(cast)))


@contextmanager
def _explained(error_for: Callable[[str], ReticentError]) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        if isinstance(error, ReticentError):
            raise
        raise error_for(str(error).partition("\n")[0]) from None


def _refused(cause: str) -> ReticentError:
    return InvalidInputError(
        f"A step after the statistics cannot run: {cause}\n"
        "It sees only the grouping columns and the statistics. Correct it, or move it before them."
    )


def _failed(values: pl.DataFrame, cause: str) -> ReticentError:
    error = ReticentError(
        f"A step after the statistics failed on their values: {cause}\n"
        "They are paid for, and this error holds them as .values. Compute the step from those."
    )
    vars(error)["values"] = values
    return error
