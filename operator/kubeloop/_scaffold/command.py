"""The command line of `python -m kubeloop`."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from kubeloop._scaffold import project
from kubeloop._scaffold.names import Names


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit code."""
    parser = argparse.ArgumentParser(
        prog="python -m kubeloop", description="Tools for controllers."
    )
    summary = "write a controller project, with tests and manifests, into a new folder"
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    new = commands.add_parser("new", help=summary, description=f"{summary.capitalize()}.")
    new.add_argument("name", metavar="NAME", help="of the folder and the operator: guest-book")
    new.add_argument("--kind", help="the custom resource; by default NAME, as in GuestBook")
    new.add_argument("--group", default="example.com", help="its API group (%(default)s)")
    options = parser.parse_args(arguments)
    try:
        names = Names.of(options.name, options.kind, options.group)
        project.write(names, Path(names.name))
    except (ValueError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(
        f"Wrote {names.name}/, with a controller for {names.kind}. To test it:\n\n"
        f"    cd {names.name}\n"
        "    pip install --editable '.[dev]'\n"
        "    pytest"
    )
    return 0
