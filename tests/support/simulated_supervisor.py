"""A supervisor with no processes, for tests that need hundreds or a clock of their own.

tests/integration/supervisor/test_simulation.py holds it to the behaviour of the real one.
"""

import asyncio
import contextlib
import json
import time

from trainop.jobs.model.labels import ORDER, REPORT_PORT


class SimulatedSupervisor:
    """`container_exit` is set once the container has ended. `started` lists the attempts it ran."""

    def __init__(self, uid, clock=time.monotonic):
        self.uid, self._clock = uid, clock
        self.order = {"attempt": -1}
        self.attempt, self.state, self.started = -1, "stopped", []
        self.container_exit = None
        self.lingers = False
        """While this is true, its processes do not stop."""
        self._forget_the_attempt()

    def _forget_the_attempt(self):
        self.exit_code, self.reason, self.printed_stacks = None, "", False
        self._times = {"watchedSeconds": self._clock()}

    def follow(self, text):
        order = json.loads(text)
        if order["attempt"] >= self.order["attempt"]:
            self.order = order
        self.advance()

    def exit(self, code, reason=None):
        if self.state == "running":
            self.state, self.exit_code = "stopping", code
            self.reason = reason or ("Error" if code else "")
            self._times["exitedSecondsAgo"] = self._clock()
            self.advance()

    def log_progress(self):
        self._times.setdefault("firstProgressSecondsAgo", self._clock())
        self._times["quietSeconds"] = self._clock()

    def advance(self):
        if self.container_exit is not None:
            return
        is_later, runs = self.order["attempt"] > self.attempt, self.order["state"] == "run"
        if self.state == "running":
            self.printed_stacks |= self.order.get("stacks", False)
            self.state = "stopping" if is_later or not runs else "running"
        if self.state == "stopping" and not self.lingers:
            self.state = "stopped"
        if self.state == "stopped" and is_later and self.exit_code != 0:
            self.attempt, self.state = self.order["attempt"], "running" if runs else "stopped"
            self.started += [self.attempt] * runs
            self._forget_the_attempt()
        if self.state == "stopped" and (self.exit_code == 0 or not self.order.get("hold")):
            self.container_exit = 143 if self.exit_code is None else self.exit_code

    def facts(self):
        return {
            "version": 1,
            "uid": self.uid,
            "attempt": self.attempt,
            "state": self.state,
            "hold": self.order.get("hold", False),
            "exitCode": self.exit_code,
            "reason": self.reason,
            "printedStacks": self.printed_stacks,
        }

    def line(self):
        ages = {name: self._clock() - at for name, at in self._times.items()}
        return json.dumps(self.facts() | ages).encode() + b"\n"


class ListeningSupervisor(SimulatedSupervisor):
    """One that a real operator can dial. Call `publish` after anything that changes it."""

    def __init__(self, uid):
        super().__init__(uid)
        self._changed, self._server = asyncio.Event(), None

    async def listen(self, annotations):
        """Start on a free port, and return the merge patch that tells the operator of it."""
        self.follow(annotations[ORDER])
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        return {"metadata": {"uid": self.uid, "annotations": {REPORT_PORT: str(port)}}}

    def publish(self):
        self._changed.set()
        self._changed = asyncio.Event()

    def close(self):
        self._server.close()
        self.publish()

    async def _serve(self, _, writer):
        with contextlib.closing(writer):
            while self._server.is_serving() and self.container_exit is None:
                if writer.is_closing():
                    return
                writer.write(self.line())
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), 2)
