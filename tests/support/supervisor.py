"""Runs the real supervisor as a kubelet would, with a folder in place of its volume."""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path

import psutil

from kubeloop.envtest import eventually, reserved_port
from trainop.supervisor import hook_source, launcher, supervisor_source

UID = "the-pod"


def python(script):
    return [sys.executable, "-u", "-c", script]


class Supervised:
    """One container. `stdout` and `stderr` grow as it writes, and `reports` as it reports."""

    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.stdout, self.stderr, self.reports = b"", b"", []
        self._order = {"version": 1, "attempt": 0, "state": "run", "hold": True, "graceSeconds": 60}
        self._readers = []
        (folder / "python").mkdir(parents=True)
        for name, text in {
            "supervisor.py": supervisor_source(),
            "python/sitecustomize.py": hook_source(),
            "uid": UID,
            "address": "127.0.0.1",
            "port": str(port),
        }.items():
            (folder / name).write_text(text)

    def order(self, **changes):
        self._order |= changes
        self.write_order(json.dumps(self._order))

    def write_order(self, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / "order")

    async def start(self, command, *, wrapper=(), env=None, **order):
        self.order(**order)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.process = await asyncio.create_subprocess_exec(
            *wrapper,
            *launcher(str(self.folder)),
            *command,
            env={"PATH": path, **(env or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        self._readers = [asyncio.create_task(self._read(name)) for name in ("stdout", "stderr")]
        self._listener = asyncio.create_task(self._listen())

    async def _read(self, name):
        while data := await getattr(self.process, name).read(65536):
            setattr(self, name, getattr(self, name) + data)

    async def _listen(self):
        while True:
            with contextlib.suppress(OSError):
                reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
                with contextlib.closing(writer):
                    async for line in reader:
                        self.reports.append(json.loads(line))
            await asyncio.sleep(0.02)

    async def reports_that(self, **fields):
        """Wait until the latest report has these fields, and return it."""

        def latest():
            assert self.reports, self.stderr
            assert {name: self.reports[-1][name] for name in fields} == fields, self.stderr
            return self.reports[-1]

        return await eventually(latest, 90)

    async def prints(self, text, times=1):
        def printed():
            assert (self.stdout + self.stderr).count(text.encode()) >= times
            return True

        await eventually(printed, 90)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    async def exit_code(self):
        async with asyncio.timeout(90):
            await asyncio.gather(*self._readers)
            return await self.process.wait()

    async def aclose(self):
        if not self._readers:
            return
        self._listener.cancel()
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.process.returncode is None:
                for each in (*self.descendants(), psutil.Process(self.process.pid)):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        each.kill()
        await self.exit_code()


@contextlib.asynccontextmanager
async def supervised(folder):
    with reserved_port() as port:
        async with contextlib.aclosing(Supervised(folder, port)) as container:
            yield container
