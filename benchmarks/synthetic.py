"""Synthetic rows of the Adult table, beside OpenDP's. One process makes each table.

Usage: python synthetic.py LIBRARY ALGORITHM RHO
"""

import json
import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from common import in_process, peer, table

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
EPSILON, DELTA = 1, 1e-9
REPEATS = {
    ("OpenDP", "AIM"): 1,
    ("OpenDP", "MST"): 3,
    ("Reticent", "AIM"): 3,
    ("Reticent", "MST"): 3,
}


def by_reticent(rows, keys, algorithm, rho):
    import reticent as dp

    loss = dp.loss_of(EPSILON, DELTA)
    query = dp.Context.compositor(rows, dp.unit_of(contributions=1), loss).query(loss)
    return query.contingency_table(keys=keys, algorithm=getattr(dp.mbi, algorithm)())


def by_opendp(rows, keys, algorithm, rho):
    """Under an epsilon it would add Laplace noise, so it is given the rho that ours allows."""
    import opendp.prelude as dp
    from opendp.extras.mbi import _mst

    # Its 13 choices pass their own budget by a rounding error, and are refused. This leaves room.
    _mst.prior = lambda amount: amount * (1 - 1e-12)
    dp.enable_features("contrib")
    context = dp.Context.compositor(rows.lazy(), dp.unit_of(contributions=1), dp.loss_of(rho=rho))
    query = context.query(rho=rho).select(*rows.columns)
    # Its default AIM is far slower. These arguments aim it at the very pairs that are scored.
    algorithms = {"AIM": dp.mbi.AIM(queries=2, max_size=8.0), "MST": dp.mbi.MST()}
    return query.contingency_table(keys=keys, algorithm=algorithms[algorithm])


def errors(real, made, sizes):
    """The L1 distance between the shares of the rows, for each pair of columns."""

    def shares(rows, first, second):
        a, b = (rows[name].fill_null(sizes[name]).to_numpy() for name in (first, second))
        cells = (sizes[first] + 1) * (sizes[second] + 1)
        return np.bincount(a * (sizes[second] + 1) + b, minlength=cells) / rows.height

    pairs = combinations(sizes, 2)
    return np.array([np.abs(shares(real, *x) - shares(made, *x)).sum() for x in pairs])


def adult():
    return pl.read_csv(DATA / "adult.csv.gz"), json.loads((DATA / "adult_domain.json").read_text())


def measure(library, algorithm, rho):
    """Time is that of all threads together, from importing the library to holding the rows."""
    rows, sizes = adult()
    keys, started = {name: list(range(size)) for name, size in sizes.items()}, time.process_time()
    make = by_reticent if library == "Reticent" else by_opendp
    released = make(rows, keys, algorithm, float(rho)).release()
    made = released.synthesize()
    took, found = time.process_time() - started, errors(rows, made, sizes)
    sampled = errors(rows, released.synthesize(method="sample"), sizes)
    return {"mean": found.mean(), "worst": found.max(), "sampled": sampled.mean(), "time": took}


def show():
    from fractions import Fraction

    from reticent.core.accounting.conversions import rho_for

    pythons = {
        "OpenDP": peer("opendp-mbi", "opendp[mbi]==0.16.0", "pandas"),
        "Reticent": sys.executable,
    }
    rho, lines = float(rho_for(Fraction(EPSILON), Fraction(str(DELTA)))), []
    for (library, algorithm), repeats in REPEATS.items():
        arguments = pythons[library], "synthetic.py", library, algorithm, rho
        runs = pl.DataFrame([in_process(*arguments) for _ in range(repeats)])
        each = ", ".join(f"{mean:.3f}" for mean in runs["mean"])
        _, worst, sampled, took = runs.mean().row(0)
        figures = each, f"{worst:.2f}", f"{sampled:.3f}", f"{took:,.0f} s"
        lines.append((f"{library} {algorithm}", *figures))
        print(*lines[-1], file=sys.stderr)
    rows, sizes = adult()
    apart = rows.select(pl.col(name).shuffle(seed=i) for i, name in enumerate(rows.columns))
    again = rows.sample(fraction=1, with_replacement=True, seed=0)
    for name, made in (("columns shuffled apart", apart), ("real rows drawn again", again)):
        found = errors(rows, made, sizes)
        lines.append((f"not private: {name}", f"{found.mean():.3f}", f"{found.max():.2f}", "", ""))
    header = "mean error, each run", "worst pair", "mean error, sampled", "processor time"
    table(("synthetic rows", *header), lines)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
