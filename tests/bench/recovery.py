"""Times a gang's recovery on a real cluster, from the kill to the next step on all ranks.

Four DDP ranks train, one is killed or deleted, and the others hang. Just before each job, a bare
parent restarts the same four commands in one pod of the same image: that is the row's floor. The
nodes' clocks must agree with this machine's. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table

from tests.bench.operator_speed import machine
from tests.bench.recovery_rig import MARKER, Rig
from tests.cluster.install import CannotInstall, installed

SUPERVISOR_MEGABYTES = 15
IN_PLACE = {"restartStrategy": "InPlace"}


@dataclass(frozen=True)
class Row:
    """A way to recover. Its target is `floor / divisor + margin` seconds."""

    title: str
    policy: dict
    launcher: str = "python"
    deletes: bool = False
    margin: int = 0
    divisor: int = 1

    @property
    def target(self):
        return f"floor + {self.margin} s" if self.margin else f"floor / {self.divisor}"


ROWS = {
    "python": Row("In place, python", IN_PLACE, margin=2),
    "torchrun": Row("In place, torchrun", IN_PLACE, launcher="torchrun", margin=5),
    "preload": Row(
        "In place, with preloadModules",
        IN_PLACE | {"preloadModules": ["torch", "torch._dynamo", MARKER]},
        divisor=3,
    ),
    "deleted": Row("A deleted pod, in place", IN_PLACE, deletes=True, margin=6),
    "recreate": Row("Recreate, with stopGraceSeconds: 2", {"stopGraceSeconds": 2}, margin=12),
}


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=3, help="rounds to a median (default: 3)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args(arguments)
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


async def measure(names, rounds):
    """Return the figures. Floors and rows take turns, so that a slow minute slows both."""
    samples = {name: [] for name in names}
    async with installed() as cluster, Rig.start(cluster) as rig:
        nodes = len(await cluster.nodes())
        for number in range(1, rounds + 1):
            for name, pairs in samples.items():
                row = ROWS[name]
                floor = await rig.time_floor(row.launcher)
                seconds = await rig.time_job(row.launcher, row.policy, delete=row.deletes)
                pairs.append((floor, seconds))
                progress = f"Round {number}, {name}: {seconds:.1f} s, floor {floor:.1f} s"
                print(progress, file=sys.stderr)
    figures = {"machine": machine(), "nodes": nodes}
    figures["rows"] = {name: summary(ROWS[name], pairs) for name, pairs in samples.items()}
    if most := max(rig.supervisor_megabytes, default=None):
        limit = SUPERVISOR_MEGABYTES
        figures["supervisor"] = {"megabytes": most, "limit": limit, "met": most < limit}
    return figures


def summary(row, pairs):
    floors, times = zip(*pairs, strict=True)
    limit = median(floors) / row.divisor + row.margin
    return {
        "title": row.title,
        "seconds": median(times),
        "rounds": times,
        "floor": {"launcher": row.launcher, "seconds": median(floors), "rounds": floors},
        "target": row.target,
        "limit": limit,
        "met": median(times) <= limit,
    }


def table(figures):
    def spread(figure):
        rounds = figure["rounds"]
        return f"{figure['seconds']:.1f} s ({min(rounds):.1f} to {max(rounds):.1f})"

    def verdict(figure):
        return "met" if figure["met"] else "MISSED"

    caption = f"{figures['nodes']} nodes, measured from {figures['machine']}"
    headings = ("From the kill to the next step", "Median", "Floor", "Target", "")
    shown = Table(*headings, box=box.MARKDOWN, caption=caption)
    for row in figures["rows"].values():
        floor = f"4 x {row['floor']['launcher']}: {spread(row['floor'])}"
        target = f"{row['target']} = {row['limit']:.1f} s"
        shown.add_row(row["title"], spread(row), floor, target, verdict(row))
    if memory := figures.get("supervisor"):
        most, target = f"at most {memory['megabytes']:.1f} MB", f"under {memory['limit']} MB"
        shown.add_row("A supervisor's resident memory", most, "", target, verdict(memory))
    return shown


def main(arguments):
    options = parse(arguments)
    try:
        figures = asyncio.run(measure(options.rows or ROWS, options.rounds))
    except CannotInstall as error:
        return f"error: {error}"
    Console(width=150).print(table(figures))
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    judged = filter(None, [*figures["rows"].values(), figures.get("supervisor")])
    return 0 if all(figure["met"] for figure in judged) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
