"""Which placeholder of a battery is the question, and which key of its tables holds the answers.

Only the figures are read, so placeholders may have any names.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import product

from reticent.charts.figures import Battery, Figure

_MOST_ANSWERS, _MOST_GROUPS = 12, 30

Key = tuple[str, frozenset[object]]
"""A key's name and its values."""


@dataclass(frozen=True)
class Roles:
    question: int | None
    """The place of the placeholder that runs down each chart. Each of the others makes charts."""
    answer: int | None
    """In a battery of histograms, the place of the key whose shares are stacked."""

    def grouping(self, figure: Figure) -> list[str]:
        return [key for place, key in enumerate(figure.keys) if place != self.answer]

    def groups(self, figure: Figure) -> list[tuple[object, ...]]:
        """The group of each row."""
        keys = [figure.frame[key].to_list() for key in self.grouping(figure)]
        return [tuple(key[row] for key in keys) for row in range(figure.frame.height)]


def places(battery: Battery) -> list[tuple[int, ...]]:
    """For each figure, which value of each placeholder made it."""
    return list(product(*(range(len(words)) for words in battery.placeholders.values())))


def roles(battery: Battery) -> Roles | None:
    """None where a compact chart would mislead, or be no shorter than the ordinary figures."""
    figures = battery.figures
    kinds = {tuple(measure.kind for measure in figure.measures) for figure in figures}
    if len(figures) < 2 or len(kinds) > 1 or kinds == {()} or not all(map(_is_plain, figures)):
        return None
    answer = _answer(battery) if kinds == {("count",)} else None
    found = Roles(None, answer)
    groups = [found.groups(figure) for figure in figures]
    for figure, each in zip(figures, groups, strict=True):
        answers = [0] * len(each) if answer is None else figure.frame[figure.keys[answer]].to_list()
        height, width = len(set(each)), len(set(answers))
        is_grid = height * width == len(set(zip(each, answers, strict=True))) == len(each)
        if not is_grid or height > _MOST_GROUPS or width > _MOST_ANSWERS:
            return None

    def stays(placeholder: int, feature: Callable[[int], Hashable]) -> bool:
        seen: dict[tuple[int, ...], Hashable] = {}
        return all(
            seen.setdefault(others(place, placeholder), feature(i)) == feature(i)
            for i, place in enumerate(places(battery))
        )

    def grouping(index: int) -> Hashable:
        return tuple(found.grouping(figures[index])), frozenset(groups[index])

    def columns(index: int) -> Hashable:
        return figures[index].keys, figures[index].measures

    # The question leaves the groups as they are. Of several such, it is one that renames a column.
    ranked = [
        (not stays(place, columns), len(words), -place)
        for place, words in enumerate(battery.placeholders.values())
        if len(words) > 1 and stays(place, grouping)
    ]
    if ranked:
        return Roles(-max(ranked)[2], answer)
    return None if answer is None else found


def others(place: tuple[int, ...], placeholder: int | None) -> tuple[int, ...]:
    return tuple(value for index, value in enumerate(place) if index != placeholder)


def _is_plain(figure: Figure) -> bool:
    """Subtotals, and the marks on counts that may be too high, need an ordinary figure.

    So do keys that cannot be matched from one figure to the next.
    """
    frame = figure.frame
    keys = (frame[key] for key in figure.keys)
    if any(key.dtype.is_nested() or (key.dtype.is_float() and key.is_nan().any()) for key in keys):
        return False
    biased = "biased_upward" in frame.columns and frame["biased_upward"].any()
    return figure.depth is None and not biased and frame.height > 0


def _answer(battery: Battery) -> int | None:
    """The last key that holds questions on one scale, or else the last of several keys."""
    figures = battery.figures
    widths = {len(figure.keys) for figure in figures}
    ranged = all(f"{figure.measures[0].name}_low" in figure.frame.columns for figure in figures)
    if len(widths) > 1 or not ranged or not battery.is_complete:
        return None
    width = widths.pop()
    for place in reversed(range(width)):
        if _shares_a_scale([_key(figure, place) for figure in figures]):
            return place
    return width - 1 if width > 1 else None


def _key(figure: Figure, place: int) -> Key:
    name = figure.keys[place]
    return name, frozenset(figure.frame[name].to_list()) - {None}


def _shares_a_scale(keys: Sequence[Key]) -> bool:
    """Whether two columns of different names have the same values."""
    return len({values for _, values in keys}) < len(set(keys))
