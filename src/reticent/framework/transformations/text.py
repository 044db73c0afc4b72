"""From text to lines, records and columns.

The rows of a text are its lines that are not empty. Nothing is quoted or escaped, since one line
could then change how the next is read. Each line gives at most one row, by itself.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from reticent.core.errors import InvalidInputError
from reticent.core.exact import listed
from reticent.framework.core import Function, Partial, Transformation, misfit
from reticent.framework.distances import CHANGE_ONE, SYMMETRIC, Metric
from reticent.framework.domains import AtomDomain, Domain, VectorDomain, read_type
from reticent.framework.transformations.rows import read_rows

_TEXT = AtomDomain(str)
_TEXTS = VectorDomain(_TEXT)


@dataclass(frozen=True, repr=False)
class FrameDomain(Domain):
    """Dicts that have these columns of text, all of one length."""

    columns: tuple[str | int, ...]

    def member(self, value: Any) -> bool:
        return (
            isinstance(value, Mapping)
            and all(_TEXTS.member(value.get(name)) for name in self.columns)
            and len({len(value[name]) for name in self.columns}) == 1
        )

    def _holds(self, other: Domain) -> bool:
        return isinstance(other, FrameDomain) and set(self.columns) <= set(other.columns)

    def __repr__(self) -> str:
        return f"a frame with the columns {list(self.columns)}"


def make_split_lines(*, input_metric: Metric = SYMMETRIC) -> Transformation:
    """A transformation from one text to its lines, without their line ends.

    Empty lines are dropped. `input_metric` says how a person's lines are counted.
    """
    return _from_text("split_lines", input_metric, _lines, _TEXTS)


def make_split_records(
    separator: str, *, input_domain: Domain = _TEXTS, input_metric: Metric = SYMMETRIC
) -> Transformation:
    """A transformation that splits each line into its fields, at every `separator`.

    The white space around each field is removed.
    """
    _require_separator(separator)
    rows = read_rows("split_records", input_domain, input_metric)
    rows.atom(str)
    return rows.row_by_row(lambda lines: [_fields(line, separator) for line in lines], _TEXTS)


def make_split_dataframe(
    separator: str,
    col_names: Iterable[str | int],
    K: object = None,
    *,
    input_metric: Metric = SYMMETRIC,
) -> Transformation:
    """A transformation from a text with no header to a dict of columns of text.

    Each line is split at every `separator` into the columns `col_names`. A missing field is the
    empty text, and extra ones are dropped. `K` is not used.
    """
    _require_separator(separator)
    frame = _read_frame(listed(col_names))

    def split(text: str) -> dict[str | int, list[str]]:
        records = [_fields(line, separator) for line in _lines(text)]
        return {
            name: [record[at] if at < len(record) else "" for record in records]
            for at, name in enumerate(frame.columns)
        }

    return _from_text("split_dataframe", input_metric, split, frame)


def make_select_column(
    key: str | int, TOA: object = str, K: object = None, *, input_metric: Metric = SYMMETRIC
) -> Transformation:
    """A transformation that takes the column `key` from what `make_split_dataframe` gives.

    Its values are text, so `TOA` must be str. `K` is not used.
    """
    if read_type(TOA) is not str:
        raise InvalidInputError(
            f"A frame's columns hold text, not {TOA!r}.\n"
            "Select with TOA=str, then convert with dp.t.then_cast or then_cast_default."
        )
    frame = _read_frame([key])
    return _by_line("select_column", frame, input_metric, lambda c: list(c[key]), _TEXTS)


def then_split_lines() -> Partial:
    """The form of `make_split_lines` that takes its metric from the chain, after `>>`."""
    return _deferred("split_lines", lambda metric: make_split_lines(input_metric=metric))


def then_split_records(separator: str) -> Partial:
    """The form of `make_split_records` that takes its space from the chain, after `>>`."""
    return Partial(
        "then_split_records(...)",
        lambda domain, metric: make_split_records(
            separator, input_domain=domain, input_metric=metric
        ),
    )


def then_split_dataframe(
    separator: str, col_names: Iterable[str | int], K: object = None
) -> Partial:
    """The form of `make_split_dataframe` that takes its metric from the chain, after `>>`."""
    names = listed(col_names)
    return _deferred(
        "split_dataframe",
        lambda metric: make_split_dataframe(separator, names, input_metric=metric),
    )


def then_select_column(key: str | int, TOA: object = str, K: object = None) -> Partial:
    """The form of `make_select_column` that takes its metric from the chain, after `>>`."""
    return _deferred(
        "select_column", lambda metric: make_select_column(key, TOA, input_metric=metric)
    )


def _deferred(name: str, build: Function) -> Partial:
    return Partial(f"then_{name}(...)", lambda domain, metric: (domain, metric) >> build(metric))


def _by_line(
    name: str, domain: Domain, metric: Metric, function: Function, output: Domain
) -> Transformation:
    if metric not in (SYMMETRIC, CHANGE_ONE):
        needs = f"lines under {SYMMETRIC} or {CHANGE_ONE}"
        raise misfit(name, domain, metric, needs, "Count a person's lines with one of those.")
    return Transformation(domain, metric, function, lambda distance: distance, output, metric)


def _from_text(name: str, metric: Metric, function: Function, output: Domain) -> Transformation:
    """A replaced line may become empty, or cease to be, so it is one removed and one added."""
    step = _by_line(name, _TEXT, metric, function, output)
    if metric == CHANGE_ONE:
        return replace(step, _map=lambda distance: 2 * distance, output_metric=SYMMETRIC)
    return step


def _lines(text: str) -> list[str]:
    """An empty last line cannot be told from a final line feed, so no empty line is a row.

    Keeping the others would make one person's row depend on whether another's follows it.
    """
    # str.splitlines also breaks at form feeds and others, which would multiply a person's rows.
    return [row for line in text.split("\n") if (row := line.rstrip("\r"))]


def _fields(line: str, separator: str) -> list[str]:
    return [field.strip() for field in line.split(separator)]


def _require_separator(separator: object) -> None:
    if not isinstance(separator, str) or not separator:
        raise InvalidInputError(f'separator must be some text, such as ",", not {separator!r}.')


def _read_frame(names: list[Any]) -> FrameDomain:
    if not all(isinstance(n, str | int) for n in names) or not 0 < len(names) == len(set(names)):
        raise InvalidInputError(f"Columns need different names, text or integers, not {names!r}.")
    return FrameDomain(tuple(names))
