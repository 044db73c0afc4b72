"""What the curator is told about how a file was read."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    all: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """The notes about what may have been misread, which `dp.scan` gives as warnings."""

    def add(self, note: str, *, doubt: bool = False) -> None:
        self.all.append(note)
        if doubt:
            self.doubts.append(note)


def shown(cell: str) -> str:
    """A cell as a message quotes it: short, and with control characters spelled out."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in cell[:40])
    return f'"{text}..."' if len(cell) > 40 else f'"{text}"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
