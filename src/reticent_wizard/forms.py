"""Text in and out: what was typed into a form, and numbers and errors in everyday words."""

import csv
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

from reticent import PrivacyLoss
from reticent.facade import Key, in_digits

_MOST_VALUES = 1000
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_RUN = re.compile(r"(-?\d{1,18}) to (-?\d{1,18})")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_EXPECTED = {
    "int": "a whole number",
    "float": "a number, such as 12.5",
    "bool": "yes or no",
    "date": "a date, such as 2024-01-31",
    "datetime": "a time, such as 2024-01-31 09:30",
}


@dataclass
class Form:
    """Each reader notes its field's first mistake, and then gives a value of no meaning."""

    values: Mapping[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def text(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def column(self, name: str, columns: Collection[str]) -> str:
        """A column's name, in which a browser will have made each line break two characters."""
        sent = self.values.get(name, "")
        return sent if sent in columns else sent.replace("\r\n", "\n")

    def refuse(self, name: str, message: str) -> None:
        self.errors.setdefault(name, message)

    def number(self, name: str, message: str, least: float = -1e300, most: float = 1e300) -> float:
        value = parse(self.text(name), "float")
        if isinstance(value, int | float) and least <= value <= most:
            return value
        self.refuse(name, message)
        return 1

    def count(self, name: str, message: str, most: int = 10**10) -> int:
        value = self.number(name, message, 1, most)
        if value % 1:
            self.refuse(name, message)
        return int(value)

    def value(self, name: str, text: str, kind: str) -> Key:
        found = parse(text, kind)
        if found is None:
            self.refuse(name, f"“{text[:40]}” is not {_EXPECTED.get(kind, 'plain text')}.")
        return 0 if found is None else found

    def items(self, name: str) -> list[str]:
        """One a line or, on a single line, with commas between them."""
        text = self.text(name)
        if len(text) > 40_000:
            self.refuse(name, "This list is too long. Shorten it.")
            return []
        lines = re.split(r"[\r\n]+", text)
        cells = lines if len(lines) > 1 else next(csv.reader(lines, skipinitialspace=True))
        return [cell.strip() for cell in cells if cell.strip()]

    def listed(
        self, name: str, kind: str, message: str, items: list[str] | None = None
    ) -> list[Key]:
        """The distinct values of a list, in which "1 to 5" stands for each whole number."""
        values: list[Key] = []
        for item in self.items(name) if items is None else items:
            if kind in ("int", "float") and (run := _RUN.fullmatch(item)):
                values += range(int(run[1]), int(run[2]) + 1)[: _MOST_VALUES + 1]
            else:
                values.append(self.value(name, item, kind))
        if len(values) > _MOST_VALUES:
            self.refuse(name, f"List at most {_MOST_VALUES:,} values.")
        if not values:
            self.refuse(name, message)
        return list(dict.fromkeys(values))


def parse(text: str, kind: str) -> Key | None:
    """A value of a column's type, or None. Numbers are whole wherever they can be."""
    try:
        if kind in ("int", "float"):
            text = text.replace(",", "") if _GROUPED.fullmatch(text) else text.replace("−", "-")
            if re.fullmatch(r"-?\d{1,18}", text):
                return int(text)
            number = float(text)
            if not number % 1 and abs(number) < 2**53:
                return int(number)
            return number if kind == "float" and math.isfinite(number) else None
        if kind in ("date", "datetime"):
            return (date if kind == "date" else datetime).fromisoformat(text)
    except ValueError:
        return None
    return _FLAGS.get(text.lower()) if kind == "bool" else text


def as_typed(values: list[Key]) -> str:
    """A list as `Form.items` would read it back."""
    texts = [str(value) for value in values]
    return ", ".join(
        '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
        for text in texts
    )


_PLACE = re.compile(r"^In \S.*?\.toml, at [^:]*: ")
_OPTIONS = re.compile(
    r"\b([Ss]et) (separator|decimal|thousands|encoding|header_row|sheet|date_format)\b(=[0-9]+)?"
)


def loss(value: PrivacyLoss) -> str:
    delta = f", delta {float(value.delta):.3g}" * bool(value.delta)
    return f"{value.measure} {in_digits(value.amount, 4)}{delta}"


def plain(error: Exception | str, scratch: Path) -> str:
    """A message without the names of the wizard's own working files."""
    text = re.sub(re.escape(str(scratch)) + r"[/\\](upload-\w+[/\\])?", "", str(error))
    text = _OPTIONS.sub(r"\1 \2\3 under the reading options", _PLACE.sub("", text))
    text = text.replace("the reading options under [read]", "[read]")
    text = text.replace("header_row=", "header_row to ")
    return text.replace("header_row", "the header row").replace("date_format", "the date format")
