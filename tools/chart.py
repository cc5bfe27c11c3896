"""Draws the chart of the performance page from the benchmark's output."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

STYLE = {"svg.fonttype": "none", "svg.hashsalt": "trainop", "font.size": 10}
OURS, PEER = "#2f6fba", "#6b7280"


def draw(results: dict[str, Any], chart: Path) -> None:
    """Draw every figure that is a ratio to the floor. One with no target is not the operator's."""
    rows = results["rows"].values()
    ratios = [figure for row in rows for figure in row if figure["unit"] == "x floor"]
    targets = {each["name"]: each["limit"] for each in ratios if each["limit"]}
    with plt.rc_context(STYLE):
        canvas, axes = plt.subplots(figsize=(9, 1.3 + 0.36 * len(ratios)), layout="constrained")
        names, values = ([each[field] for each in ratios] for field in ("name", "value"))
        bars = axes.barh(names, values, 0.62, color=[OURS if n in targets else PEER for n in names])
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
        limits = list(targets.values())
        axes.scatter(limits, list(targets), 330, "#d9730d", "|", label="Target", zorder=3)
        axes.axvline(1, color="#222222", linestyle=":", label="A bare client")
        axes.set_xlabel("Time, as a multiple of a bare client's. Less is better.")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
        canvas.legend(loc="outside upper right", ncols=2, frameon=False, markerscale=0.6)
        canvas.savefig(chart, metadata={"Date": None, "Creator": None})
