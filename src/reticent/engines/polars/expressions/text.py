"""Text. Patterns are constants that have been compiled once already."""

import re
from functools import cache

import polars as pl

from reticent.engines.polars.expressions.site import Rule, Site

_LONGEST = 2**40
"""Longer than any text, and short enough that an offset plus a length cannot wrap."""


def _position(count: pl.Expr) -> pl.Expr:
    return count.clip(-_LONGEST, _LONGEST)


def _slice(site: Site) -> pl.Expr:
    x, offset, length = site.args
    length = length.fill_null(2 * _LONGEST)
    part = x.str.slice(_position(offset), length.clip(0, 2 * _LONGEST))
    return pl.when(length >= 0).then(part)


def _concat(site: Site) -> pl.Expr:
    separator, skip_nulls = site.options
    return pl.concat_str(site.args, separator=separator, ignore_nulls=skip_nulls)


def _contains(site: Site) -> pl.Expr:
    pattern, is_regex = site.options
    return site.x.str.contains(pattern, literal=not is_regex)


def _strip(site: Site) -> pl.Expr:
    characters, start, end = site.options
    x = site.x.str.strip_chars_start(characters) if start else site.x
    return x.str.strip_chars_end(characters) if end else x


def _replace_text(site: Site) -> pl.Expr:
    pattern, is_regex, replacement, every = site.options
    replace = site.x.str.replace_all if every else site.x.str.replace
    # Older Polars takes a plain pattern for a literal, and then leaves $1 as it is.
    grouped = f"(?:{pattern})" if is_regex and re.fullmatch(r"[^\\()\[\]]*", pattern) else pattern
    return replace(grouped, replacement, literal=not is_regex)


def _lowercase(site: Site) -> pl.Expr:
    x = site.x
    if _misplaces_final_sigma():
        cased, skipped = r"[\p{Cased}--\p{Case_Ignorable}]", r"\p{Case_Ignorable}*"
        # Twice, since a match takes up the next letter, which may be a sigma too.
        for _ in range(2):
            x = x.str.replace_all(f"Σ({skipped}{cased})", "σ${1}")
        x = x.str.replace_all(f"({cased}{skipped})Σ", "${1}ς").str.replace_all("Σ", "σ")
    return x.str.to_lowercase()


@cache
def _misplaces_final_sigma() -> bool:
    """Older Polars looks at the wrong letters to tell whether a sigma ends a word."""
    return bool(pl.Series(["aΣ"]).str.to_lowercase().item() != "aς")


RULES: dict[str, Rule] = {
    "concat": _concat,
    "contains": _contains,
    "starts_with": lambda site: site.x.str.starts_with(site.args[1]),
    "ends_with": lambda site: site.x.str.ends_with(site.args[1]),
    "lowercase": _lowercase,
    "uppercase": lambda site: site.x.str.to_uppercase(),
    "length": lambda site: site.x.str.len_chars().cast(pl.Int64),
    "slice": _slice,
    "head": lambda site: site.x.str.head(_position(site.args[1])),
    "tail": lambda site: site.x.str.tail(_position(site.args[1])),
    "strip": _strip,
    "replace_text": _replace_text,
    "extract": lambda site: site.x.str.extract(*site.options),
    "split": lambda site: site.x.str.split(*site.options),
}
