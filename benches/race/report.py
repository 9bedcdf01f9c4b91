#!/usr/bin/env python3
"""Print the results of `race.py --save` as Markdown tables, and plot the leads.

Of a suite that is in several files, the last counts. --plot needs matplotlib.
"""

import argparse
import math
import sys
from pathlib import Path

import results
from results import TITLES, Suite


def microseconds(time: float) -> str:
    if time == math.inf:
        return "failed"
    return f"{time:,.0f}" if time >= 99.95 else f"{time:#.3g}"


def table(suite: Suite) -> str:
    """The suite's heading, what it ran on and with, and its rows."""
    versions = ", ".join(f"{TITLES[name]} {version}" for name, version in suite.versions.items())
    rounds = f"{suite.rounds} round" + "s" * (suite.rounds > 1)
    columns = [TITLES[name] for name in suite.versions] + ["Lead"]
    lines = [
        f"## `{suite.name}`\n",
        f"{suite.cpu}, {suite.cores} cores, Linux {suite.kernel}. {versions}.\n",
        f"{suite.ranks} ranks, {rounds}. Mean lead **{suite.mean_lead():.2f}**.\n",
        f"| Row | {' | '.join(columns)} |",
        "|---|" + "--:|" * len(columns),
    ]
    for row in suite.times:
        times = " | ".join(microseconds(suite.median(row, name)) for name in suite.versions)
        lines.append(f"| `{row}` | {times} | {suite.lead(row):.2f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    args = parser.parse_args()
    by_name = {suite.name: suite for path in args.files for suite in results.load(path)}
    suites = list(by_name.values())
    if not suites or not all(suite.has_leads() for suite in suites):
        raise ValueError("every suite needs Weft and a peer: race with --weft")
    print("\n\n".join(map(table, suites)))
    if args.plot:
        import plot

        plot.draw(suites, args.plot)


if __name__ == "__main__":
    try:
        main()
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"report: {error}")
