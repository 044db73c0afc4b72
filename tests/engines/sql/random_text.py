"""Seeded patterns, and texts that nearly spell a date."""

import random
from datetime import datetime, timedelta

import polars as pl

LETTERS = "aaabbbcAB1 \n.é😀٣_K\u212a"
_ATOMS = [
    *"aaabbcAk.é😀",
    *(r"\.", r"\d", r"\w", r"\W", r"\s", r"\S", r"\n", r"\pL"),
    *("[ab]", "[^a]", "[a-c&&[^b]]", "[[:upper:]]"),
]
_ANCHORS = [r"^", r"$", r"^", r"$", r"\A", r"\z", r"\b", r"\B", r"(?-u:\b)", r"(?m:^)", r"(?m:$)"]
_COUNTS = ["*", "+", "?", "?", "*?", "+?", "??", "{2}", "{1,2}", "{0,3}?", "{2,}"]
_OPENINGS = ["(", "(", "(", "(?:", "(?i:", "(?s:", "(?U:"]


def share_of(engine, cases):
    """Half of the cases for each of an engine's two settings, to keep the tests quick."""
    return cases[engine.endswith("odd") :: 2]


def texts(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(LETTERS, k=rng.randrange(9))) for _ in range(count)]


def pattern(rng, depth=2):
    branches = range(rng.choice([1, 1, 1, 2, 3]))
    return "|".join("".join(_part(rng, depth) for _ in range(rng.randrange(4))) for _ in branches)


def _part(rng, depth):
    if rng.random() < 0.12:
        return rng.choice(_ANCHORS)
    nested = depth and rng.random() < 0.35
    atom = f"{rng.choice(_OPENINGS)}{pattern(rng, depth - 1)})" if nested else rng.choice(_ATOMS)
    return atom + (rng.choice(_COUNTS) if rng.random() < 0.4 else "")


def near_dates(seed, layout, count):
    """Datetimes in a format, most of them with a few characters dropped, added or changed."""
    rng = random.Random(seed)
    spans = [timedelta(microseconds=rng.randrange(4 * 10**15)) for _ in range(count)]
    moments = pl.Series([datetime(1930, 1, 1) + span for span in spans])
    moments = moments.dt.replace_time_zone("UTC").dt.convert_time_zone("America/St_Johns")
    for text in moments.dt.to_string(layout.replace("%#z", "%z")):
        letters = list(rng.choice([text, text, text.upper(), text.lower()]))
        for _ in range(rng.choice([0, 1, 1, 2])):
            at = rng.randrange(len(letters) + 1)
            letters[at : at + rng.randrange(2)] = rng.choice(["", "", *"001369 +-:.Z\u2003٣"])
        yield "".join(letters)
