"""Users' text made fit to show, and numbers cut down to the digits that mean something."""

import re
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

_SPACING = re.compile(r"[\t\n\r\u2028\u2029]+")
# Controls, marks that reorder the text around them, lone surrogates and non-characters.
_HIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

# A range narrower than this share of its size comes from floating point, not from noise.
_NEGLIGIBLE = Decimal("1e-8")


def visible(text: str) -> str:
    """The text on one line, with control characters spelled out."""
    return _HIDDEN.sub(lambda found: code_point(found[0]), _SPACING.sub(" ", text))


def code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def shortened(text: str, most: int) -> str:
    """Cut from the middle, since labels that are alike tend to differ at one end."""
    if len(text) <= most:
        return text
    tail = most // 3
    return f"{text[: most - tail - 1]}…{text[-tail:]}"


def label(key: object, missing: str = "(missing)") -> str:
    if key is None:
        return visible(missing)
    text = shortened(visible(str(key)), 160)
    return text if text.strip() else "(blank)"


def heading(column: str) -> str:
    """A column's name as words: `response_rate` reads "Response rate"."""
    words = label(column.replace("_", " "))
    return words[0].upper() + words[1:] if words[:2].islower() else words


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def decimal(value: float) -> Decimal:
    """The number that a float stands for, so that 0.1 + 0.2 is not rounded up past 0.3."""
    return Decimal(value if isinstance(value, int) else f"{value:.15g}")


def outward(low: Decimal, high: Decimal, *, whole: bool = False) -> tuple[Decimal, Decimal]:
    """Round a range outward, to the largest power of ten that fits in it three times.

    The result holds the range, and gains less than a third of its width at each end, unless
    it must be `whole`. A range of negligible width becomes one number.
    """
    if high - low <= _NEGLIGIBLE * max(abs(low), abs(high)):
        middle = (low + high) / 2
        exact = _to_place(middle, 0) if whole else significant(middle, 6, keep_whole=True)
        return exact, exact
    place = ((high - low) / 3).adjusted()
    if whole:
        place = max(place, 0)
    return _to_place(low, place, ROUND_FLOOR), _to_place(high, place, ROUND_CEILING)


def significant(value: Decimal, digits: int, *, keep_whole: bool = False) -> Decimal:
    """Round to some significant digits. `keep_whole` spares those before the decimal point."""
    place = value.adjusted() - digits + 1
    return _to_place(value, min(place, 0) if keep_whole else place).normalize()


def written(value: Decimal) -> str:
    """A number with thousands separators and a true minus sign."""
    size = abs(value)
    text = f"{size.normalize():e}" if size and not -7 <= size.adjusted() < 15 else f"{size:,f}"
    return f"−{text}" if value < 0 else text


def written_range(low: Decimal, high: Decimal, unit: str = "") -> str:
    ends = [low] if low == high else [low, high]
    return " to ".join(written(end) + unit for end in ends)


def _to_place(value: Decimal, place: int, rounding: str = ROUND_HALF_EVEN) -> Decimal:
    return value.scaleb(-place).to_integral_value(rounding).scaleb(place) + Decimal(0).scaleb(place)
