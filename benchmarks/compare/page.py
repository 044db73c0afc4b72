"""Write the measured tables between the marker comments of docs/comparison.md."""

import json
import os
import re
from pathlib import Path

import chart
import timing
import workloads
import workloads_page
from common import HERE, markdown
from libraries import PACKAGES, PEERS, versions
from ratios import ratios

DOCS = HERE.parent / "docs"


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def error_table(found):
    def cells(ratio):
        row, (low, high) = ratio.row, ratio.interval
        shown = f"{ratio.value:.3f} ({low:.3f} to {high:.3f})"
        return row.title, ratio.dataset, next(iter(ratio.peers)), shown, ratio.standing

    header = "task", "data", "best peer", "ratio (95% interval)", "result"
    return markdown(header, map(cells, found))


def detail_table(found):
    def cell(measured, named=True):
        if measured is None:
            return ""
        setting = f"{measured.setting}; " if named else ""
        return f"{figure(measured.figure)} ({setting}n = {measured.repeats:,})"

    rows = [
        (r.row.title, r.dataset, cell(r.ours, False), *map(cell, map(r.peers.get, PEERS.values())))
        for r in found
    ]
    return markdown(("task", "data", "Reticent", *PEERS.values()), rows)


def time_tables(times):
    small, large = times["sizes"]
    beside, slow, growth = [], [], []
    for name, (ours, plain, peak) in times["large"].items():
        few, _, low = times["small"][name]
        opendp, others = times["opendp"][name], [times[p][name] for p in ("tumult", "pipelinedp")]
        beside.append(
            (
                *(name, f"{ours:.3f} s", f"{opendp:.2f} s", f"{opendp / ours:.1f}"),
                *(f"{plain:.3f} s", f"{ours / plain:.2f}"),
            )
        )
        lead = min(took or timing.LIMIT for took in others) / few
        shown = (f"{took:.1f} s" if took else f"over {timing.LIMIT} s" for took in others)
        slow.append((name, f"{few:.3f} s", *shown, f"{lead:.0f}"))
        growth.append(
            (
                *(name, f"{few:.3f} s", f"{ours:.3f} s", f"{ours / few:.1f}"),
                *(f"{low:,.0f} MB", f"{peak:,.0f} MB", f"{peak / low:.1f}"),
            )
        )
    few, many = f"{small:,} rows", f"{large:,} rows"
    headers = (
        (many, "Reticent", "OpenDP", "times as fast", "plain Polars", "ratio"),
        (few, "Reticent", "Tumult", "PipelineDP", "times as fast"),
        ("Reticent", few, many, "growth", f"peak, {few}", f"peak, {many}", "growth"),
    )
    return "\n".join(map(markdown, headers, (beside, slow, growth)))


def setup():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware = f"{os.cpu_count()} cores" + (f" of {processor[1]}" if processor else "")
    return "".join(f"- {line}\n" for line in (hardware, *map(versions, PACKAGES)))


def write(accuracy_is_measured):
    """A part that has no saved results keeps its old text."""
    parts = {"setup": setup()}
    if accuracy_is_measured:
        found = ratios()
        parts |= {"error": error_table(found), "detail": detail_table(found)}
        chart.draw(found, DOCS / "images" / "comparison.png")
    if timing.RESULTS.exists():
        parts["time"] = time_tables(json.loads(timing.RESULTS.read_text()))
    _replace(parts)
    write_workloads()


def write_workloads():
    if all(workloads.results_file(library).exists() for library in workloads.LIBRARIES):
        _replace({"workloads": workloads_page.tables()})


def _replace(parts):
    page = DOCS / "comparison.md"
    text = page.read_text()
    for name, content in parts.items():
        start, end = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
        text = f"{text[: text.index(start)]}{start}{content}\n{text[text.index(end) :]}"
        if name != "detail":
            print(content)
    page.write_text(text)
