"""Steps that stay within one person, and steps that multiply rows."""

import polars as pl
from released.program.cases import add_queries
from released.program.sql import add_selects
from released.program.steps import counted

X = pl.col.x
WAVES = "PARTITION BY id ORDER BY wave"

add_queries(
    "within",
    lambda office: office.people.query(epsilon=1),
    counted(
        {
            name: lambda q, step=step: step(q).truncate_per_group(2)
            for name, step in {
                "over": lambda q: q.filter(X.mean().over("id") < X, X.shift().over("id") > 0),
                "order_by": lambda q: q.with_columns(X.cum_sum().over("id", order_by="wave")),
                "sort": lambda q: q.sort("x").with_columns(X.forward_fill().over("id")),
                "unique": lambda q: q.sort("x", descending=True).unique(
                    ["id", "ward"], keep="last"
                ),
                "aggregates": lambda q: q.group_by("id").agg(
                    X.std(), a=X.filter(X > 1).sum(), b=X.sort_by("wave").first()
                ),
                "as of": lambda q: q.join_asof(q.filter(ward="A"), on="x", by="id"),
            }.items()
        }
    ),
)
add_queries(
    "copies",
    lambda office: office.rows.query(epsilon=1),
    counted(
        {
            "unpivot": lambda q: q.unpivot(["x", "wave"], index="ward"),
            "explode": lambda q: q.select(pl.col.ward.str.split(",")).explode("ward", limit=2),
        }
    ),
)
add_queries(
    "copies",
    lambda office: office.rows.query(epsilon=1, delta=1e-6),
    {"time windows": lambda q: q.group_by_dynamic("wave", every="1i", period="2i").len()},
)
add_queries(
    "pooled",
    lambda office: office.people.query(epsilon=1),
    {
        "a function of the identifier": lambda q: (
            q.group_by(pl.col.id % 5).agg(X.max()).select(noise=X.clip(0, 9).sum().dp.noise())
        )
    },
)
add_selects(
    "people",
    {
        name: f"SELECT COUNT(DISTINCT id) FROM {rows}"
        for name, rows in {
            "windows": f"(SELECT id, RANK() OVER w, DENSE_RANK() OVER w, LEAD(x) OVER w, "
            f"SUM(x) OVER w FROM people WINDOW w AS ({WAVES}) QUALIFY ROW_NUMBER() OVER w = 1)",
            "distinct on": "(SELECT DISTINCT ON (id) * FROM people ORDER BY x DESC)",
            "arg max": "(SELECT id, ARG_MAX(ward, x), BOOL_OR(x > 1) FROM people GROUP BY id)",
            "in": "people WHERE id NOT IN (SELECT id FROM people WHERE x > 3)",
            "exists": "people a WHERE EXISTS (SELECT 1 FROM people WHERE id = a.id AND x > a.x)",
            "sets": "(SELECT id FROM people WHERE x > 1 UNION SELECT id FROM people WHERE wave = 1 "
            "EXCEPT SELECT id FROM people WHERE x > 3)",
            "public on the left": "wards LEFT JOIN people USING (ward) GROUP BY ward",
        }.items()
    },
)
