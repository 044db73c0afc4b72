"""Publish statistics from a synthetic labour survey, with their intervals."""

import polars as pl

import reticent as dp

pl.Config(tbl_cols=-1, tbl_rows=12, tbl_width_chars=110, float_precision=1)
pl.Config(tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True)

context = dp.Context.compositor(
    data=dp.examples.labour_survey(),
    privacy_unit=dp.unit_of(contributions=36),
    privacy_loss=dp.loss_of(epsilon=1, delta=1e-7),
)
print(f"The data is synthetic.\n{context}")

hours = pl.col.HWUSUAL
working = context.query(epsilon=0.25).filter(hours != 99)
by_sex = working.group_by("SEX").agg(dp.len(), hours.dp.mean((0, 80))).with_keys({"SEX": [1, 2]})
print(f"\nThe error to expect, which is free to see:\n{by_sex.summarize(alpha=0.05)}")

queries = {
    "Responses and mean weekly hours, by sex": by_sex,
    "Median weekly hours": working.select(hours.dp.median(range(81))),
    "Responses by labour status, with the keys chosen privately": (
        context.query(epsilon=0.25, delta=1e-7).group_by("ILOSTAT").agg(dp.len())
    ),
}
for title, query in queries.items():
    release = query.release()
    print(f"\n{title}, with 95% intervals:\n{release.intervals(alpha=0.05)}\n{release.guarantee}")

print(f"\nBudget left: {context.remaining_privacy_loss()}")
