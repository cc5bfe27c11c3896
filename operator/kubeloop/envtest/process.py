"""Child processes that cannot outlive this one. Each is supervised by `tether.py`."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Self

_TETHER = Path(__file__).with_name("tether.py")


class Process:
    """A running command. It and its descendants are killed when its block or this process ends.

        async with Process.start(["etcd"], log=folder / "etcd.log") as etcd:
            ...

    It has a session of its own, so a Ctrl-C at the terminal does not reach it.
    """

    def __init__(self, tether: asyncio.subprocess.Process, orders: asyncio.StreamWriter) -> None:
        self._tether = tether
        self._signals = orders
        self.pid = 0

    @classmethod
    @contextlib.asynccontextmanager
    async def start(
        cls,
        command: Sequence[str | Path],
        *,
        log: Path | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        scratch: Path | None = None,
    ) -> AsyncIterator[Self]:
        """Start `command`, or raise `OSError`.

        Both its output streams are appended to `log`; without one, read them from `output`.
        The folder `scratch` is removed if this process dies before the command does.
        """
        ours, theirs = socket.socketpair()
        async with contextlib.AsyncExitStack() as stack:
            reports, signals = await asyncio.open_unix_connection(sock=ours)
            stack.callback(signals.close)
            with theirs, log.open("ab") if log else contextlib.nullcontext() as file:
                tether = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-I", "-S", _TETHER, str(theirs.fileno()), scratch or ""),
                    *command,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=file or asyncio.subprocess.PIPE,
                    stderr=file or asyncio.subprocess.STDOUT,
                    env=env,
                    cwd=cwd,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            process = cls(tether, signals)
            stack.push_async_callback(process._close)
            process.pid = int(await reports.readline() or -1)
            if process.pid < 0:
                raise OSError(-process.pid, os.strerror(-process.pid), str(command[0]))
            yield process

    @property
    def output(self) -> asyncio.StreamReader:
        """What the command writes, if it was started without a `log`."""
        if self._tether.stdout is None:
            raise ValueError("this process writes to its log file")
        return self._tether.stdout

    @property
    def running(self) -> bool:
        return self._tether.returncode is None

    def send_signal(self, number: int) -> None:
        """Signal the command itself, if it still runs."""
        if self.running and not self._signals.is_closing():
            self._signals.write(bytes([number]))

    async def wait(self) -> int:
        """Wait until the command and its descendants are gone. A signal N gives 128 + N."""
        code = await self._tether.wait()
        return code if code >= 0 else 128 - code

    async def stop(self, grace_seconds: float = 0) -> int:
        """End the command: with SIGTERM if it has a grace period, and then with SIGKILL."""
        if grace_seconds > 0:
            self.send_signal(signal.SIGTERM)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), grace_seconds)
        self.send_signal(signal.SIGKILL)
        return await self.wait()

    async def _close(self) -> None:
        self.send_signal(signal.SIGKILL)
        # A process does not count as ended while its pipe holds unread output.
        while self._tether.stdout and await self._tether.stdout.read(1 << 16):
            pass
        await self.wait()
