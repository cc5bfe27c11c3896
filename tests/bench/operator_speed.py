"""Measures an operator of PyTorchJobs on a real API server, beside a bare client. Linux only."""

import argparse
import dataclasses
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
import time
from functools import partial
from pathlib import Path

import psutil
import uvloop
import yaml

from kubeloop.envtest import find_binaries
from tests.bench.figures import Scale
from tests.bench.rig import Rig
from tests.bench.rows import ROWS
from tools.performance_page import table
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
    add = parser.add_argument
    add("--peer", default="", metavar="COMMAND", help="an operator to measure in turn with that")
    add("--peer-crds", type=Path, metavar="PATH", help="a file or folder with the peer's CRDs")
    add("--peer-name", default="Training Operator", metavar="NAME")
    add("--example-peer", default="", metavar="COMMAND", help="website.go, once it is built")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, for a quick try")
    options = parser.parse_args(arguments)
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(ROWS)}")
    if min(options.runs, options.shrink) < 1:
        parser.error("--runs and --shrink must be at least 1")
    for path in filter(None, (options.crds, options.peer_crds)):
        if not path.exists():
            parser.error(f"{path} does not exist")
    return options


async def measure(options):
    """Return each row's figures."""
    crds = [definition(kind.model) for kind in select_kinds([])]
    crds = read_crds(options.crds) if options.crds else crds
    figures = {}
    for row in options.rows or ROWS:
        start = time.monotonic()
        async with Rig.start(options.operator, crds) as rig:
            rig.is_ours, rig.example_peer = options.operator == TRAINOP, options.example_peer
            if options.peer:
                theirs = read_crds(options.peer_crds) if options.peer_crds else crds
                rig.start_peer = partial(Rig.start, options.peer, theirs)
                rig.peer_name = options.peer_name
            measured = ROWS[row](rig, Scale(options.runs, options.shrink))
            figures[row] = [dataclasses.asdict(figure) async for figure in measured]
        print(f"{row}, in {time.monotonic() - start:.0f} s\n{table(figures[row])}", flush=True)
    return figures


def read_crds(path):
    """Read a file, or each YAML file of a folder."""
    files = sorted(path.glob("*.yaml")) if path.is_dir() else [path]
    documents = (
        each for file in files for each in yaml.load_all(file.read_text(), yaml.CSafeLoader)
    )
    return [each for each in documents if each and each["kind"] == "CustomResourceDefinition"]


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    is_optimized = "--enable-optimizations" in sysconfig.get_config_var("CONFIG_ARGS")
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
        f" {'with' if is_optimized else 'without'} PGO"
    )


def control_plane():
    """Name the versions of the programs, which `$KUBEBUILDER_ASSETS` may have replaced."""
    binaries = uvloop.run(find_binaries())
    api_server, etcd = (
        re.search(r"\d+\.\d+\.\d+", subprocess.check_output([program, "--version"], text=True))[0]
        for program in (binaries.api_server, binaries.etcd)
    )
    return f"kube-apiserver {api_server}, etcd {etcd}"


def method(options):
    """Describe the machine and the peers, without the folders that their programs are in."""
    peers = {options.peer_name: options.peer, "controller-runtime": options.example_peer}
    given = {name: shlex.split(command) for name, command in peers.items() if command}
    flags = {name: [w for w in words[1:] if "{" not in w] for name, words in given.items()}
    return {
        "Machine": machine(),
        "Control plane": control_plane(),
        **{name: f"`{' '.join([Path(given[name][0]).name, *flags[name]])}`" for name in given},
    }


def main(arguments):
    options = parse(arguments)
    figures = uvloop.run(measure(options))
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        output = {"method": method(options), "rows": figures}
        options.json.write_text(json.dumps(output, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
