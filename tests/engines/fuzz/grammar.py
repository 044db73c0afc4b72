"""Seeded expressions with awkward constants, as Polars source and as SQL, and rows to match."""

import re
from datetime import UTC, datetime

import polars as pl

MIN, MAX, DAY = -(2**63), 2**63 - 1, 86_400_000_000
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
INF, NAN = float("inf"), float("nan")

_INTEGERS = [0, 1, -1, 2, 7, -7, 12, 31, 64, 100, 1000, 9999, 10**6, 2**31, -(2**31) - 1, 2**53 + 1]
_INTEGERS += [2**32, MIN, MIN + 1, MAX, FIRST_DAY, LAST_DAY]
_FLOATS = [0.0, -0.0, 0.5, -1.5, 2.0, 1e-320, 1e15, 2.0**63, -(2.0**63), 1.7e308, -1.7e308]
_TEXTS = ["", " ", "a", "ab", "aaaa", "A b,c", "é", "😀", "ΑΣ", "İ", "ß", "\0", "\n", "a\r\n", "\\"]
_TEXTS += ["'", '"', "%", "_", "$", "$1", "${9", "$0$0", "\\1", "\uffff", "\U0010ffff", "low"]
_TEXTS += ["1", "-0", "+3", "1e400", "9" * 40, "nan", "true", "٣", "1.", ".e1", "a" * 3000]
_TEXTS += ["2020-02-29", "9999-12-31 23:59:60", "0000-01-01", "+262143-01-01", "2020-1-1T0:0:0Z"]
_ZONES = ["UTC", "Europe/Paris", "America/St_Johns", "Australia/Lord_Howe", "Pacific/Apia", "EST"]
_ZONES += ["Pacific/Kiritimati", "Etc/GMT+12", "Africa/Monrovia", "+01:00", "Factory", "utc", "*"]
_ATOMS = [*"aab.é😀 ,#", r"\d", r"\w", r"\W", r"\s", r"\pL", r"\p{Greek}", r"\x00", r"\.", r"\\"]
_ATOMS += ["[ab]", "[^a]", "[a&&b]", r"[^\s\S]", "[[:upper:]]", r"\x{10FFFF}", "^", "$", r"\b", ""]
_ATOMS += [r"\B", r"(?-u:\b)", r"\<", "(?x)", "(?i)", "(?m)", "(?R)", "(?-u)", "{", "]", "$1"]
_COUNTS = ["*", "+", "?", "*?", "{0}", "{1}", "{2}", "{2,}", "{0,3}", "{30}", "{200}", "{1000}"]
_OPENINGS = ["(", "(", "(?:", "(?i:", "(?s:", "(?U:", "(?x:", "(?P<n>"]
_DIRECTIVES = [
    "%m",
    "%-m",
    "%b",
    "%B",
    "%j",
    "%d",
    "%e",
    "%H",
    "%-H",
    "%I%p",
    "%M",
    "%S",
    "%.f",
    "%3f",
    "%.6f",
    "%z",
    "%:z",
    "%#z",
    "%a",
    "%%",
]
_DIRECTIVES += [*"-/:. T|é'\"\\", "%F", "%T", "%D", "%Y", "%y", "H", "%%H", "%%M", "%%S", "%%z", ""]
_DIRECTIVES += ["%%s", "%%f", "%%p", "%%.f", "%%+", "%%Z", ".%%f", "%H:%M", "%H:%M:%S", "\0"]
_JAVA_PIECES = [
    "MM",
    "M",
    "MMM",
    "MMMM",
    "dd",
    "d",
    "HH",
    "H",
    "mm",
    "ss",
    "SSS",
    "a",
    "XXX",
    "EEE",
    "'T'",
    "'%'",
    "%%",
    "-",
    "/",
    ":",
    ".",
    "é",
    "yy",
]
_EDGES = [0, 1, -1, 1_616_895_000 * 10**6, 1_635_643_800 * 10**6, 1_325_246_400 * 10**6]
_EDGES += [FIRST_DAY * DAY, (FIRST_DAY + 1) * DAY, LAST_DAY * DAY - 1, (LAST_DAY + 1) * DAY - 1]

LEVELS = pl.Enum(["low", "mid", "high"])

# A name in angle brackets is an expression of that type, or else a constant of that kind.
POLARS = {
    "int": """i ; j ; pl.lit(<integer>) ; (<int> <+-*> <int>) ; (<int> // <int>) ; (<int> % <int>)
        (<int> ** <int>) ; <int>.abs() ; <int>.sign() ; <int>.clip(<integer>, <integer>)
        <int>.clip(<int>, <int>) ; <any>.cast(<integer_type>) ; <text>.str.len_chars()
        <text>.str.to_integer() ; <list>.list.len() ; <time>.dt.<part>() ; <span>.dt.total_days()
        <int>.replace(<integers>, <integer>) ; <text>.replace_strict(<words>, <integer>)
        <int>.replace_strict(<integers>, <integer>, default=<int>)
        pl.sum_horizontal(<int>, <int>) ; nums.list.get(<integer>) ; <time>.dt.epoch('ms')
        <time>.dt.days_in_month() ; <clock>.dt.<part>() ; <text>.str.count_matches(<pattern>)""",
    "float": """x ; y ; pl.lit(<real>) ; (<float> <+-*> <float>) ; (<float> / <int>)
        (<float> // <float>) ; (<float> % <float>) ; (<float> ** <float>) ; <float>.round(<size>)
        <float>.log(<real>) ; <float>.exp() ; <float>.log1p() ; <float>.sqrt() ; <float>.floor()
        <any>.cast(pl.Float64) ; <float>.clip(<real>, <real>) ; <float>.fill_nan(<float>)
        <float>.replace(<reals>, <real>) ; (<span> / <span>) ; <float>.sign() ; <float>.cbrt()""",
    "bool": """p ; pl.lit(True) ; (<bool> & <bool>) ; (<bool> | <bool>) ; (~<bool>)
        <any>.is_null() ; <any>.cast(pl.Boolean) ; <float>.is_nan() ; <int>.is_in(<integers>)
        <float>.is_in(<reals>) ; <text>.is_in(<words>) ; <enum>.is_in(<words>) ; (<enum> < <text>)
        <text>.str.contains(<pattern>) ; <text>.str.contains(<word>, literal=True)
        <text>.str.starts_with(<text>) ; <text>.str.ends_with(<text>) ; (<int> < <float>)
        <list>.list.contains(<text>) ; nums.list.contains(<float>) ; (<time> <= <time>)
        (<text> > <text>) ; <any>.eq_missing(<any>) ; levels.list.contains(<enum>)
        (<clock> < <clock>) ; <time>.dt.is_leap_year() ; <time>.dt.is_business_day()
        <text>.str.contains_any(<words>) ; <float>.is_close(<float>)""",
    "text": """s ; u ; pl.lit(<word>) ; <any>.cast(pl.String) ; (<text> + <text>)
        pl.concat_str(<any>, <any>, separator=<word>, ignore_nulls=<flag>)
        <text>.str.to_lowercase() ; <text>.str.to_uppercase() ; <text>.str.slice(<int>, <int>)
        <text>.str.slice(<integer>) ; <text>.str.head(<int>) ; <text>.str.tail(<int>)
        <text>.str.strip_chars(<word>) ; <text>.str.strip_chars_end()
        <text>.str.strip_prefix(<word>)
        <text>.str.strip_suffix(<word>) ; <text>.str.extract(<pattern>, <size>)
        <text>.str.replace(<pattern>, <word>) ; s.str.replace_all(<pattern>, <short>)
        <text>.str.replace(<word>, <word>, literal=True) ; <text>.replace(<words>, <word>)
        <text>.str.replace_all(<word>, <short>, literal=True) ; <list>.list.get(<size>)
        <list>.list.get(-<size>) ; <time>.dt.strftime(<format>) ; <text>.str.zfill(<size>)
        <text>.str.pad_end(<size>) ; <clock>.dt.strftime('%I:%M %p') ; levels.list.join(<word>)
        <list>.list.join(<short>, ignore_nulls=<flag>)""",
    "clock": """t.dt.time() ; pl.time(23, 59) ; <time>.dt.time() ; <any>.cast(pl.Time)
        <text>.str.to_time('%H:%M')""",
    "enum": """e ; <text>.cast(pl.Enum(<words>)) ; <enum>.cast(LEVELS) ; <float>.cut(<reals>)
        <int>.cut(<integers>, left_closed=<flag>) ; <enum>.fill_null(<word>)
        <enum>.replace(<words>, <word>) ; levels.list.get(<size>) ; levels.list.last()""",
    "list": "tags ; <text>.str.split(<word>)",
    "span": """w ; (<time> - <time>) ; (<span> + <span>) ; (<span> * <float>) ; (<span> / <int>)
        <span>.abs() ; <int>.cast(pl.Duration) ; pl.duration(days=<int>, seconds=<int>)""",
    "time": """d ; t ; z ; pl.lit(datetime(9999, 12, 31)) ; pl.lit(date(1, 1, 1))
        <text>.str.to_date(<format>) ; <text>.str.to_datetime(<format>) ; s.str.to_date(<format>)
        s.str.to_datetime(<format>, time_zone=<zone>) ; pl.date(<int>, <int>, <int>)
        pl.datetime(<int>, 1, <int>, <int>, time_zone=<zone>) ; <any>.cast(pl.Date)
        <any>.cast(pl.Datetime('us', <zone>)) ; (<time> + <span>) ; <time>.dt.truncate(<period>)
        <time>.dt.offset_by(<period>) ; <time>.dt.offset_by('-' + <period>) ; <time>.dt.date()
        <time>.dt.replace_time_zone(<zone>) ; <time>.dt.convert_time_zone(<zone>)
        <time>.clip(<time>, <time>) ; <time>.dt.month_start() ; <time>.dt.month_end()
        <time>.dt.round(<period>) ; <time>.dt.replace(day=<int>)""",
    "*": """pl.when(<bool>).then(<*>).otherwise(<*>) ; pl.coalesce(<*>, <*>)
        pl.max_horizontal(<*>, <*>) ; pl.when(<bool>).then(<*>) ; <*>.fill_null(nothing)""",
}

SQL = {
    "int": """i ; j ; <integer> ; (<int> <+-*> <int>) ; (<int> // <int>) ; (<int> % <int>)
        ABS(<int>) ; CAST(<any> AS BIGINT) ; TRY_CAST(<any> AS TINYINT) ; LENGTH(<text>)
        YEAR(<time>) ; DAYOFWEEK(<time>) ; EXTRACT(SECOND FROM <time>) ; ROUND(<int>, <integer>)
        DATE_DIFF('month', <time>, <time>) ; DATEDIFF(<time>, <time>) ; PMOD(<int>, <int>)
        SIZE(<list>) ; CEIL(<float>) ; TIMESTAMPDIFF(<unit>, <time>, <time>) ; INSTR(<text>, <word>)
        DATE_DIFF('<unit>', <time>, <time>) ; DATE_SUB('<unit>', <time>, <time>)
        WIDTH_BUCKET(<float>, <real>, <real>, <size>) ; YEAR(AGE(<time>, <time>))""",
    "float": """x ; y ; <real> ; (<float> <+-*> <float>) ; (<int> / <float>) ; (<float> % <float>)
        POW(<float>, <float>) ; ROUND(<float>, <integer>) ; LOG(<real>, <float>) ; LN(<float>)
        SQRT(<float>) ; CAST(<any> AS DOUBLE) ; CAST(<any> AS DECIMAL(<size>, <size>))
        EPOCH(<time>) ; EPOCH(CAST(<any> AS TIME)) ; TRUNC(<float>, <size>)""",
    "bool": """p ; (<bool> AND <bool>) ; (NOT <bool>) ; (<any> IS NULL) ; (<any> = <any>)
        (<text> LIKE <word>) ; (<text> ILIKE <word> ESCAPE <short>) ; (<text> RLIKE <pattern>)
        REGEXP_MATCHES(<text>, <pattern>) ; (<int> IN (<integer>, NULL)) ; CONTAINS(<text>, <word>)
        (<text> IN (<word>, <word>)) ; ARRAY_CONTAINS(<list>, <text>) ; CAST(<any> AS BOOLEAN)
        (<time> BETWEEN <time> AND <time>) ; (<text> LIKE <wildcards>) ; (<text> = ANY(<list>))
        (<text> SIMILAR TO <pattern>)""",
    "text": """s ; u ; e ; <word> ; CAST(<any> AS STRING) ; (<text> || <any>) ; LOWER(<text>)
        CONCAT_WS(<word>, <any>, <any>) ; UPPER(<text>) ; SUBSTRING(<text>, <int>, <int>)
        LEFT(<text>, <int>) ; RIGHT(<text>, <int>) ; TRIM(BOTH <word> FROM <text>)
        REPLACE(<text>, <word>, <short>) ; SPLIT_PART(<text>, <word>, <size>)
        STRFTIME(<time>, <format>) ; STRFTIME(<time>, '%Y-%m') ; TO_CHAR(<time>, 'Day IW HH12')
        ELEMENT_AT(<list>, <integer>) ; SUBSTRING_INDEX(<text>, <word>, -<size>)
        LPAD(<text>, <size>, <word>) ; REGEXP_EXTRACT(<text>, <pattern>, <size>)
        REGEXP_REPLACE(s, <pattern>, <short>) ; ARRAY_TO_STRING(<list>, <short>)""",
    "list": """tags ; STRING_SPLIT(<text>, <word>) ; STRING_SPLIT_REGEX(<text>, <pattern>)
        SPLIT(<text>, <pattern>)""",
    "time": """d ; t ; z ; DATE '9999-12-31' ; CAST(<any> AS DATE) ; CAST(<any> AS TIMESTAMP)
        STRPTIME(<text>, <format>) ; TO_DATE(<text>, <java>) ; TO_TIMESTAMP(s, <java>)
        DATE_TRUNC('<unit>', <time>) ; (<time> + INTERVAL <size> <unit>) ; (<time> - <int>)
        ADD_MONTHS(<time>, <integer>) ; DATE_ADD(<time>, <int>) ; LAST_DAY(<time>)
        TIMESTAMPADD(<unit>, <int>, <time>) ; TIME_BUCKET(INTERVAL <size> <unit>, <time>)
        (<time> AT TIME ZONE <zone>) ; MAKE_DATE(<int>, <int>, <int>) ; TO_TIMESTAMP(<float>)""",
    "*": "CASE WHEN <bool> THEN <*> ELSE <*> END ; COALESCE(<*>, <*>) ; GREATEST(<*>, <*>)",
}

_HOLE = re.compile(r"<([a-z_]+|\*|\+-\*)>")


class Writer:
    """Writes one expression, and notes texts that its constants would match."""

    def __init__(self, rng, grammar):
        self.rng, self.grammar, self.texts = rng, grammar, []

    def expression(self, kind="any", depth=3):
        rng = self.rng
        kind = rng.choice([name for name in self.grammar if name != "*"]) if kind == "any" else kind
        forms = _forms(self.grammar[kind]) + _forms(self.grammar["*"]) * (kind != "list")
        leaves = [form for form in forms if not {*_HOLE.findall(form)} & {*self.grammar, "any"}]

        def fill(hole):
            name = kind if hole[1] == "*" else hole[1]
            if name == "any" or name in self.grammar:
                return self.expression(name, rng.randrange(depth))
            return self._constant(name)

        return _HOLE.sub(fill, rng.choice(forms if depth else leaves))

    def _constant(self, kind):
        rng = self.rng
        if kind in _AS_THEY_ARE:
            return rng.choice(_AS_THEY_ARE[kind].split())
        if kind in ("integers", "reals", "words"):
            pool = {"integers": _INTEGERS, "reals": _FLOATS, "words": _TEXTS}[kind]
            values = {*rng.sample(pool, rng.randrange(5))}
            long = range(rng.choice([0, 0, 0, 300]))
            return repr(sorted(values | set(map(type(pool[0]), long))))
        value = getattr(self, f"_{kind}")()
        if isinstance(value, str):
            self.texts.append(value)
            return repr(value) if self.grammar is POLARS else "'" + value.replace("'", "''") + "'"
        return f"({value!r})"

    def _integer(self):
        return self.rng.choice(_INTEGERS)

    def _real(self):
        return self.rng.choice(_FLOATS + [INF, -INF, NAN] * (self.grammar is POLARS))

    def _word(self):
        return self.rng.choice(_TEXTS)

    def _short(self):
        return self.rng.choice([text for text in _TEXTS if len(text) < 5])

    def _zone(self):
        return self.rng.choice(_ZONES)

    def _wildcards(self):
        return self.rng.choice(["%", "_", "%_", "%a", "_é"]) * self.rng.choice([1, 3, 300, 5000])

    def _period(self):
        units = ["y", "q", "mo", "w", "d", "h", "m", "s", "ms", "us"]
        count = self.rng.choice([0, 1, 1, 2, 5, 7, 13, 100, 1200, 9999, 36600, 120_000, 10**9])
        return f"{count}{self.rng.choice(units)}"

    def _pattern(self):
        """Some are near the limits of nesting or size, which a rule's own brackets may pass."""
        rng = self.rng
        times = rng.choice([rng.randrange(120, 128), rng.randrange(245, 253), 20, 900, 2000])
        return rng.choice(
            [
                *[self._regex(2)] * 8,
                "a" + "{1}" * times,
                rng.choice(_OPENINGS[:4]) * times + "a" + ")" * times,
                rng.choice([r"\w", r"\pL", ".", "(a|b)"]) + f"{{{rng.randrange(1, 400)}}}",
                rng.choice(["a?", "(a)", "a|", "(a|b)"]) * times,
            ]
        )

    def _regex(self, depth):
        rng = self.rng

        def part():
            nested = depth and rng.random() < 0.3
            opened = f"{rng.choice(_OPENINGS)}{self._regex(depth - 1)})" if nested else None
            return (opened or rng.choice(_ATOMS)) + rng.choice(["", "", rng.choice(_COUNTS)])

        branches = range(rng.choice([1, 1, 2]))
        return "|".join("".join(part() for _ in range(rng.randrange(1, 4))) for _ in branches)

    def _format(self):
        pieces = ["%Y", *self.rng.choices(_DIRECTIVES, k=self.rng.randrange(5))]
        self.rng.shuffle(pieces)
        layout = "".join(pieces)
        plain = re.sub(r"%%|%[-.:#369]+", lambda x: x[0] if x[0] == "%%" else "%", layout)
        for year in (1, 2020, 9999):
            moment = datetime(year, 12, 31, 23, 59, 59, 999_999, UTC)
            written = moment.strftime(plain.replace("\0", "")).replace("+0000", "-2359")
            self.texts += [written, written[:-1], written + "é"]
        return layout

    def _java(self):
        return "".join(["yyyy", *self.rng.choices(_JAVA_PIECES, k=self.rng.randrange(5))])


_AS_THEY_ARE = {
    "+-*": "+ - *",
    "flag": "True False",
    "size": "0 1 1 2 3 9 10 15 38 99 100 300 1000 100000",
    "integer_type": "pl.Int64 pl.Int8 pl.UInt64",
    "part": "year iso_year quarter month week day weekday ordinal_day hour second microsecond",
    "unit": "YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND",
}


def _forms(text):
    return [form.strip() for line in text.splitlines() for form in line.split(" ; ")]


def table(rng, texts, height=48):
    """Each row is a person, with the awkward values of each type. It holds these texts too."""

    def column(values, dtype=None, physical=None):
        picked = rng.sample([*values, None] * (height // len(values) + 1), height)
        return pl.Series(picked, dtype=physical or dtype).cast(dtype)

    lists = [[], [None], ["a"], ["", "a", None, "é"]]
    return pl.DataFrame(
        {
            "id": range(height),
            **{name: column(_INTEGERS, pl.Int64) for name in "ij"},
            **{name: column([*_FLOATS, INF, -INF, NAN], pl.Float64) for name in "xy"},
            "p": column([True, False], pl.Boolean),
            "s": column(_TEXTS + texts * 3, pl.String),
            "u": column(_TEXTS, pl.String),
            "e": column(LEVELS.categories.to_list(), LEVELS),
            "d": column([edge // DAY for edge in _EDGES], pl.Date, pl.Int64),
            "t": column(_EDGES, pl.Datetime("us"), pl.Int64),
            "z": column(_EDGES, pl.Datetime("us", "UTC"), pl.Int64),
            "w": column([0, 1, -DAY, MIN + 1, MAX], pl.Duration("us"), pl.Int64),
            "tags": column(lists, pl.List(pl.String)),
            "nums": column([[], [None, 1], [MIN, MAX]], pl.List(pl.Int64)),
            "levels": column([[], ["low", None]], pl.List(LEVELS)),
            "nothing": pl.Series([None] * height),
        }
    )
