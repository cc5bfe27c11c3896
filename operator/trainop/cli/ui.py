"""`ui`: serve a read-only web page of the jobs that the user's kubeconfig may see."""

import argparse
import asyncio
import contextlib
import sys
from collections.abc import Sequence

from trainop.cli import parsing
from trainop.cli.session import connect, covers_all_namespaces, execute
from trainop.kinds import all_kinds
from trainop.ui import serve


def main(arguments: Sequence[str]) -> int:
    parser = parsing.command_parser(
        "ui",
        "Serve a read-only web page of the jobs on 127.0.0.1, and print its address. Whoever has "
        "that address and is on this machine sees what your kubeconfig may.",
        "",
        "-n vision --port 8443",
    )
    parser.add_argument("--port", type=_port, default=0, help="by default, any that is free")
    parsing.add_overview_options(parser)
    return execute(_ui(parser.parse_args(arguments)))


async def _ui(options: argparse.Namespace) -> int:
    async with connect(options) as jobs:
        namespace = "" if await covers_all_namespaces(jobs, options) else jobs.namespace
        async with serve(jobs.cluster, all_kinds(), namespace, options.port) as address:
            print("Open this address in a browser. Ctrl-C stops the page.", file=sys.stderr)
            print(address, flush=True)
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Future()
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
