"""Run the benchmarks, or those named, and print Markdown tables. Needs Linux.

Usage: python benchmarks/run.py [queries] [samplers] [ledger] [startup] [spark] [scale]
                                [batches] [stream] [periods] [csv] [service] [matrix] [small]
                                [synthetic] [models]
"""

import os
import sys

import batches
import engines
import ledger
import matrix
import models
import periods
import polars as pl
import queries
import samplers
import service
import small
import startup
import stream
import synthetic
import text_files
from common import CACHE, peer, table


def show_queries():
    rows = [
        (name, f"{ours:.3f} s", f"{plain:.3f} s", f"{ours / plain:.2f}", f"{peak:.0f} MB")
        for name, ours, plain, peak in queries.run()
    ]
    table(("workload", "Reticent", "plain Polars", "ratio", "peak memory"), rows)


def show_samplers():
    rows = [
        (name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0f}")
        for name, ours, theirs in samplers.run(peer("opendp", "opendp", "numpy"))
    ]
    table(("sampler", "Reticent, values/s", "OpenDP, values/s", "ratio"), rows)


def show_ledger():
    measured, syncs, digesting = ledger.run(CACHE)
    rows = [
        (name, f"{size:,}", f"{rate:,.0f}", f"{stored * 1000:.2f} ms", f"{stored / computed:.1%}")
        for name, size, rate, stored, computed in measured
    ]
    table(("ledger", "entries", "durable charges/s", "stored answer", "share of computing"), rows)
    print(f"The disk syncs {syncs:,.0f} times a second.")
    print(f"Digesting {queries.ROWS:,} rows takes {digesting:.2f} s.\n")
    show_free_answers()


def show_free_answers():
    rows = [
        (name, f"{short * 1000:.1f} ms", f"{long * 1000:.1f} ms", f"{long / short:.2f}")
        for name, (short, long) in ledger.free_answers(CACHE).items()
    ]
    table(("a free answer", *(f"{size:,} entries" for size in ledger.REUSE_SIZES), "ratio"), rows)


def show_startup():
    rows = [
        (name, f"{took:.3f} s", f"{bare:.3f} s", f"{took / bare:.2f}")
        for name, took, bare in startup.run()
    ]
    table(("command", "Reticent", "`import polars`", "ratio"), rows)


def show_spark():
    versus, plain = engines.beside_others()
    rows = [
        (name, f"{peer:.1f} s", *(f"{took:.2f} s ({peer / took:.1f}×)" for took in ours))
        for name, *ours, peer in versus
    ]
    table(("1M rows", "Tumult Analytics", "Reticent, one query", "Reticent, same program"), rows)
    rows = [(name, f"{a:.2f} s", f"{b:.2f} s", f"{a / b:.2f}") for name, a, b in plain]
    table(("10M rows", "Reticent", "plain Spark", "ratio"), rows)
    rows = [
        (name, f"{a:.2f} s", f"{b:.2f} s", f"{a / b:.2f}") for name, a, b in engines.on_duckdb()
    ]
    table(("10M rows", "Reticent", "plain DuckDB", "ratio"), rows)


def show_scale():
    people, cells = engines.at_scale()
    rows = [
        (name, f"{a:.1f} s", f"{b:.1f} s", f"{b / a:.1f}", f"{small:,.0f} MB", f"{large:,.0f} MB")
        for name, (a, small), (b, large) in people
    ]
    table(
        ("per-person count + sum", "10M rows", "100M rows", "growth", "peak, 10M", "peak, 100M"),
        rows,
    )
    rows = [(name, f"{took:.1f} s", f"{peak:,.0f} MB") for name, (took, peak) in cells]
    table(("10M output cells", "time", "peak memory"), rows)


SUITES = {
    "queries": show_queries,
    "samplers": show_samplers,
    "ledger": show_ledger,
    "startup": show_startup,
    "spark": show_spark,
    "scale": show_scale,
    "batches": batches.show,
    "stream": stream.show,
    "matrix": matrix.show,
    "small": small.show,
    "periods": periods.show,
    "service": service.show,
    "csv": text_files.show,
    "synthetic": synthetic.show,
    "models": models.show,
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(SUITES)
    if not set(chosen) <= set(SUITES):
        sys.exit(__doc__)
    CACHE.mkdir(exist_ok=True)
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}, Polars {pl.__version__}\n")
    for suite in chosen:
        SUITES[suite]()
