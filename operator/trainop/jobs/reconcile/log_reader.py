"""Reads pods' logs within bounds of size, time and concurrency."""

import asyncio
import logging
from contextlib import aclosing
from typing import Any

from kubeloop import ApiError, Client, Event, Forbidden, Unreachable

log = logging.getLogger(__name__)

READ_BYTES = 256 * 1024
READ_SECONDS = 5
READS_AT_ONCE = 64

NO_PERMISSION = Event(
    "LogsUnreadable",
    "The operator has no permission to get pods/log. It cannot detect hangs, and explains a "
    "failure only by the container's termination message",
    warning=True,
)


class LogReader:
    """Reads the logs of any job, and remembers where it has no permission to."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._slots = {urgent: asyncio.Semaphore(READS_AT_ONCE) for urgent in (True, False)}
        self.forbidden: set[str] = set()
        """The namespaces in which the last read was forbidden."""

    async def read(
        self, namespace: str, pod: str, container: str, *, urgent: bool = False, **options: Any
    ) -> bytes | None:
        """Return part of a log, or `None` if it is unreadable. The options are `Client.logs`'s.

        `urgent` reads have slots of their own, so that probes of slow kubelets delay no recovery.
        """
        options = {"limit_bytes": READ_BYTES, **options}
        try:
            async with (
                self._slots[urgent],
                asyncio.timeout(READ_SECONDS),
                aclosing(self._client.logs(pod, namespace, container, **options)) as chunks,
            ):
                output = b"".join([chunk async for chunk in chunks])
        except Forbidden as error:
            if not self.forbidden:
                log.warning("%s: %s", NO_PERMISSION.message, error)
            self.forbidden.add(namespace)
            return None
        except (ApiError, Unreachable, TimeoutError):
            return None
        self.forbidden.discard(namespace)
        return output
