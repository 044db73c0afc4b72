"""Which measurements answer a query's statistics. The choice rests on public facts alone."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from reticent.base.statistics import Bounds, Stat, Statistic
from reticent.base.totals import Distinct, Rows
from reticent.base.types import DataType, Kind
from reticent.base.unit import Change, Reach
from reticent.mechanisms.counts import Count
from reticent.mechanisms.measurement import Measurement
from reticent.mechanisms.moments import Moments
from reticent.mechanisms.quantiles import Quantiles

_Shared: TypeAlias = dict[tuple[int, Bounds | None], list[Statistic]]

# A length that rides on a column's measurement takes several draws' noise, but no budget.
# Beside more measurements than this, a share of its own costs the others little.
_MOST_BESIDE_A_SHARED_LENGTH = 2


def measurements_for(
    statistics: Sequence[Statistic], types: Sequence[DataType], reach: Reach, gaussian: bool
) -> list[Measurement]:
    """Group the statistics so that those of one column share one measurement."""
    lengths: list[Statistic] = []
    moments: _Shared = defaultdict(list)
    distinct: dict[int, list[Statistic]] = defaultdict(list)
    quantiles: dict[tuple[int, object], list[Statistic]] = defaultdict(list)
    # Those with bounds go first, so that a column's counts can join them.
    for s in sorted(statistics, key=lambda s: s.bounds is None):
        if s.input is None:
            lengths.append(s)
        elif s.kind is Stat.N_UNIQUE:
            distinct[s.input].append(s)
        elif s.kind is Stat.QUANTILE:
            quantiles[s.input, (s.bounds, s.candidates)].append(s)
        else:
            joined = (key for key in moments if key[0] == s.input and s.bounds is None)
            moments[next(joined, (s.input, s.bounds))].append(s)

    chosen: list[Measurement] = [
        *(Count(tuple(group), Distinct(i), reach) for i, group in distinct.items()),
        *(
            Quantiles(tuple(group), reach, i, _is_whole(types[i], group[0]))
            for (i, _), group in quantiles.items()
        ),
    ]
    if lengths:
        if reach.change is Change.REPLACE_IN_PLACE:
            chosen.append(Count(tuple(lengths), Rows(), None))
        elif moments and len(moments) + len(chosen) <= _MOST_BESIDE_A_SHARED_LENGTH:
            next(iter(moments.values())).extend(lengths)
        else:
            chosen.append(Count(tuple(lengths), Rows(), reach))
    return chosen + [
        Moments(tuple(group), reach, i, bounds, _is_whole(types[i], group[0]), gaussian)
        for (i, bounds), group in moments.items()
    ]


def _is_whole(dtype: DataType, statistic: Statistic) -> bool:
    constants = statistic.bounds or statistic.candidates or ()
    return dtype.kind is Kind.INT and all(x.is_integer() for x in constants)
