"""Fonts for users' text in a plot, so that no character is drawn as an empty box."""

from collections.abc import Iterator
from functools import cache

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from reticent.charts.text import code_point

_BUNDLED = "DejaVu Sans"


def drawable(text: str, weight: int) -> tuple[str, list[str]]:
    """The text, with characters that no installed font has spelled out, and the fonts it needs."""
    found = {character: _family(character, weight) for character in text}
    spelled = "".join(each if found[each] else code_point(each) for each in text)
    return spelled, list(dict.fromkeys([_BUNDLED, *filter(None, found.values())]))


@cache
def advance(character: str, weight: int) -> float:
    """How wide a character is when drawn, in ems."""
    family = _family(character, weight)
    if family is None:
        return sum(advance(each, weight) for each in code_point(character))
    font = get_font(findfont(FontProperties(family=[family], weight=weight)))
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


@cache
def _family(character: str, weight: int) -> str | None:
    having = (name for name in _families(weight) if ord(character) in _characters(name, weight))
    return next(having, None)


def _families(weight: int) -> Iterator[str]:
    yield _BUNDLED
    names = {
        font.name
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == weight
    }
    # The font of last resort has every character, as a box.
    yield from sorted(name for name in names if "lastresort" not in name.lower().replace(" ", ""))


@cache
def _characters(family: str, weight: int) -> frozenset[int]:
    try:
        path = findfont(FontProperties(family=[family], weight=weight), fallback_to_default=False)
        return frozenset(get_font(path).get_charmap())
    except (OSError, RuntimeError, ValueError):
        return frozenset()
