"""What was typed into a form, and values written back as they would be typed."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime

from reticent import PrivacyLoss
from reticent.facade import Key, in_digits
from reticent_wizard.numerals import UnclearError, read_number, split_numbers

MOST_VALUES = 1000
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

    @contextmanager
    def _clearly(self, name: str) -> Iterator[None]:
        try:
            yield
        except UnclearError as error:
            self.refuse(name, str(error))

    def number(self, name: str, message: str, least: float = -1e300, most: float = 1e300) -> float:
        with self._clearly(name):
            value = read_number(self.text(name))
            if value is not None and least <= value <= most:
                return value
        self.refuse(name, message)
        return 1

    def count(self, name: str, message: str, most: int = 10**10) -> int:
        value = self.number(name, message, 1, most)
        if value % 1:
            self.refuse(name, message)
        return int(value)

    def value(self, name: str, text: str, kind: str) -> Key:
        with self._clearly(name):
            if (found := parse(text, kind)) is not None:
                return found
        self.refuse(name, f"“{text[:40]}” is not {_EXPECTED.get(kind, 'plain text')}.")
        return 0

    def items(self, name: str, kind: str = "string") -> list[str]:
        """One a line or, on a single line, with commas or semicolons between them."""
        text = self.text(name)
        if len(text) > 40_000:
            self.refuse(name, "This list is too long. Shorten it.")
            return []
        if kind in ("int", "float"):
            with self._clearly(name):
                return split_numbers(text, whole=kind == "int")
            return []
        lines = re.split(r"[\r\n]+", text)
        cells = lines if len(lines) > 1 else self._cells(name, text)
        return [cell.strip() for cell in cells if cell.strip()]

    def _cells(self, name: str, line: str) -> list[str]:
        marks = {",", ";"} & set(re.sub('"[^"]*"', "", line))
        if len(marks) > 1:
            self.refuse(
                name,
                "This list has both commas and semicolons. Use one kind between its items, "
                "and put double quotes around an item that holds either.",
            )
        return next(csv.reader([line], delimiter=min(marks, default=","), skipinitialspace=True))

    def listed(
        self, name: str, kind: str, message: str, items: list[str] | None = None
    ) -> list[Key]:
        """The distinct values of a list, in which "1 to 5" stands for each whole number."""
        values: list[Key] = []
        for item in self.items(name, kind) if items is None else items:
            if kind in ("int", "float") and len(ends := item.split(" to ")) == 2:
                first, last = (int(str(self.value(name, end, "int"))) for end in ends)
                step = 1 if first <= last else -1
                values += range(first, last + step, step)[: MOST_VALUES + 1]
            else:
                values.append(self.value(name, item, kind))
        if len(values) > MOST_VALUES:
            self.refuse(name, f"List at most {MOST_VALUES:,} values.")
        if not values:
            self.refuse(name, message)
        return list(dict.fromkeys(values))


def parse(text: str, kind: str) -> Key | None:
    """A value of a column's type, or None. An unclear number raises."""
    if kind in ("int", "float"):
        number = read_number(text)
        return number if kind == "float" or isinstance(number, int) else None
    if kind in ("date", "datetime"):
        with suppress(ValueError):
            return (date if kind == "date" else datetime).fromisoformat(text)
        return None
    return _FLAGS.get(text.lower()) if kind == "bool" else text


def written(value: Key) -> str:
    """A value in a sentence. Four digits may be a year, so they get no thousands mark."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and abs(value) >= 10_000:
        return f"{value:,}"
    return str(value)


def as_typed(values: list[Key]) -> str:
    """A list as `Form.items` would read it back."""
    texts = [str(value) for value in values]
    return ", ".join(
        '"' + text.replace('"', '""') + '"' if re.search('[,;"]', text) else text for text in texts
    )


def loss(value: PrivacyLoss) -> str:
    delta = f", delta {float(value.delta):.3g}" * bool(value.delta)
    return f"{value.measure} {in_digits(value.amount, 4)}{delta}"
