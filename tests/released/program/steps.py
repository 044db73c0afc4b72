"""Every step on a table."""

import polars as pl
from released.program.cases import add_queries
from released.program.tables import WARDS

import reticent as dp

X = pl.col.x


def counted(steps):
    return {
        name: lambda start, step=step: step(start).select(dp.len()) for name, step in steps.items()
    }


def summaries():
    kinds = "count null_count n_unique sum mean median min max first last"
    named = {kind: getattr(X, kind)() for kind in kinds.split()}
    return {**named, "rows": pl.len(), "any": (X > 1).any(), "all": (X > 1).all()}


def by_ward(query, *statistics):
    return query.group_by("ward").agg(*statistics).with_keys(WARDS[["ward"]])


def visits(context):
    return context.query(epsilon=1, table="visits")


def members(context):
    return context.query(table="members")


def on_wards(context, truncation):
    left, right = visits(context).truncate_per_group(2), members(context).truncate_per_group(1)
    return left.join(right, left_on="ward", right_on="home", truncation=truncation)


add_queries(
    "rows",
    lambda office: office.rows.query(epsilon=1),
    counted(
        {
            "filter": lambda q: q.filter(X > 1, ward="A"),
            "select": lambda q: q.select("ward", double=X * 2),
            "with columns": lambda q: q.with_columns(x=X + 1, a=pl.col.wave),
            "rename and drop": lambda q: q.rename({"x": "y"}).drop("id").drop_nulls(),
            "inner join": lambda q: q.join(WARDS, "ward"),
            "left join": lambda q: q.join(WARDS, "ward", "left", nulls_equal=True),
            "semi join": lambda q: q.join(WARDS, "ward", "semi"),
            "anti join": lambda q: q.join(WARDS, "ward", "anti"),
            "join on two names": lambda q: q.join(
                WARDS, left_on="wave", right_on="floor", suffix="_2"
            ),
        }
    ),
)
add_queries(
    "truncation",
    lambda office: office.people.query(epsilon=1),
    counted(
        {
            "sampled rows": lambda q: q.truncate_per_group(2),
            "first rows": lambda q: q.truncate_per_group(2, keep="first"),
            "last rows": lambda q: q.truncate_per_group(2, keep="last"),
            "least rows": lambda q: q.truncate_per_group(2, keep=dp.polars.SortBy(X)),
            "greatest rows": lambda q: q.truncate_per_group(
                2, keep=dp.polars.SortBy([X, "wave"], descending=True, nulls_last=True)
            ),
            **{
                f"{keep} groups": lambda q, keep=keep: q.truncate_num_groups(
                    2, "ward", keep
                ).truncate_per_group(1, "ward")
                for keep in ("sample", "first", "last")
            },
        }
    ),
)
add_queries(
    "people",
    lambda office: office.people.query(epsilon=2, delta=1e-6),
    {
        "counted": lambda q: q.select(pl.col.id.dp.n_unique()),
        "keys alone": lambda q: q.group_by("ward").agg(),
        "summaries": lambda q: q.group_by("id").agg(**summaries()).select(dp.len()),
        "summaries by group": lambda q: (
            q.group_by("id", "ward")
            .agg(total=pl.col.wave.sum())
            .truncate_per_group(2)
            .select(pl.col.total.dp.mean((0, 8)))
        ),
        "chosen clip": lambda q: by_ward(q.clip_per_person(), dp.len(), X.dp.sum()),
        "clip with a share": lambda q: by_ward(q.clip_per_person(share=0.25), X.dp.mean((0, 4))),
        "one clip": lambda q: q.clip_per_person(3).group_by("ward").agg(dp.len()),
        "named clips": lambda q: by_ward(
            q.clip_per_person({"x": 7.5, "len": 3}), dp.len(), X.dp.sum()
        ),
    },
)
add_queries(
    "several tables",
    lambda office: office.several,
    counted(
        {
            **{
                f"{how} join": lambda c, how=how: (
                    visits(c).join(members(c), "id", how).truncate_per_group(2)
                )
                for how in ("inner", "left", "semi", "anti")
            },
            "capped join": lambda c: on_wards(c, (dp.DropExcess(2), dp.DropNonUnique())),
            "join capped the other way": lambda c: on_wards(
                c, (dp.DropNonUnique(), dp.DropExcess(3))
            ),
        }
    ),
)
