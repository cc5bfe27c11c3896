"""Runs an operator's process: the event loop, signals and the exit code."""

import asyncio
import gc
import linecache
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import uvloop

from kubeloop._manager.logging import configure_logging
from kubeloop._model.errors import KubeError

log = logging.getLogger("kubeloop")


def run(main: Callable[[asyncio.Event], Awaitable[object]]) -> int:
    """Run `main(stop)` on uvloop, and return the exit code to pass to `sys.exit`.

    SIGTERM or SIGINT sets `stop`, which is for `Manager.run`; a second signal cancels `main` and
    gives 1. A `KubeError` is logged as one line and gives 1. This sets up logging unless that has
    been done, and tunes the garbage collector, so call it once, from the main thread.
    """
    if not logging.getLogger().handlers:
        configure_logging()
    try:
        uvloop.run(_supervise(main))
    except KubeError as error:
        log.error("%s", error)
    except asyncio.CancelledError:
        log.error("Stopped by a second signal, without waiting for the work in progress")
    except Exception:
        log.exception("Stopped by an unexpected error")
    else:
        return 0
    return 1


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log an error that the event loop caught.

    uvloop reports a TLS connection that is cut during a read as fatal. That is logged only at the
    debug level, because the request or watch on the connection fails too, and is retried.
    """
    error = context.get("exception")
    in_tls = context.get("message") == "Fatal error on SSL protocol"
    if in_tls and isinstance(error, RuntimeError) and "the handler is closed" in str(error):
        log.debug("A connection was cut while it was being read")
    else:
        loop.default_exception_handler(context)


async def _supervise(main: Callable[[asyncio.Event], Awaitable[object]]) -> None:
    stop, task = asyncio.Event(), asyncio.current_task()

    def on_signal() -> None:
        if stop.is_set() and task:
            task.cancel()
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    asyncio.get_running_loop().set_exception_handler(report_loop_error)
    _shorten_pauses()
    await main(stop)


def _shorten_pauses() -> None:
    """Tune the garbage collector and thread switching, so that they stall the event loop less."""
    # Load the runtime's modules first, so that `gc.freeze` spares later collections from them.
    import kubeloop._manager.manager  # noqa: F401

    # While another thread is busy, the loop waits this long after each system call and each TLS
    # record, so for each watch event. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    linecache.clearcache()  # pydantic has read the source of every model, for its docstrings.
    gc.collect()
    gc.freeze()
    # Collect new objects far less often than by default, since most die without a collection.
    gc.set_threshold(10_000, 2, 4)
