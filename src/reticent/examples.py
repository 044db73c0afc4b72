"""Synthetic tables for trying the library. No row describes a real person.

The same arguments give the same table, for a given version of NumPy.
"""

import logging
import os
import tempfile
from collections.abc import Mapping
from datetime import date
from functools import cache
from numbers import Integral
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Ints, positive_int

__all__ = [
    "employee_survey",
    "get_california_pums_path",
    "get_france_lfs_path",
    "labour_survey",
    "library_checkouts",
    "library_members",
]

_QUARTERS = 36
_REGIONS = {"North": 4, "South": 3, "East": 2, "West": 1}
_TEAM_WEIGHTS = {
    "Engineering": [120, 90, 60, 40, 15, 2],
    "Operations": [130, 80, 40, 10],
    "Sales": [100, 70, 30, 4],
    "Support": [80, 40, 8],
    "Finance": [40, 15, 2],
    "People": [20, 3],
}
_EDUCATION = {
    "up-to-high-school": 12,
    "high-school-diploma": 33,
    "bachelors-associate": 38,
    "masters-degree": 13,
    "doctorate-professional": 4,
}
_GENRES = {
    "Mystery": 22,
    "Romance": 18,
    "Fantasy": 15,
    "Science fiction": 12,
    "History": 11,
    "Biography": 10,
    "Science": 8,
    "Poetry": 4,
}
_ADJECTIVES = ["Silent", "Last", "Hidden", "Golden", "Distant", "Broken", "Winter", "Paper"]
_NOUNS = ["River", "Garden", "Letter", "Harbour", "Orchard", "Lantern", "Map", "Bridge", "Hour"]
_CHECKOUTS_BEGIN = date(2024, 1, 1)


def labour_survey(people: int = 25_000, seed: int = 0) -> pl.DataFrame:
    """A synthetic labour force survey: one row a person and quarter, at most 36 a person.

    PIDENT identifies the person. YEAR is 2005 to 2013 and QUARTER is "Q1" to "Q4". SEX is 1
    (male) or 2 (female). ILOSTAT is 1 (employed), 2 (unemployed), 3 (inactive) or 9 (under
    15). HWUSUAL is usual weekly hours: 99 where not applicable, and null in a few rows.

    It returns a Polars frame about this many `people`. Another `seed` gives other rows.
    """
    people, rng = positive_int(people, "people"), _generator(seed, 0)
    interviews = np.minimum(rng.geometric(1 / 8, people), _QUARTERS)
    person = np.repeat(np.arange(people), interviews)
    rows = len(person)
    wave = np.arange(rows) - (interviews.cumsum() - interviews)[person]
    quarter = rng.integers(0, _QUARTERS - interviews + 1)[person] + wave
    age = (92 * rng.beta(1.2, 1.5, people)).astype(np.int64)[person] + wave // 4
    sex = rng.choice([1, 2], people, p=[0.48, 0.52])

    # A person's standing is mostly steady, so their status seldom changes between quarters.
    standing = np.where(rng.random(rows) < 0.05, rng.random(rows), rng.random(people)[person])
    active = np.interp(age, [15, 25, 52, 62, 70], [0.1, 0.88, 0.88, 0.2, 0])
    status = np.select([age < 15, standing < 0.91 * active, standing < active], [9, 1, 2], 3)

    part_time = rng.random(people) < np.where(sex == 2, 0.3, 0.07)
    contract = rng.choice([35, 37, 38, 39, 40], people, p=[0.5, 0.08, 0.07, 0.23, 0.12])
    full_time = np.where(rng.random(people) < 0.25, rng.triangular(40, 45, 80, people), contract)
    usual = np.where(part_time, rng.triangular(4, 26, 34, people), full_time).round()
    hours = np.where(status == 1, usual[person], 99.0)
    hours[(status == 1) & (rng.random(rows) < 0.012)] = np.nan
    return pl.DataFrame(
        {
            "PIDENT": person + 1,
            "YEAR": 2005 + quarter // 4,
            "QUARTER": pl.Series(["Q1", "Q2", "Q3", "Q4"]).gather(quarter % 4),
            "AGE": age,
            "SEX": sex[person],
            "ILOSTAT": status,
            "HWUSUAL": pl.Series(hours, nan_to_null=True),
        }
    )


def employee_survey(people: int = 5_000, seed: int = 0) -> pl.DataFrame:
    """A synthetic staff survey: one row an employee.

    Each team lies in one department, and some teams are small. `tenure` is in whole years.
    `engagement`, `manager_support` and `work_life_balance` are answers from 1 to 5: null
    where `responded` is false, and where a question was skipped.

    It returns a Polars frame about this many `people`. Another `seed` gives other rows.
    """
    people, rng = positive_int(people, "people"), _generator(seed, 1)
    teams = pl.DataFrame(
        [
            {"department": department, "team": f"{department} {number}", "weight": weight}
            for department, weights in _TEAM_WEIGHTS.items()
            for number, weight in enumerate(weights, start=1)
        ]
    )
    weights = teams["weight"].to_numpy()
    team = rng.choice(len(teams), people, p=weights / weights.sum())
    mood = rng.normal(0, 0.35, len(teams))[team] + rng.normal(0, 0.7, people)
    responded = rng.random(people) < 0.78 + 0.05 * mood

    def answers(typical: float) -> pl.Series:
        score = (typical + mood + rng.normal(0, 0.6, people)).round().clip(1, 5)
        score[~responded | (rng.random(people) < 0.03)] = np.nan
        return pl.Series(score, nan_to_null=True).cast(pl.Int64)

    return pl.DataFrame(
        {
            "region": _draw(rng, _REGIONS, people),
            "department": teams["department"].gather(team),
            "team": teams["team"].gather(team),
            "tenure": rng.gamma(1.4, 4, people).clip(0, 40).astype(np.int64),
            "responded": responded,
            "engagement": answers(3.7),
            "manager_support": answers(3.9),
            "work_life_balance": answers(3.3),
        }
    )


def library_members(people: int = 20_000, seed: int = 0) -> pl.DataFrame:
    """The synthetic members of a library: one row a member.

    `zip_code` is text, with a few common values and many rare ones. `favorite_genres` holds
    one to three genres, separated by semicolons. `books_borrowed` is the member's number of
    rows in `library_checkouts` with the same arguments.

    It returns a Polars frame about this many `people`. Another `seed` gives other rows.
    """
    people, rng = positive_int(people, "people"), _generator(seed, 2)
    age = 6 + (86 * rng.beta(1.6, 2.2, people)).astype(np.int64)
    education = _draw(rng, _EDUCATION, people)
    education.scatter(np.flatnonzero(age < 22), "high-school-diploma")
    education.scatter(np.flatnonzero(age < 18), "up-to-high-school")
    # Sorting exponential draws, each divided by a weight, samples without replacement.
    ranked = (rng.exponential(size=(people, len(_GENRES))) / list(_GENRES.values())).argsort()
    genres = list(_GENRES)
    favorites = [
        ";".join(genres[index] for index in row[:count])
        for row, count in zip(ranked.tolist(), rng.integers(1, 4, people), strict=True)
    ]
    days_a_member = rng.triangular(1, 1, 15 * 365, people).astype(np.int64)
    return pl.DataFrame(
        {
            "id": np.arange(1, people + 1),
            "age": age,
            "gender": _draw(
                rng, {"female": 52, "male": 42, "nonbinary": 2, "unspecified": 4}, people
            ),
            "education_level": education,
            "zip_code": pl.Series(27700 + rng.geometric(0.12, people)).cast(pl.String),
            "books_borrowed": (12 * rng.pareto(2.2, people)).clip(0, 1000).astype(np.int64),
            "favorite_genres": favorites,
            "date_joined": _days_after(_CHECKOUTS_BEGIN, -days_a_member),
        }
    )


def library_checkouts(people: int = 20_000, seed: int = 0) -> pl.DataFrame:
    """The synthetic loans of a library in 2024: one row a loan.

    `member_id` is the `id` in `library_members` with the same arguments. Most members have a
    few rows, some have none, and a few have hundreds. `days` is the length of the loan.

    It returns a Polars frame about this many `people`. Another `seed` gives other rows.
    """
    members, rng = library_members(people, seed), _generator(seed, 3)
    member = np.repeat(members["id"].to_numpy(), members["books_borrowed"].to_numpy())
    rows = len(member)
    titles = pl.Series([f"The {adjective} {noun}" for adjective in _ADJECTIVES for noun in _NOUNS])
    genres = _draw(rng, _GENRES, len(titles))
    popularity = 1 / (1 + rng.permutation(len(titles)))
    book = rng.choice(len(titles), rows, p=popularity / popularity.sum())
    return pl.DataFrame(
        {
            "member_id": member,
            "title": titles.gather(book),
            "genre": genres.gather(book),
            "checkout_date": _days_after(_CHECKOUTS_BEGIN, rng.integers(0, 366, rows)),
            "days": np.ceil(rng.gamma(3, 5.5, rows)).clip(1, 90).astype(np.int64),
        }
    ).sort("checkout_date", maintain_order=True)


def get_france_lfs_path() -> Path:
    """The path of a synthetic CSV file that stands in for the French survey in OpenDP's guides.

    No row is real: it is `labour_survey()` in the columns and types of OpenDP's file. It has a
    header, and the columns PIDENT, YEAR, QUARTER (1 to 4), SEX, AGE, HWUSUAL, HWACTUAL (the hours
    worked in the survey's week) and ILOSTAT. The file is written to your cache folder.
    """
    survey, rng = labour_survey(), _generator(0, 4)
    week = rng.choice([1, 0, 0.8, 1.15], len(survey), p=[0.68, 0.14, 0.1, 0.08])
    worked = (pl.col.HWUSUAL * pl.Series(week)).round().clip(0, 80)
    table = survey.with_columns(
        pl.col.QUARTER.str.tail(1).cast(pl.Int64),
        pl.col.AGE.cast(pl.Float64),
        HWACTUAL=pl.when(pl.col.ILOSTAT == 1).then(worked).otherwise(99.0),
    ).select("PIDENT", "YEAR", "QUARTER", "SEX", "AGE", "HWUSUAL", "HWACTUAL", "ILOSTAT")
    return _written("synthetic_france_lfs.csv", table.write_csv())


def get_california_pums_path() -> Path:
    """The path of a synthetic CSV file that stands in for the census sample in OpenDP's guides.

    No row is real. Like OpenDP's file it has 1,000 rows of integers and no header. The columns are
    age, sex (0 or 1), educ (1 to 16), race (1 to 6), income (in dollars) and married (0 or 1). The
    file is written to your cache folder.
    """
    people, rng = 1000, _generator(0, 5)
    age = 18 + (76 * rng.beta(1.3, 2.4, people)).astype(np.int64)
    educ = rng.triangular(1, 11, 17, people).astype(np.int64)
    earned = rng.lognormal(9 + 0.11 * educ, 0.8).round(-2).clip(0, 500_000)
    table = pl.DataFrame(
        {
            "age": age,
            "sex": rng.integers(0, 2, people),
            "educ": educ,
            "race": 1 + rng.choice(6, people, p=[0.5, 0.07, 0.28, 0.12, 0.01, 0.02]),
            "income": (earned * (rng.random(people) < 0.9)).astype(np.int64),
            "married": (rng.random(people) < np.interp(age, [18, 35], [0.05, 0.65])).astype(int),
        }
    )
    return _written("synthetic_california_pums.csv", table.write_csv(include_header=False))


def _written(name: str, text: str) -> Path:
    """A file that is already right is left alone, since another process may have it open."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        path = folder / "reticent" / name
        if not path.is_file() or path.read_bytes() != text.encode():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid4().hex}")
            draft.write_bytes(text.encode())
            draft.replace(path)
    except (OSError, RuntimeError):  # There is no home, or it cannot be written to.
        path = Path(tempfile.mkdtemp(prefix="reticent-")) / name
        path.write_bytes(text.encode())
    _say_synthetic(path)
    return path


@cache
def _say_synthetic(path: Path) -> None:
    """Once for each file. A program written for OpenDP would otherwise take it for the real one."""
    logging.getLogger(__name__).warning("%s is synthetic. No row describes a real person.", path)


def _generator(seed: int, table: int) -> np.random.Generator:
    """Each table has its own stream, so tables with one seed are not correlated by accident."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InvalidInputError(f"seed must be a whole number of at least 0, not {seed!r}.")
    return np.random.default_rng([seed, table])


def _draw(rng: np.random.Generator, weights: Mapping[str, int], count: int) -> pl.Series:
    shares = np.array(list(weights.values())) / sum(weights.values())
    return pl.Series(list(weights)).gather(rng.choice(len(weights), count, p=shares))


def _days_after(start: date, days: Ints) -> pl.Series:
    return pl.Series(np.datetime64(start) + days)
