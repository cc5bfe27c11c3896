"""Shared by the commands that talk to a cluster: the connection, signals and errors."""

import argparse
import asyncio
import contextlib
import signal
import sys
from collections.abc import Coroutine
from typing import Any

from kubeloop import Forbidden, KubeError, sole_cause
from kubeloop.envtest import EnvtestError
from trainop.client import AsyncJobClient
from trainop.errors import UserError
from trainop.views.text import safe_line, safe_lines


def execute(command: Coroutine[Any, Any, int]) -> int:
    """Run a command. SIGINT or SIGTERM cancels it, and an expected error becomes one message."""
    received: list[int] = []

    async def main() -> int:
        task = asyncio.ensure_future(command)

        def interrupt(number: int) -> None:
            if not received:  # a second signal must not cut the clean-up short
                task.cancel()
            received.append(number)

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        return 128 + received[0]
    except Exception as raised:
        error = sole_cause(raised, or_first=True)
        if isinstance(error, OSError):
            raise error from None
        if isinstance(error, KubeError | EnvtestError | UserError):
            code = error.exit_code if isinstance(error, UserError) else 1
            raise UserError("\n".join(safe_lines(str(error))), code) from None
        raise


def connect(options: argparse.Namespace) -> contextlib.AbstractAsyncContextManager[AsyncJobClient]:
    """Connect to the cluster that the options of `add_cluster_options` choose."""
    return AsyncJobClient.connect(
        options.namespace, kubeconfig=options.kubeconfig, context=options.context, warn=warn
    )


async def covers_all_namespaces(jobs: AsyncJobClient, options: argparse.Namespace) -> bool:
    """Decide what the options of `add_overview_options` leave open, and check the permission."""
    if not options.namespace:
        try:
            await jobs.listing(all_namespaces=True).check()
            return True
        except Forbidden:
            if options.all_namespaces:
                raise
    await jobs.listing().check()
    if not options.namespace:
        warn(f"you may not list jobs in all namespaces, so this is only {jobs.namespace}")
    return False


def warn(message: str) -> None:
    sys.stdout.flush()
    print(f"warning: {safe_line(message)}", file=sys.stderr)
