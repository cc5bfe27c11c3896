"""Runs one container as a process."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kubeloop import KubeError, backoff
from kubeloop.envtest import Process
from trainop.local.config_reader import ContainerConfigError
from trainop.local.launch import Launcher, ProcessSpec
from trainop.local.logs import ContainerLog
from trainop.local.objects import Json

_LONGEST_BACK_OFF = 300
_BACK_OFF_RESET = 600
_CONFIG_RETRY = 1
_MESSAGE_BYTES = 4096


@dataclass(frozen=True)
class PodContext:
    """What a container gets from its pod."""

    launcher: Launcher
    folder: Path
    back_off_seconds: float
    on_change: Callable[[], None]
    on_line: Callable[[str, bytes], None]


def timestamp() -> str:
    """Return the current time as Kubernetes writes it."""
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def back_off(first: float, streak: int) -> float:
    """Return the wait before a restart: none the first time, then `first`, doubling."""
    return backoff(streak - 1, first=first, longest=_LONGEST_BACK_OFF) if streak else 0


class ContainerRunner:
    """Starts and restarts a container's process, and keeps its status and logs."""

    def __init__(self, spec: Json, restart_policy: str, context: PodContext) -> None:
        self.name: str = spec["name"]
        self.restart_policy = restart_policy
        self.process: Process | None = None
        self.started = asyncio.Event()
        """Set at its first start, or once it is clear that it will never start."""
        self._spec = spec
        self._context = context
        self._state: Json = {"waiting": {"reason": "PodInitializing"}}
        self._last_state: Json = {}
        self._logs: list[ContainerLog] = []
        self._runs = 0
        self._stopping = asyncio.Event()
        self._signal = signal.SIGTERM

    @property
    def running(self) -> bool:
        return "running" in self._state

    @property
    def has_run(self) -> bool:
        return self._runs > 0

    @property
    def exit_code(self) -> int | None:
        return self._state["terminated"]["exitCode"] if "terminated" in self._state else None

    def status(self) -> dict[str, Any]:
        """Return its entry for the pod's `containerStatuses`."""
        return {
            "name": self.name,
            "image": self._spec["image"],
            "imageID": "",
            "ready": self.running,
            "started": self.running,
            "restartCount": max(self._runs - 1, 0),
            "state": self._state,
            "lastState": self._last_state,
        }

    def log(self, previous: bool) -> ContainerLog | None:
        """Return the log of the latest or previous run. During a back-off, they are the same."""
        logs = self._logs[:-1] if previous and "waiting" not in self._state else self._logs
        return logs[-1] if logs else None

    def stop(self, number: signal.Signals) -> None:
        """Send the process a signal, and do not restart it."""
        self._stopping.set()
        self._signal = number
        if self.process:
            self.process.send_signal(number)

    def skip(self) -> None:
        """Report a success without running anything."""
        self._new_log().close()
        self._set_terminated(0, "Completed", "", timestamp())

    async def run(self) -> None:
        """Run the command as often as the restart policy says, or until it is stopped."""
        streak = 0
        while launch := await self._prepare():
            began = time.monotonic()
            await self._run_once(launch)
            if not self._should_restart():
                break
            streak = streak if time.monotonic() - began < _BACK_OFF_RESET else 0
            await self._back_off(back_off(self._context.back_off_seconds, streak))
            streak += 1
        if "waiting" in self._state and self._last_state:
            self._state, self._last_state = self._last_state, {}
        self.started.set()

    def _should_restart(self) -> bool:
        wanted = {"Always": True, "OnFailure": self.exit_code != 0, "Never": False}
        return wanted[self.restart_policy] and not self._stopping.is_set()

    async def _back_off(self, seconds: float) -> None:
        if seconds:
            message = f"back-off {seconds:g}s restarting failed container={self.name}"
            self._set_state({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
            await self._sleep_unless_stopped(seconds)

    async def _prepare(self) -> ProcessSpec | None:
        while not self._stopping.is_set():
            try:
                return await self._context.launcher.prepare(self._spec, self._termination_log)
            except (ContainerConfigError, KubeError, OSError) as error:
                waiting = {"reason": "CreateContainerConfigError", "message": str(error)}
                self._set_state({"waiting": waiting})
                await self._sleep_unless_stopped(_CONFIG_RETRY)
        return None

    async def _run_once(self, launch: ProcessSpec) -> None:
        started_at = timestamp()
        self._termination_log.write_bytes(b"")
        async with contextlib.AsyncExitStack() as stack:
            start = Process.start(launch.command, env=launch.env, cwd=launch.cwd)
            try:
                process = await stack.enter_async_context(start)
            except (OSError, ValueError) as error:
                self._new_log().close()
                self._set_terminated(128, "StartError", f"cannot start: {error}", started_at)
                return
            log = stack.enter_context(contextlib.closing(self._new_log()))
            self.process = process
            self._set_state({"running": {"startedAt": started_at}})
            self.started.set()
            if self._stopping.is_set():
                process.send_signal(self._signal)
            await log.record(process.output, lambda line: self._context.on_line(self.name, line))
            code = await process.wait()
        self.process = None
        self._set_terminated(
            code, "Error" if code else "Completed", self._termination_message(code), started_at
        )

    @property
    def _termination_log(self) -> Path:
        return self._context.folder / f"{self.name}.termination-log"

    def _new_log(self) -> ContainerLog:
        path = self._context.folder / f"{self.name}.{self._runs % 2}.log"
        path.unlink(missing_ok=True)
        self._runs += 1
        self._logs = [*self._logs[-1:], ContainerLog(path)]
        return self._logs[-1]

    def _termination_message(self, code: int) -> str:
        message = b""
        with contextlib.suppress(OSError):
            message = self._termination_log.read_bytes()[-_MESSAGE_BYTES:]
        if code and self._spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            message = message or self._logs[-1].tail
        return message.decode(errors="replace")

    def _set_terminated(self, code: int, reason: str, message: str, started_at: str) -> None:
        times = {"startedAt": started_at, "finishedAt": timestamp()}
        self._set_state(
            {"terminated": {"exitCode": code, "reason": reason, "message": message} | times}
        )

    def _set_state(self, state: Json) -> None:
        if state != self._state or "terminated" in state:
            if "terminated" in self._state:
                self._last_state = self._state
            self._state = state
            self._context.on_change()

    async def _sleep_unless_stopped(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
