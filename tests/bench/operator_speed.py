"""Measures an operator of PyTorchJobs on a real API server, beside a bare client. Linux only."""

import argparse
import dataclasses
import json
import os
import platform
import re
import shlex
import sys
import time
from pathlib import Path

import psutil
import uvloop
import yaml
from rich import box
from rich.console import Console
from rich.table import Table

from tests.bench.rig import Rig
from tests.bench.rows import ROWS, Scale
from trainop.crds import definition
from trainop.kinds import select_kinds

TRAINOP = (
    f"{shlex.quote(sys.executable)} -m operator"
    " --metrics-bind-address={metrics} --health-probe-bind-address={health}"
)


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--runs", type=int, default=5, help="runs to a median (default: 5)")
    parser.add_argument(
        "--operator",
        default=TRAINOP,
        metavar="COMMAND",
        help="it gets $KUBECONFIG, and loopback addresses in place of {metrics} and {health}",
    )
    parser.add_argument("--crds", type=Path, metavar="FILE", help="YAML to install, not our CRDs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, for a quick try")
    options = parser.parse_args(arguments)
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(ROWS)}")
    if min(options.runs, options.shrink) < 1:
        parser.error("--runs and --shrink must be at least 1")
    if options.crds and not options.crds.is_file():
        parser.error(f"{options.crds} is not a file")
    return options


async def measure(options):
    """Return each row's figures."""
    crds = [definition(kind.model) for kind in select_kinds([])]
    if options.crds:
        crds = list(filter(None, yaml.safe_load_all(options.crds.read_text())))
    figures = {}
    for row in options.rows or ROWS:
        start = time.monotonic()
        async with Rig.start(options.operator, crds) as rig:
            measured = ROWS[row](rig, Scale(options.runs, options.shrink))
            figures[row] = [figure async for figure in measured]
        print(f"Measured {row} in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return figures


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
    )


def table(figures):
    shown = Table("Workload", "Measured", "Target", "", box=box.MARKDOWN, caption=machine())
    for figure in (each for row in figures.values() for each in row):
        value, limit = figure.value, figure.limit
        measured = (
            "n/a" if value is None else f"{value:,.{0 if value % 1 == 0 or value > 20 else 2}f}"
        )
        missed = None not in (value, limit) and value > limit
        target = "" if limit is None else f"{limit:,}{' (missed)' * missed}"
        shown.add_row(figure.name, f"{measured} {figure.unit}", target, figure.remark)
    return shown


def main(arguments):
    options = parse(arguments)
    figures = uvloop.run(measure(options))
    Console(width=150).print(table(figures))
    if options.json:
        output = {"machine": machine(), "rows": figures}
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(output, indent=1, default=dataclasses.asdict) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
