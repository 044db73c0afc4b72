"""Text in SQL gives the answers of the Polars engine, or is refused."""

import random
from itertools import product

import polars as pl
import pytest
from engines.polars.expressions.harness import NAMES, frame
from engines.sql import random_text
from engines.sql.expression_harness import ENGINES, dialect_of, differences, typed

from reticent.core.errors import InvalidInputError
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.expressions import lower
from reticent.engines.sql.expressions.patterns import matching, spelled

s, u, i, j = map(pl.col, "suij")
MIN, MAX = -(2**63), 2**63 - 1
QUOTES = "'\"\\ %_ ${x} $1 \\1 \0"
HOSTILE = [
    *(None, "", "a", "A", "aA,b,,B,", "baaé😀a", "😀", "e\u0301", "a\n", "\na\r\nb\u2028", "a\0b"),
    *(QUOTES, "\u2003\x85 a\x1c\ufeff\u3000", "12 ٣4.5cm", "Kk\u212aſ", "a]-[b", "x@y.org ab"),
]
_PATTERNS = r"""
    a A ^a. a$ (?m)^.$ (?s)a. (?i)k (?i)[^s] \d+ \w+ \s \W (a)|(b) (x)?(a*) (a*)|b (b*)?a a* a*? $ ^
    (?P<n>\d+)(?:\.(\d+))? (?U)a+ []-] [^]a] [!-[] [\w--\d]+ [[:alpha:]]+ \p{Greek}|\x{1F600} [a&&b]
    \x00 \u00e9 a(?i)a|b (?-u:\b)a (a|b){1,3}c? (.){2,}? (?:a|,)+ ([^@]+)@(\w+)\.org \\|\$|' a{1,2}
"""


def lowered(expr, dialect):
    return lower(typed(expr)[0], NAMES, dialect)


def accepted(exprs, engine):
    kept = []
    for expr in exprs:
        try:
            lowered(expr, dialect_of(engine))
            kept.append(expr)
        except InvalidInputError as error:
            if "cannot run on" not in str(error):
                raise
    return kept


def uses(pattern):
    return [
        s.str.contains(pattern),
        s.str.extract(pattern, 0),
        s.str.extract(pattern, 1),
        s.str.replace(pattern, "<$0|${2}1>"),
        s.str.replace_all(pattern, "<$1$n>"),
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_plain_text_is_matched_by_code_point(engine):
    first, second = zip(*product(HOSTILE, HOSTILE[:8]), strict=True)
    exprs = [s.str.starts_with(u), s.str.ends_with(u), s.str.len_chars(), s + u]
    exprs += [s.str.strip_chars(), s.str.strip_chars_end(), pl.concat_str(s)]
    exprs += [s.str.contains("a$"), s.str.contains("^a"), s.str.contains("^a$")]
    for text in ["", "a", ",", "😀a", "\u0301", ".", QUOTES]:
        exprs += [s.str.contains(text, literal=True), s.str.split(text), s.str.strip_chars(text)]
        exprs += [s.str.strip_chars_start(text), s.str.replace(text, QUOTES, literal=True)]
        exprs += [s.str.replace_all(text, QUOTES, literal=True)]
        exprs += [pl.concat_str(s, u, separator=text, ignore_nulls=skip) for skip in (True, False)]
    exprs += [s.str.replace_all("(?<n>a)", new) for new in [QUOTES, "$$1$", "$1a${n}${+1}${}${9"]]
    assert not differences(engine, exprs, frame(s=first, u=second))


@pytest.mark.parametrize("engine", ENGINES)
def test_any_offset_gives_a_part_or_null(engine):
    counts = [None, MIN, -(2**32), -(2**31), -7, -6, -2, -1, 0, 1, 2, 6, 2**31 - 1, 2**32, MAX]
    texts, offsets, lengths = zip(*product([None, "", "baaé😀a"], counts, counts), strict=True)
    exprs = [s.str.slice(i, j), s.str.slice(i), s.str.head(i), s.str.tail(i), s.str.tail(MIN)]
    exprs += [s.str.slice(*pair) for pair in [(1, 2), (0, 0), (1, MAX), (MAX, MAX), (MIN, MAX)]]
    assert not differences(engine, exprs, frame(s=texts, i=offsets, j=lengths))


@pytest.mark.parametrize("engine", ENGINES)
def test_every_letter_changes_case_as_in_polars(engine):
    letters = spelled(matching(r"[\x00-\x{1FFFF}--\p{Lo}]"))
    texts = [letters[start : start + 40] for start in range(0, len(letters), 40)]
    texts += ["".join(word) for word in product("Σa'ʰ 😀", repeat=4)] + ["İI", "Straße", *HOSTILE]
    exprs = [s.str.to_lowercase(), s.str.to_uppercase(), s.str.to_lowercase() == s]
    assert not differences(engine, exprs, frame(s=texts))


@pytest.mark.parametrize("engine", ENGINES)
def test_patterns_mean_what_they_do_in_polars(engine):
    exprs = [expr for pattern in _PATTERNS.split() for expr in uses(pattern)]
    exprs = random_text.share_of(engine, exprs)
    kept = accepted(exprs, engine)
    assert len(kept) >= len(exprs) - 3
    assert not differences(engine, kept, frame(s=HOSTILE))


@pytest.mark.parametrize("engine", ENGINES)
def test_random_patterns(engine):
    rng = random.Random(engine)
    kept = accepted([rng.choice(uses(random_text.pattern(rng))) for _ in range(70)], engine)
    assert len(kept) > 40
    assert not differences(engine, kept, frame(s=random_text.texts(1, 200)))


@pytest.mark.parametrize("engine", ENGINES[1::2])
def test_hundreds_of_texts_can_be_joined(engine):
    assert not differences(engine, [pl.concat_str([s] * 300, separator="-")], frame(s=["a", None]))


@pytest.mark.parametrize("engine", ENGINES[1::2])
def test_long_texts_and_the_largest_patterns_raise_nothing(engine):
    patterns = ["^.*$", "^.{2,}$", "^(?:a|😀)+?$", "^.{0,998}", "^(?:a😀|b){0,199}", r"^\w{0,55}"]
    exprs = [s.str.replace(pattern, "") for pattern in patterns] + [s.str.extract("(b*)?$")]
    assert not differences(engine, exprs, frame(s=["a😀" * 30_000, "é" * 60_000]))


@pytest.mark.parametrize(
    ("expr", "dialects", "part"),
    [
        (s.str.contains("(?x)a b"), [SPARK, DUCKDB], "the flag x"),
        (s.str.contains("(?R)a$"), [SPARK, DUCKDB], "the flag R"),
        (s.str.contains(r"\<a"), [SPARK, DUCKDB], r"\<"),
        (s.str.contains(r"\b{end}"), [SPARK, DUCKDB], r"\b{end}"),
        (s.str.contains("a++"), [SPARK, DUCKDB], "two counts"),
        (s.str.contains("(a){0}"), [SPARK, DUCKDB], "a count of 0"),
        (s.str.contains("(" * 61 + ")" * 61), [SPARK, DUCKDB], "nesting"),
        (s.str.extract("(a*){1,2}"), [SPARK, DUCKDB], "can be empty"),
        (s.str.extract("a?a|a?b", 0), [SPARK, DUCKDB], "start with the same"),
        (s.str.contains("(?:a|bc)*d"), [SPARK], "repeats without limit"),
        (s.str.extract("(ab){1,2}"), [SPARK], "captured group"),
        (s.str.contains("(?:ab?){400}"), [SPARK], "1000 steps"),
        (s.str.contains(r"\ba"), [DUCKDB], r"\b or \B"),
        (s.str.contains(r"(?-u:\B)"), [DUCKDB], r"\b or \B"),
        (s.str.contains("(?:a{40}){40}"), [DUCKDB], "too large"),
        (s.str.contains(r"\w{70}"), [DUCKDB], "too large"),
        (s.str.replace("(a)" * 10, "$1$2$3$4$5$6$7$8$9$10"), [DUCKDB], "over 9 groups"),
    ],
)
def test_a_refusal_names_the_part_and_the_engine(expr, dialects, part):
    for dialect in dialects:
        with pytest.raises(InvalidInputError, match=f"cannot run on {dialect.title}") as refusal:
            lowered(expr, dialect)
        assert part in str(refusal.value).splitlines()[0].partition("which has")[2]
