"""Draws the chart of the performance page from the benchmark's output.

python -m tools.chart build/bench.json docs/performance.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

STYLE = {"svg.fonttype": "none", "svg.hashsalt": "trainop", "font.size": 10}


def draw(output: Path, chart: Path) -> None:
    """Draw every figure that is a ratio to the floor."""
    rows = json.loads(output.read_text())["rows"]
    ratios = [figure for row in rows.values() for figure in row if figure["unit"] == "x floor"]
    names = [figure["name"] for figure in ratios]
    with plt.rc_context(STYLE):
        canvas, axes = plt.subplots(figsize=(8, 1.3 + 0.38 * len(ratios)), layout="constrained")
        bars = axes.barh(
            names, [f["value"] for f in ratios], 0.62, color="#2f6fba", label="Measured"
        )
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
        limits = [figure["limit"] for figure in ratios]
        axes.scatter(limits, names, 330, marker="|", color="#d9730d", label="Target", zorder=3)
        axes.axvline(1, color="#222222", linestyle=":", label="A bare client")
        axes.set_xlabel("Time, as a multiple of a bare client's. Less is better.")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
        canvas.legend(loc="outside upper right", ncols=3, frameon=False, markerscale=0.6)
        canvas.savefig(chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(Path(sys.argv[1]), Path(sys.argv[2]))
