"""The library's messages, reworded so that what they advise can be done in the wizard."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

_REWORDINGS = [
    (r"^In \S.*?\.toml, at [^:]*: ", ""),
    (
        r"\b([Ss]et) (separator|decimal|thousands|encoding|header_row|sheet|date_format)\b(=\d+)?",
        r"\1 \2\3 under the reading options",
    ),
    (r"the reading options under \[read\]", "[read]"),
    ("header_row=", "header_row to "),
    ("header_row", "the header row"),
    ("date_format", "the date format"),
    (r"(?s)\nAt line \d+, column \d+:\n.*", ""),
    (
        r"Correct the query or the data, or pass fresh=True.*",
        "Correct the statistic or the file. To pay for a new answer to the same statistic, "
        "choose another share in step 3.",
    ),
    (
        r"Nothing is released until its curator calls unfreeze\.",
        "Ask whoever froze it to lift that.",
    ),
    (r"To see why, its curator can run: reticent check.*", "Choose it again in step 1 to see why."),
    (
        r"Correct them or the type, or list them under missing\.",
        "Correct the file or the type, or list them as codes for “no answer”.",
    ),
    (
        r"Add footer = .*",
        "Delete those rows from the file, or continue anyway if they are records.",
    ),
    (r"This SQL is too deeply nested.*", "This statistic is too large.\nList fewer groups."),
    (r"Raise contributions, or declare identifier.*", "Say that a column tells people apart."),
]
_CODE = re.compile(r"\bdp\.\w|\b[a-z_]+=(?:\.\.\.|True|False|[\s,.]|$)|\.\w+\(|(?<!\S)--[a-z]")
_SENTENCE = re.compile(r"(?<=[.?]) (?=[A-Z])")
_INSTEAD = "Change what you asked for, and try again."
_EXTRA = re.compile(r"""pip install ["']\.\[(\w+)\]["']""")
_READERS = {"excel": "fastexcel", "stats": "pyreadstat"}


def plain(error: Exception | str, scratch: Path, restart: str = "reticent wizard") -> str:
    """A message without the wizard's own working files, and without advice for a programmer."""
    text = re.sub(re.escape(str(scratch)) + r"[/\\](upload-\w+[/\\])?", "", str(error))
    for pattern, words in _REWORDINGS:
        text = re.sub(pattern, words, text)
    cause, *fixes = text.split("\n")
    if extra := _EXTRA.search(text):
        return (
            f"{cause}\nStop the wizard. {_install(extra[1])}\nThen start it again, with: {restart}"
        )
    kept = [" ".join(s for s in _SENTENCE.split(fix) if not _CODE.search(s)) for fix in fixes]
    return "\n".join([cause, *(list(filter(None, kept)) or [_INSTEAD] * bool(fixes))])


def _install(extra: str) -> str:
    """A reader needs no clone, and goes to the wizard's own Python, whichever pip is nearest."""
    if extra not in _READERS:
        return f'In a clone of Reticent, run: pip install ".[{extra}]"'
    pip = [sys.executable, "-m", "pip", "install"]
    uv = ["uv", "pip", "install", "--python", sys.executable]
    return f"Run: {command_line([*(pip if find_spec('pip') else uv), _READERS[extra]])}"


def command_line(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
