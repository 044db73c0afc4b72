"""The tables that the model-written analyst corpus reads, made from a fixed seed."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

PAGES = ["/", "/home", "/Pricing", "/pricing ", "/blog/intro", "/blog/news?ref=ad", "/checkout"]
COUNTRIES = ["US", "GB", "DE", "FR", "BR", "JP", "XX"]
DEVICES = ["desktop", "mobile", "tablet"]
EVENT_TYPES = ["view", "click", "signup", "cart", "purchase"]
TAGS = ["new", "promo", "email", "organic"]
REGIONS = ["North", "South", "East", "West"]


def _with_nulls(rng, frame, names):
    return frame.with_columns(
        pl.when(pl.Series(rng.random(frame.height) > 0.05)).then(pl.col(name)).alias(name)
        for name in names
    )


def _events():
    rng = np.random.default_rng(1)
    rows = []
    for user in range(1, 71):
        ts = datetime(2024, 1, 1) + timedelta(seconds=int(rng.integers(0, 60 * 86400)))
        country, device = str(rng.choice(COUNTRIES)), str(rng.choice(DEVICES))
        for _ in range(rng.integers(1, 13)):
            longest = rng.choice([1500, 2 * 86400, 14 * 86400], p=[0.45, 0.3, 0.25])
            ts += timedelta(seconds=int(rng.integers(1, longest)))
            rows.append(
                {
                    "user_id": user,
                    "ts": ts,
                    "day": ts.date(),
                    "page": str(rng.choice(PAGES)),
                    "country": country,
                    "device": device if rng.random() < 0.8 else str(rng.choice(DEVICES)),
                    "event_type": str(rng.choice(EVENT_TYPES, p=[0.35, 0.2, 0.1, 0.15, 0.2])),
                    "amount": round(min(float(rng.exponential(90)), 500.0), 2),
                    "seconds": min(int(rng.exponential(500)), 3600),
                    "tags": rng.choice(TAGS, rng.integers(0, 4), replace=False).tolist(),
                }
            )
    frame = pl.DataFrame(rows)[rng.permutation(len(rows))]
    return _with_nulls(rng, frame, ["page", "country", "amount", "seconds"])


def _survey():
    rng = np.random.default_rng(2)
    n = 400
    hours = rng.normal(36, 14, n).clip(0, 80).astype(np.int64)
    frame = pl.DataFrame(
        {
            "age": rng.integers(16, 80, n),
            "sex": rng.choice(["F", "M"], n).tolist(),
            "region": rng.choice(REGIONS, n).tolist(),
            "status": rng.choice([1, 2, 3], n, p=[0.65, 0.1, 0.25]),
            "hours": hours,
            "income": (hours * rng.lognormal(7, 0.6, n)).clip(0, 200000).round(),
            "weight": rng.uniform(0.2, 3, n).round(3),
            "q1": rng.integers(1, 6, n),
            "q2": rng.integers(1, 6, n),
            "q3": rng.integers(1, 6, n),
            "hired": [date(2012, 1, 1) + timedelta(days=int(d)) for d in rng.integers(0, 4380, n)],
        }
    )
    return _with_nulls(rng, frame, ["region", "hours", "income", "q2", "q3", "hired"])


events = _events()
survey = _survey()
countries = pl.DataFrame(
    {
        "country": ["US", "GB", "DE", "FR", "BR", "JP", "AU"],
        "continent": ["Americas", "Europe", "Europe", "Europe", "Americas", "Asia", "Oceania"],
    }
)
TABLES = {"events": events, "survey": survey, "countries": countries}
