"""One picture of every ratio of errors, with its interval."""

from itertools import groupby

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

COLOURS = {"win": "#0072b2", "tie": "#777777", "loss": "#d55e00"}
TICKS, ENDS = (0.1, 0.25, 0.5, 1, 2, 4), (0.06, 5)


def draw(ratios, path):
    """More keys are better, so that ratio is turned over, and left is better in every row."""
    figure = Figure(figsize=(9, 0.19 * len(ratios) + 2.6), layout="constrained")
    axes, y, labels = figure.subplots(), 0, {}
    for index, (row, group) in enumerate(groupby(ratios, key=lambda ratio: ratio.row)):
        power, top = -1 if row.more_is_better else 1, y
        for ratio in group:
            value, *ends = (_place(x, power) for x in (ratio.value, *ratio.interval))
            colour = COLOURS[ratio.standing]
            axes.plot(ends, [y, y], color=colour)
            axes.plot(value, y, "o", color=colour, markersize=5, clip_on=False)
            beside = {"transform": axes.get_yaxis_transform(), "va": "center", "fontsize": 8}
            axes.text(1.02, y, f"{ratio.value:.2f}  {ratio.dataset}", color=colour, **beside)
            y += 1
        if index % 2 == 0:
            axes.axhspan(top - 0.75, y - 0.25, color="#f2f2f2", zorder=0)
        labels[(top + y - 1) / 2] = row.title + (" (axis inverted)" if power < 0 else "")
        y += 0.5
    axes.axvline(1, color="#999999", linewidth=0.8, zorder=1)
    axes.set(xscale="log", xlim=ENDS, ylim=(y - 0.75, -0.75))
    axes.set_xlabel("Reticent's error over the best peer's, with 95% intervals. Left is better.")
    axes.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
    axes.set_yticks(list(labels), list(labels.values()), fontsize=9)
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    keys = [
        Line2D([], [], color=colour, marker="o", label=name) for name, colour in COLOURS.items()
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.savefig(path, dpi=110)


def _place(ratio, power):
    """A ratio beyond the axis sits at its end."""
    return min(max(ratio**power, ENDS[0]), ENDS[1])
