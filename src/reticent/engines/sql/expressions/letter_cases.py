"""Upper and lower case by Unicode's full rules, in no particular language."""

from reticent.core.plan.types import STRING
from reticent.engines.sql.dialects import SPARK, Dialect
from reticent.engines.sql.expressions import regexes
from reticent.engines.sql.expressions.binding import mapped
from reticent.engines.sql.expressions.characters import union, unusual_cases
from reticent.engines.sql.expressions.regex_syntax import Characters, parse
from reticent.engines.sql.trees import Sql, case, cast, fn, word

_SILENT = r"\p{Case_Ignorable}"
_FINAL_SIGMA = (
    rf"([\p{{Cased}}--{_SILENT}]{_SILENT}*)\u03a3({_SILENT}*(?:[^\p{{Cased}}{_SILENT}]|$))"
)


def change_case(x: Sql, dialect: Dialect, *, upper: bool) -> Sql:
    name = "UPPER" if upper else "LOWER"
    if dialect is SPARK:
        # Without a collation Spark follows the JVM's language. The casts drop it again.
        changed = fn(name, fn("COLLATE", x, word("UNICODE")))
        return cast(cast(changed, "BINARY"), "STRING")
    # DuckDB changes one letter into one, without looking at its neighbours.
    table = unusual_cases(upper)
    signs, careful = "".join(table), x
    if not upper:
        signs += "\u03a3"
        careful = regexes.replace(x, parse(_FINAL_SIGMA), [1, "\u03c2", 2], True, dialect)
    unusual = Characters(union(((ord(sign), ord(sign)),) for sign in signs))
    by_letter = _by_letter(careful, name, table, dialect)
    return case((regexes.contains(x, unusual, dialect), by_letter), otherwise=fn(name, x))


def _by_letter(x: Sql, name: str, table: dict[str, str], dialect: Dialect) -> Sql:
    keys = dialect.comparable(dialect.text("".join(table)), STRING)
    results = fn("STRING_SPLIT", dialect.text(" ".join(table.values())), word(" "))

    def changed(letter: Sql) -> Sql:
        listed = fn("LIST_EXTRACT", results, fn("INSTR", keys, letter))
        return fn("COALESCE", listed, fn(name, letter))

    letters = mapped(dialect, fn("STRING_SPLIT", x, word("")), changed)
    return fn("ARRAY_TO_STRING", letters, word(""))
