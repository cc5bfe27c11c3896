"""Listens to the supervisor of one pod. What it says is the tenant's, so all of it is bounded."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Literal

import msgspec

from trainop.jobs.model.orders import PROTOCOL_VERSION
from trainop.jobs.planner.inputs import Contact, Report

LINE_BYTES = 4096
CONNECT_SECONDS = 3
READ_SECONDS = 10
"""Five heartbeats. After that the pod is dialled again."""
SECONDS_BETWEEN_REPORTS = 0.01
FIRST_REDIAL_SECONDS, LONGEST_REDIAL_SECONDS = 0.1, 30

_Age = Annotated[float, msgspec.Meta(ge=0, le=10**9)]


class _Line(msgspec.Struct, rename="camel"):
    version: int
    uid: str
    attempt: Annotated[int, msgspec.Meta(ge=-1, le=2**31)]
    state: Literal["running", "stopping", "stopped"]
    watched_seconds: _Age
    exit_code: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = None
    reason: Literal["", "Error", "OOMKilled", "StartError"] = ""
    exited_seconds_ago: _Age | None = None
    first_progress_seconds_ago: _Age | None = None
    quiet_seconds: _Age | None = None
    printed_stacks: bool = False


def read_report(line: bytes, uid: str, now: datetime, last: Report | None) -> Report:
    """Decode one line, or raise `ValueError` if it is not a report from the pod with this UID."""
    said = msgspec.json.decode(line, type=_Line)
    if (said.version, said.uid) != (PROTOCOL_VERSION, uid):
        raise ValueError("the report is of another pod or another version")

    def ago(seconds: float | None) -> datetime | None:
        return None if seconds is None else now - timedelta(seconds=seconds)

    # The time of an exit is a part of its identity, so it must not move with each heartbeat.
    known_exit = last.exited_at if last and last.attempt == said.attempt else None
    return Report(
        heard_at=now,
        attempt=said.attempt,
        state=said.state,
        watched_since=now - timedelta(seconds=said.watched_seconds),
        exit_code=said.exit_code,
        reason=said.reason,
        exited_at=known_exit or ago(said.exited_seconds_ago),
        first_progress_at=ago(said.first_progress_seconds_ago),
        last_progress_at=ago(said.quiet_seconds),
        printed_stacks=said.printed_stacks,
    )


def _news(report: Report) -> tuple[object, ...]:
    has_progressed = report.last_progress_at is not None
    return report.attempt, report.state, report.exit_code, report.printed_stacks, has_progressed


class SupervisorLink:
    """Keeps `contact` up to date until it is closed, and calls `wake` when there is news."""

    def __init__(
        self,
        uid: str,
        endpoint: tuple[str, int],
        now: Callable[[], datetime],
        wake: Callable[[], None],
    ) -> None:
        self._uid, self.endpoint, self._now, self._wake = uid, endpoint, now, wake
        host, port = endpoint
        self.contact = Contact(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", now())
        self._task: asyncio.Task[object] | None = None
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        if self._task:
            self._task.cancel()

    async def run(self, sockets: asyncio.Semaphore) -> None:
        """Dial again and again, less often the longer the pod has been silent."""
        self._task = asyncio.current_task()
        while not self._is_closed:
            async with sockets:
                with suppress(OSError, ValueError):
                    await self._listen()
            report = self.contact.report
            silent = self._now() - (report.heard_at if report else self.contact.since)
            pause = max(silent.total_seconds() / 10, FIRST_REDIAL_SECONDS)
            await asyncio.sleep(min(pause, LONGEST_REDIAL_SECONDS))

    async def _listen(self) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(*self.endpoint, limit=LINE_BYTES)
        told = None
        with closing(writer):
            while True:
                async with asyncio.timeout(READ_SECONDS):
                    line = await reader.readline()
                report = read_report(line, self._uid, self._now(), self.contact.report)
                self.contact = replace(self.contact, report=report)
                if _news(report) != told:
                    told = _news(report)
                    self._wake()
                await asyncio.sleep(SECONDS_BETWEEN_REPORTS)
