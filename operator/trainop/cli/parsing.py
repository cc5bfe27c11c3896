"""What the commands' parsers share: the program's name, an example, and common options."""

import argparse
import math
import sys
import textwrap
from pathlib import Path

import durationpy

_LONGEST_SECONDS = 2**63 // 10**9  # Kubernetes counts in nanoseconds, in 64 bits


def program() -> str:
    """Return the name by which the user called us."""
    name = Path(sys.argv[0]).name
    if name == "kubectl-trainop":
        return "kubectl trainop"
    if name == "__main__.py":
        module = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
        return f"python -m {'operator' if module.endswith('operator') else 'trainop'}"
    return "trainop"


def command_parser(
    command: str, description: str, *examples: str, usage: str | None = None
) -> argparse.ArgumentParser:
    """Return a command's parser. Each example is what follows the command's name."""
    prog = f"{program()} {command}"
    shown = "".join(f"\n  {prog} {each}".rstrip() for each in examples)
    return argparse.ArgumentParser(
        prog=prog,
        usage=usage,
        description=textwrap.fill(description, 79),
        epilog=f"example{'s' * (len(examples) > 1)}:{shown}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    """Add kubectl's options for choosing a cluster."""
    parser.add_argument("-n", "--namespace", default="", help="by default, the context's")
    add_connection_options(parser)


def add_overview_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that covers all namespaces unless it is given one."""
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-n", "--namespace", default="", help="only this one")
    help = "the default; without this, the context's is taken if you may not list them all"
    where.add_argument("-A", "--all-namespaces", action="store_true", help=help)
    add_connection_options(parser)


def add_connection_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--context", help="the kubeconfig's context to use")
    parser.add_argument("--kubeconfig", metavar="FILE", help="else $KUBECONFIG or ~/.kube/config")


def job_parser(
    command: str, description: str, *examples: str, several: bool = False
) -> argparse.ArgumentParser:
    """Return a parser that takes one job, or `several`, on a cluster."""
    parser = command_parser(command, description, *examples)
    help = "NAME, or KIND/NAME such as pytorchjob/mnist"
    if several:
        parser.add_argument("jobs", metavar="JOB", nargs="+", help=help)
    else:
        parser.add_argument("job", metavar="JOB", help=help)
    add_cluster_options(parser)
    return parser


def count(text: str) -> int:
    if not text.isdecimal() or int(text) > sys.maxsize:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number that fits in 64 bits")
    return int(text)


def seconds(text: str) -> int:
    """Parse a duration as kubectl does, and round it up to whole seconds."""
    try:
        length = durationpy.from_str(text).total_seconds()
    except ValueError:
        problem = f"{text!r} is not a duration such as 30s, 5m or 1h30m"
        raise argparse.ArgumentTypeError(problem) from None
    if not 0 <= length <= _LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is {'negative' if length < 0 else 'too long'}")
    return math.ceil(length)
