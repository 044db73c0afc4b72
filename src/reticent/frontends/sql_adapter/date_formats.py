"""Printing and reading dates in the formats of strftime, PostgreSQL and MySQL."""

import re
from collections.abc import Callable
from functools import partial

from reticent.core.plan.typing.operands import Typed
from reticent.frontends.composed.printing import printed
from reticent.frontends.sql_adapter.conversions import (
    MOMENTS,
    apply,
    as_clock,
    as_date,
    as_text,
    as_timestamp,
    from_epoch,
)
from reticent.frontends.sql_adapter.site import Rule, Site

Layout = Callable[[Site, str], str]
"""Turns a dialect's format into strftime's."""


def _table(pairs: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in pairs.split())


_POSTGRES = _table(
    "YYYY:Y IYYY:G YY:y Q:q MONTH:B MON:b MM:m IW:V DDD:j DD:d DAY:A DY:a ID:u D:o"
    " HH24:H HH12:I HH:I MI:M SS:S MS:3f US:6f AM:p PM:p"
)
_POSTGRES_PIECE = re.compile(
    rf'"(?P<text>[^"]*)"|(?P<trim>FM)?(?P<field>{"|".join(_POSTGRES)})|(?P<other>[A-SU-Z]+)|%',
    re.IGNORECASE,
)
_MYSQL = _table(
    "Y:Y y:y x:G M:B b:b m:m c:-m v:V U:U j:j d:d e:-d W:A a:a w:w"
    " H:H k:-H h:I I:I l:-I i:M s:S S:S f:6f p:p T:T r:r %:%"
)


def _postgres(site: Site, layout: str, is_read: bool = False) -> str:
    def piece(found: re.Match[str]) -> str:
        field = found["field"]
        if found["other"]:
            raise site.refusal(
                f'cannot use "{found["other"][:20]}" in a format',
                f"Use {', '.join(_POSTGRES)}, and put other letters in double quotes.",
            )
        if field is None:
            return (found["text"] if found[0] != "%" else "%").replace("%", "%%")
        letter, flags = _POSTGRES[field.upper()], ""
        if letter in "AaBbp":
            flags = "^" * field.isupper() + "#" * field.islower()
            flags += "=" * (letter in "AB" and not found["trim"])
        elif found["trim"]:
            flags = "-"
        return f"%{'' if is_read else flags}{letter}"

    return _POSTGRES_PIECE.sub(piece, layout)


def _mysql(site: Site, layout: str) -> str:
    def piece(found: re.Match[str]) -> str:
        if found[1] not in _MYSQL:
            known = " ".join(f"%{each}" for each in _MYSQL)
            raise site.refusal(f"cannot use {found[0]} in a format", f"Use {known}.")
        return f"%{_MYSQL[found[1]]}"

    if "%" not in layout:
        raise site.refusal("takes a format of MySQL's", "Write it like '%Y-%m-%d %H:%i'.")
    return re.sub(r"%(.?)", piece, layout)


def _strftime(site: Site, layout: str) -> str:
    return re.sub(r"%.", lambda x: {"%f": "%6f", "%g": "%3f"}.get(x[0], x[0]), layout)


def _print(dialect: Layout, site: Site) -> Typed:
    moment, layout = "this", "format"
    if dialect is _strftime and site.raw(moment).is_string and not site.raw(layout).is_string:
        moment, layout = layout, moment
    x = site.arg(moment)
    if x.dtype.is_numeric:
        raise site.refusal("prints only dates and times", "Use CAST(ROUND(x, 2) AS TEXT).")
    return site.typed(printed(as_clock(x).expr, dialect(site, site.text(layout, "format"))))


def _name(layout: str, site: Site) -> Typed:
    return site.typed(printed(as_date(site.arg()).expr, layout))


def _read(dialect: Layout, site: Site) -> tuple[Typed, str]:
    x = site.arg()
    if x.kind in MOMENTS or "format" not in site.args:
        return x, ""
    layout = dialect(site, site.text("format", "format"))
    return apply("parse_datetime", as_text(x), options=(layout,)), layout


_READ_POSTGRES = partial(_postgres, is_read=True)


def _to_timestamp(site: Site) -> Typed:
    x, _ = _read(_READ_POSTGRES, site)
    if not x.dtype.is_numeric:
        return as_timestamp(x)
    return apply("from_local", from_epoch(x, 1_000_000), options=("UTC",))


def _str_to_date(site: Site) -> Typed:
    x, layout = _read(_mysql, site)
    return x if re.search(r"%-?[HIT]", layout) else as_date(x)


def _from_unixtime(site: Site) -> Typed:
    x = from_epoch(site.arg(), 1_000_000)
    if "format" not in site.args:
        return x
    return site.typed(printed(x.expr, _mysql(site, site.text("format", "format"))))


RULES: dict[str, Rule] = {
    "strftime": Rule("this format", partial(_print, _strftime)),
    "to_char": Rule("this format", partial(_print, _postgres)),
    "date_format": Rule("this format", partial(_print, _mysql)),
    "time_format": Rule("this format", partial(_print, _mysql)),
    "dayname": Rule("this", partial(_name, "%A")),
    "monthname": Rule("this", partial(_name, "%B")),
    "to_date": Rule("this format", lambda site: as_date(_read(_READ_POSTGRES, site)[0])),
    "to_timestamp": Rule("this format", _to_timestamp),
    "try_strptime": Rule("this format", lambda site: as_timestamp(_read(_strftime, site)[0])),
    "str_to_date": Rule("this format", _str_to_date),
    "from_unixtime": Rule("this format", _from_unixtime),
}
