"""Runs the tasks of `Manager.task(every=...)`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from kubeloop._model.errors import KubeError
from kubeloop._util.callbacks import await_if_needed, is_interruption
from kubeloop._util.clock import Clock, remaining, sleep
from kubeloop._util.tasks import run_in_own_task

log = logging.getLogger("kubeloop.manager")


async def repeat(
    work: Callable[[], Awaitable[object]], seconds: float, clock: Clock | None
) -> None:
    """Run `work` until cancelled, with a pause after each run. Its errors are logged."""

    async def once() -> None:
        try:
            await await_if_needed(work())
        except KubeError as error:
            log.error("A periodic task failed: %s", error)
        except BaseException as error:
            if is_interruption(error):
                raise
            log.exception("A periodic task failed")

    while True:
        started = clock.now() if clock else None
        await run_in_own_task(once)
        if clock and started:
            await sleep(clock, remaining(clock, started, seconds))
        else:
            await asyncio.sleep(seconds)
