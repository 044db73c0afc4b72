"""Put a refusal in SQL's words, and point at its place."""

import re

from reticent.base.errors import InvalidInputError

# The layers below advise in Python's words. These replace their fixes, by a phrase of the cause.
_FIXES = {
    "this join of private tables": "Join them on the identifier of both.",
    "do not stand for the same people": "Declare the same identifier for both.",
    " steps.": "Use fewer joins and subqueries. A WITH table counts each time that it is used.",
    "too deeply nested": "Compute it in steps using WITH, or use IN (...) in place of a chain.",
    "The keys have no column": "Give USING KEYS a column for each item of GROUP BY.",
}
_WORDS = (
    (r"This SQL expression", "This SQL"),
    (r" at line \d+, column \d+, near .*", "."),
    (r"docs/sql-expressions\.md", "docs/sql.md"),
    (r"and a backslash before a quote", "and double a quote"),
    (r"TO_DATE\(text", "STRPTIME(text"),
    (r"^\.(\w+)\(\) ", lambda found: f"{found[1].upper().replace('MEAN', 'AVG')} "),
)
_REACH = 50


def explained(error: InvalidInputError, text: str, start: int | None) -> InvalidInputError:
    message = str(error)
    cause = message.partition("\n")[0]
    message = next((f"{cause}\n{fix}" for part, fix in _FIXES.items() if part in cause), message)
    for pattern, words in _WORDS:
        message = re.sub(pattern, words, message)
    return InvalidInputError(message if start is None else f"{message}\n{_place(text, start)}")


def _place(text: str, start: int) -> str:
    before, after = text[:start].rpartition("\n")[2], text[start:].partition("\n")[0]
    line, lead = text.count("\n", 0, start) + 1, before[-_REACH:]
    shown = "".join(each if each.isprintable() else " " for each in lead + after[:_REACH])
    return f"At line {line}, column {len(before) + 1}:\n  {shown}\n  {' ' * len(lead)}^"
