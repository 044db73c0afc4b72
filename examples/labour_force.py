"""Private statistics from the French labour force survey (Eurostat public microdata).

Usage: python examples/labour_force.py lfs_france_50k.csv.gz
"""

import sys
import warnings

import polars as pl

import reticent as dp

# Polars 2 prefers bin_intervals, but cut works on every supported version.
warnings.filterwarnings("ignore", message=".*`cut` is deprecated")

HOURS = pl.col.HWUSUAL
WORKING = HOURS != 99  # 99 codes "not applicable"


def open_context(data):
    return dp.Context.compositor(
        data=data,
        privacy_unit=dp.unit_of(contributions=36),
        privacy_loss=dp.loss_of(epsilon=1, delta=1e-7),
        split_evenly_over=5,
    )


def show(title, query):
    release = query.release()
    print(f"{title} ({release.cost})\n{release.intervals(alpha=0.05)}")
    return release.collect()


def publish(data):
    context = open_context(data)
    working = context.query().filter(WORKING)
    show("Rows", context.query().select(dp.len()))
    show("Total weekly hours", working.select(HOURS.dp.sum((0, 80))))
    show("Mean weekly hours", working.select(HOURS.dp.mean((0, 80))))
    quartiles = (HOURS.dp.quantile(q, bounds=(0, 80)).alias(f"q{q}") for q in (0.25, 0.5, 0.75))
    show("Quartiles", working.select(quartiles))
    by_group = context.query().group_by("AGE", "ILOSTAT").agg(dp.len())
    keys = show("Rows by keys chosen privately", by_group).drop("len")
    print("Left:", context.remaining_privacy_loss())

    # A second budget on the same people adds to the first: together they promise epsilon 2.
    context = open_context(data)
    working = context.query().filter(WORKING)
    sums = working.group_by("AGE", "ILOSTAT").agg(HOURS.dp.sum((0, 80))).with_keys(keys)
    show("Total hours for those keys", sums)
    show("Rows by hours", working.group_by(HOURS.cut([20, 35, 40, 60])).agg(dp.len()))
    print("Left:", context.remaining_privacy_loss())


if __name__ == "__main__":
    pl.Config(tbl_cols=-1, tbl_formatting="NOTHING", tbl_hide_column_data_types=True)
    pl.Config(tbl_hide_dataframe_shape=True, tbl_width_chars=120, tbl_rows=20)
    print("== dp.scan")
    publish(dp.scan(sys.argv[1]))
    print("\n== pl.scan_csv")
    publish(pl.scan_csv(sys.argv[1], ignore_errors=True))
