"""A bar for each row's lead: to the right of 1 for a win, to the left for a loss."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from results import Suite

WIN, LOSS = "#2a6fb0", "#d9631e"
# A longer bar is cut off, or it would flatten the rest. Its label has the true lead.
LEAST, MOST = 0.25, 4.0
TICKS = [0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4]


def draw(suites: list[Suite], path: Path) -> None:
    lines = sum(len(suite.times) + 1.5 for suite in suites)
    figure = Figure(figsize=(8, 1 + 0.2 * lines), layout="constrained")
    axes = figure.subplots()
    labels: dict[float, str] = {}
    headings = []
    y = 0.0
    for suite in suites:
        headings.append(len(labels))
        labels[y] = f"{suite.name}: mean {suite.mean_lead():.2f}"
        for row in suite.times:
            y += 1
            labels[y] = row
            lead = suite.lead(row)
            end = min(max(lead, LEAST), MOST)
            bar = axes.barh(y, end - 1, left=1, height=0.72, color=WIN if lead >= 1 else LOSS)
            text = f"{lead:.2f}" + " (cut off)" * (end != lead) if lead else "failed"
            axes.bar_label(bar, [text], padding=3, fontsize=8)
        y += 1.5

    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
    axes.minorticks_off()
    worst = min(suite.lead(row) for suite in suites for row in suite.times)
    axes.set_xlim(LEAST / 1.8 if worst < LEAST else min(worst / 1.25, 0.5), MOST * 1.7)
    axes.set_xlabel("The best peer's time over Weft's. Above 1, Weft wins.")
    axes.set_ylim(y - 0.7, -0.8)
    axes.set_yticks(list(labels), list(labels.values()), fontsize=9, parse_math=False)
    for heading in headings:
        axes.get_yticklabels()[heading].set_fontweight("bold")
    axes.tick_params(left=False, top=True, labeltop=True)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["left", "right"]].set_visible(False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weft"}):
        figure.savefig(path, metadata={"Date": None})
