"""Users' text made fit to show: every character visible, and no label without end."""

import re

_SPACING = re.compile(r"[\t\n\r\u2028\u2029]+")
# Controls, marks that reorder the text around them, lone surrogates and non-characters.
_HIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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


def label(key: object) -> str:
    if key is None:
        return "(missing)"
    text = shortened(visible(str(key)), 160)
    return text if text.strip() else "(blank)"


def heading(column: str) -> str:
    """A column's name as words: `response_rate` reads "Response rate"."""
    words = label(column.replace("_", " "))
    return words[0].upper() + words[1:] if words[:2].islower() else words
