"""Numbers, losses and the library's messages, in everyday words."""

import re
from fractions import Fraction
from pathlib import Path

from reticent import PrivacyLoss
from reticent.charts.text import decimal, significant, written

_PLACE = re.compile(r"^In \S.*?\.toml, at [^:]*: ")
_OPTIONS = re.compile(
    r"\b([Ss]et) (separator|decimal|thousands|encoding|header_row|sheet|date_format)\b(=[0-9]+)?"
)


def number(value: float | Fraction, digits: int = 3) -> str:
    return written(significant(decimal(float(value)), digits))


def loss(value: PrivacyLoss) -> str:
    delta = f", delta {float(value.delta):.3g}" * bool(value.delta)
    return f"{value.measure} {number(value.amount, 4)}{delta}"


def plain(error: Exception | str, scratch: Path) -> str:
    """A message without the names of the wizard's own working files."""
    text = re.sub(re.escape(str(scratch)) + r"[/\\](upload-\w+[/\\])?", "", str(error))
    text = _OPTIONS.sub(r"\1 \2\3 under the reading options", _PLACE.sub("", text))
    text = text.replace("the reading options under [read]", "[read]")
    text = text.replace("header_row=", "header_row to ")
    return text.replace("header_row", "the header row").replace("date_format", "the date format")
