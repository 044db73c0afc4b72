"""Numbers as people type them, with thousands marks and decimal commas, alone or in a list.

Whatever could be read in two ways is refused, since a misread number would be paid for.
"""

import math
import re

_GAPS = " \u00a0\u202f\u2009'\u2019"
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(rf"([+-]?[1-9]\d{{0,2}}([,.{_GAPS}])\d{{3}}(?:\2\d{{3}})*)(?:([.,])(\d*))?")
_IN_LAKHS = re.compile(r"[+-]?[1-9]\d?(,\d\d)+,\d{3}(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d\d0")
_ITEM = re.compile(r'\s*"((?:[^"]|"")*)"|((?:[^,]|(?<=\d),(?=\d))+)')


class UnclearError(ValueError):
    """Its message says how to write what was meant."""


def read_number(text: str) -> int | float | None:
    """None if it is no number. It is whole wherever it can be."""
    text = text.strip().replace("−", "-")
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise UnclearError(
            f"“{text}” can be read in two ways. Write {text.replace('.', '')} or {float(text):g}."
        )
    if _PLAIN.fullmatch(text):
        digits = text
    elif (found := _GROUPED.fullmatch(text)) and found[2] != found[3]:
        digits = found[1].replace(found[2], "") + f".{found[4]}" * bool(found[4])
    elif _IN_LAKHS.fullmatch(text):
        digits = text.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(text):
        digits = text.replace(",", ".")
    else:
        return None
    if re.fullmatch(r"[+-]?\d{1,18}", digits):
        return int(digits)
    if not math.isfinite(number := float(digits)):
        return None
    return int(number) if not number % 1 and abs(number) < 2**53 else number


def split_numbers(text: str, whole: bool) -> list[str]:
    """The items of a list of numbers, some of which may have names, as in "1 = Men".

    Lines and semicolons part items. Otherwise a comma does, unless digits touch it on
    both sides. If the numbers are `whole`, such a comma cannot be a decimal mark.
    """
    if len(parts := re.split(r"[\r\n]+" + "|;" * ("=" not in text), text)) > 1:
        return [item for part in parts if part.strip() for item in _in_line(part.strip(), whole)]
    if not text.lstrip().startswith('"'):
        text = re.sub(r";\s*(?=-?\d[\d.,]*\s*=)", ", ", text)
    found = _ITEM.findall(text)
    items = [
        item for quoted, bare in found if (item := (bare or quoted.replace('""', '"')).strip())
    ]
    return [each for item in items for each in _parted(item, items, whole)]


def _in_line(line: str, whole: bool) -> list[str]:
    is_several = line.count("=") != 1 and re.search(r",\D", line)
    return split_numbers(line, whole) if is_several else [line]


def _parted(item: str, items: list[str], whole: bool) -> list[str]:
    if "=" in item:
        return re.split(r",(?=[-\d.]+\s*=)", item) if item.count("=") > 1 else [item]
    pieces = re.split(rf"(?<=\d)[,{_GAPS}](?=\d)", item)
    if len(pieces) == 1:
        return [item]
    is_grouped = bool(_GROUPED.fullmatch(item.replace("−", "-")) or _IN_LAKHS.fullmatch(item))
    # Nobody starts an item of a list with a needless zero.
    has_zeros = any(re.match(r"0\d", piece) for piece in pieces[1:])
    if is_grouped and (items[1:] or (has_zeros and not _is_run_of_thousands(item))):
        return [item]
    if not is_grouped and not whole and _DECIMAL_COMMA.fullmatch(item):
        with_commas = sum(bool(_DECIMAL_COMMA.fullmatch(each)) for each in items)
        if has_zeros or with_commas > 1 or (items[1:] and pieces[0] == "0"):
            return [item]
    elif " to " in item and has_zeros:
        return [item]
    elif not (is_grouped or has_zeros):
        return pieces
    raise UnclearError(
        f"“{item[:40]}” can be read in more than one way. Put a semicolon after each number, "
        "as in 1,5; 20,000;"
    )


def _is_run_of_thousands(item: str) -> bool:
    """As in 100,000,200,000."""
    return bool(re.search(r"\D000\D[1-9]", item))
