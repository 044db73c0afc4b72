"""LIKE, SIMILAR TO and regular expressions."""

import re
from functools import partial

import polars as pl
from sqlglot import exp

from reticent.core.plan.types import Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.composed.text import count_matches
from reticent.frontends.sql_adapter.conversions import apply, as_text
from reticent.frontends.sql_adapter.lists import over, quantifier, written_items
from reticent.frontends.sql_adapter.site import Rule, Site, set_args, unsupported

_WILDCARDS = {"%": ".*", "_": "."}


def _like(site: Site, escape: str | None) -> Typed:
    if found := quantifier(site.raw("expression")):
        patterns = written_items(found[1]) or [found[1]]
        matches = over(found[0], [_fits(site.with_args(expression=x), escape) for x in patterns])
    elif site.arg("expression").kind is Kind.NULL:
        return _fits(site, escape)
    else:
        matches = _fits(site, escape)
    return apply("not", matches) if "negate" in site.args else matches


def _fits(site: Site, escape: str | None) -> Typed:
    if site.arg("expression").kind is Kind.NULL:
        return apply("eq", as_text(site.arg()), None)
    pieces = []
    characters = iter(site.text("expression", "pattern"))
    for character in characters:
        if character != escape:
            pieces.append(_WILDCARDS.get(character) or pl.escape_regex(character))
        elif (escaped := next(characters, "")) in ("%", "_", escape):
            pieces.append(pl.escape_regex(escaped))
        else:
            raise site.refusal(
                f"has the escape character {escape} before something other than % or _",
                "Double it to match the character itself.",
            )
    flags = "(?si)" if isinstance(site.node, exp.ILike) else "(?s)"
    return _occurs(site, rf"{flags}\A{''.join(pieces)}\z")


_LIKE = Rule("this expression negate", lambda site: _like(site, site.conventions.like_escape))


def _escape(site: Site) -> Typed:
    like, escape = site.raw("this"), site.text("expression", "escape character")
    if not isinstance(like, exp.Like | exp.ILike):
        raise unsupported(like)
    if len(escape) != 1:
        raise site.refusal("needs one escape character", "Write it like ESCAPE '!'.")
    return _like(Site(like, set_args(like, _LIKE.args.split()), site.scope, site.translate), escape)


def _occurs(site: Site, pattern: str) -> Typed:
    return apply("contains", as_text(site.arg()), options=(pattern, True))


def _flags(site: Site) -> str:
    flags = site.text("flag", "flags") if "flag" in site.args else ""
    if set(flags) - set("cisg"):
        raise site.refusal(
            f"cannot take the flags {flags[:20]!r}",
            "Use 'i' to ignore case, 's' for . to match a new line, and 'g' for every match.",
        )
    return flags


def _pattern(site: Site) -> str:
    switches = "".join(flag for flag in "is" if flag in _flags(site))
    return f"(?{switches})" * bool(switches) + site.text("expression", "pattern")


def _whole(site: Site) -> Typed:
    return _occurs(site, rf"\A(?:{_pattern(site)})\z")


def _similar(site: Site) -> Typed:
    """A pattern with % is PostgreSQL's. To DuckDB, any pattern is a regular expression."""
    pattern = _pattern(site)
    if "%" not in pattern:
        return _whole(site)
    signs = {**_WILDCARDS, ".": r"\.", "^": r"\^", "$": r"\$"}
    regex = re.sub(r"\\.|\[[^]]*\]|.", lambda found: signs.get(found[0], found[0]), pattern)
    return _occurs(site, rf"(?s)\A(?:{regex})\z")


def first_match(site: Site, group: int) -> Typed:
    return apply("extract", as_text(site.arg()), options=(_pattern(site), group))


def _extract(site: Site) -> Typed:
    """No match gives empty text."""
    group = site.integer("group", "group") if "group" in site.args else site.conventions.usual_group
    return apply("coalesce", first_match(site, group), apply("head", as_text(site.arg()), 0))


def _replace(site: Site) -> Typed:
    is_java = site.conventions.replaces_like_java
    sign = r"\$" if is_java else r"\\"

    def piece(found: re.Match[str]) -> str:
        return f"${{{found[1]}}}" if found[1] else found[0][-1].replace("$", "$$")

    new = re.sub(rf"{sign}([0-9])|\\.|\$", piece, site.text("replacement", "replacement"))
    options = _pattern(site), True, new, is_java or "g" in _flags(site)
    return apply("replace_text", as_text(site.arg()), options=options)


def _count(site: Site) -> Typed:
    pattern = _pattern(site)
    _occurs(site, pattern)  # It refuses a bad pattern in SQL's words.
    return site.typed(count_matches(as_text(site.arg()).expr, pattern, True))


_SEARCH = Rule("this expression flag", lambda site: _occurs(site, _pattern(site)))

RULES: dict[str, Rule] = {
    "Like": _LIKE,
    "ILike": _LIKE,
    "Escape": Rule("this expression", _escape),
    **dict.fromkeys(("RegexpLike", "regexp_like"), _SEARCH),
    "RegexpILike": Rule("this expression", lambda site: _occurs(site, f"(?i){_pattern(site)}")),
    **dict.fromkeys(("SimilarTo", "RegexpFullMatch"), Rule("this expression", _similar)),
    "regexp_full_match": Rule("this expression flag", _whole),
    "regexp_extract": Rule("this expression group flag", _extract),
    "regexp_substr": Rule("this expression", partial(first_match, group=0)),
    "regexp_replace": Rule("this expression replacement flag", _replace),
    "regexp_count": Rule("this expression", _count),
}
