"""A container's first process, which runs the container's command once for each attempt.

Orders come in a file that the downward API keeps up to date, and reports leave by a TCP port that
takes no input. docs/restart-in-place.md has the protocol. This file is sent to every pod and runs
on the image's Python, so it needs 3.8 and the standard library, and nothing else.
"""

from __future__ import annotations

import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from io import BufferedReader
from time import monotonic

VERSION = 1
FOLDER = os.path.dirname(os.path.abspath(__file__))
STACK_SIGNAL = 47
"""A real-time signal that nothing else is known to use. sitecustomize.py registers it."""

POLL_SECONDS = 0.05
HEARTBEAT_SECONDS = 2
MAX_CLIENTS = 16
PRELOAD_AFTER_SECONDS = 60
"""When to preload, if the command has shown no progress by then."""

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT)
OTHER_SIGNALS = (signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH)
TERMINATED = 128 + signal.SIGTERM
START_ERROR = 128
PR_SET_CHILD_SUBREAPER = 36


def read(path: str) -> bytes:
    """Return a file's bytes, or none if it cannot be read, as when its process has just gone."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def setting(name: str) -> str:
    return read(f"{FOLDER}/{name}").decode().strip()


class Log:
    """The container's standard output and standard error."""

    def __init__(self) -> None:
        self._line_is_open = False
        self._locks = {1: threading.Lock(), 2: threading.Lock()}

    def write(self, stream: int, data: bytes) -> None:
        with self._locks[stream], suppress(OSError):
            self._line_is_open = not data.endswith(b"\n")
            while data:
                select.select([], [stream], [])
                data = data[os.write(stream, data) :]

    def say(self, text: str, details: bytes = b"") -> None:
        """Write a line of the supervisor's own, which must not join a progress bar's."""
        start = "\n" if self._line_is_open else ""
        self.write(2, os.fsencode(f"{start}[trainop] {text}\n") + details)


LOG = Log()


def environment_of(pid: int) -> dict[str, str]:
    """Return the variables that a process was started with, before Python added any."""
    entries = os.fsdecode(read(f"/proc/{pid}/environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def descendants(except_for: int | None) -> list[int]:
    """List all processes under this one, parents first, leaving out one child and its own.

    A process group would miss the workers of torchrun, which each start a session.
    """
    children: dict[int, list[int]] = {}
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        if fields and pid != except_for:
            children.setdefault(int(fields[1]), []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def prints_stacks(pid: int) -> bool:
    """Return whether a process has a handler for the stack signal, which would kill any other."""
    caught = re.search(rb"SigCgt:\s*(\w+)", read(f"/proc/{pid}/status"))
    return bool(caught and int(caught[1], 16) >> (STACK_SIGNAL - 1) & 1)


def oom_kills() -> int:
    """Count the processes of this container that the kernel has killed for want of memory."""
    events = read("/sys/fs/cgroup/memory.events") + read("/sys/fs/cgroup/memory/memory.oom_control")
    return sum(map(int, re.findall(rb"oom_kill (\d+)", events)))


def ranks(pids: list[int]) -> dict[int, str]:
    """Find each rank's main process. Its launcher and its data loaders have a RANK too."""
    variables = {pid: environment_of(pid) for pid in pids}
    launched = [pid for pid in pids if "LOCAL_RANK" in variables[pid]]
    first: dict[str, int] = {}
    for pid in launched or pids:
        first.setdefault(variables[pid].get("RANK", ""), pid)
    return {pid: rank for rank, pid in first.items() if rank.isdigit()}


class Stacks:
    """Collects Python stacks through a pipe of their own, so that no other output mixes in."""

    def __init__(self) -> None:
        self._pipe, writer = os.pipe()
        self.path = f"/proc/{os.getpid()}/fd/{writer}"

    def print(self, pids: list[int], attempt: int) -> None:
        pids = [pid for pid in pids if prints_stacks(pid)]
        rank_of = ranks(pids)
        self._collect(0)
        printed = False
        for pid in sorted(pids, key=lambda pid: pid not in rank_of):
            send([pid], STACK_SIGNAL)
            if stack := self._collect(1):
                rank = f" (rank {rank_of[pid]})" if pid in rank_of else ""
                LOG.say(f"stack of process {pid}{rank}, attempt {attempt}", stack)
                printed = True
        if printed:
            LOG.say("end of stacks")
        else:
            why = "no process answered" if pids else "no process has loaded trainop's sitecustomize"
            LOG.say(f"no Python stack could be printed: {why}")

    def _collect(self, patience: float) -> bytes:
        text = b""
        while select.select([self._pipe], [], [], POLL_SECONDS if text else patience)[0]:
            text += os.read(self._pipe, 65536)
        return text if text.endswith(b"\n") or not text else text + b"\n"


class Order:
    """What the operator wants. It is a state, so one that is skipped or repeated does no harm."""

    def __init__(self, text: bytes) -> None:
        fields = json.loads(text)
        if fields["version"] != VERSION or fields["state"] not in ("run", "stop"):
            raise ValueError("it is of another version")
        self.attempt = int(fields["attempt"])
        self.run: bool = fields["state"] == "run"
        self.hold = bool(fields.get("hold"))
        self.grace = float(fields.get("graceSeconds", 30))
        self.text = str(fields.get("text", "")).encode()
        self.env = {str(name): str(value) for name, value in dict(fields.get("env", {})).items()}
        self.hook = bool(fields.get("hook"))
        self.stacks = bool(fields.get("stacks"))
        self.preload = [str(name) for name in fields.get("preload", ())]


class Progress:
    """When a command's output first and last had the text that shows progress."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.since = monotonic()
        self.first: float | None = None
        self.last: float | None = None

    def note(self, output: bytes) -> None:
        if self.text in output:
            self.last = monotonic()
            self.first = self.first or self.last


class Child:
    """One run of the command. Threads relay its output, so that a slow log holds up no order."""

    def __init__(
        self, command: list[str], env: dict[str, str], text: bytes, fds: tuple[int, ...] = ()
    ) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, env=env, stdout=pipe, stderr=pipe, pass_fds=fds, start_new_session=True
        )
        self.pid = self._process.pid
        self.progress = Progress(text)
        self._relays = [
            threading.Thread(target=self._relay, args=pair, daemon=True)
            for pair in ((self._process.stdout, 1), (self._process.stderr, 2))
        ]
        for relay in self._relays:
            relay.start()

    def _relay(self, pipe: BufferedReader, stream: int) -> None:
        tail = b""
        with pipe:
            while output := os.read(pipe.fileno(), 65536):
                self.progress.note(tail + output)
                overlap = len(self.progress.text) - 1
                tail = (tail + output)[-overlap:] if overlap > 0 else b""
                LOG.write(stream, output)

    @property
    def code(self) -> int | None:
        return self._process.returncode

    def reaped(self, status: int) -> None:
        killed = os.WIFSIGNALED(status)
        self._process.returncode = 128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status)

    def drain(self) -> None:
        """Wait for the last output. The limit is for a pipe that a stranger holds open."""
        for relay in self._relays:
            relay.join(3)


class Standby:
    """The next attempt's process, which imports modules and then waits in sitecustomize.py."""

    def __init__(self, command: list[str], env: dict[str, str], modules: list[str]) -> None:
        reader, writer = os.pipe()
        self.release_pipe = os.fdopen(writer, "wb", 0)
        try:
            request = " ".join([str(reader), *modules])
            self.child = Child(command, {**env, "TRAINOP_PRELOAD": request}, b"", (reader,))
        finally:
            os.close(reader)

    def release(self, env: dict[str, str], text: bytes) -> Child:
        self.child.progress = Progress(text)
        with self.release_pipe:
            self.release_pipe.write(json.dumps(env).encode())
        return self.child


class Attempt:
    """What has become of one attempt in this pod. A pod that joins late has no child for it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.state = "stopped"
        self.child: Child | None = None
        self.own_exit: tuple[int, str, float] | None = None
        """The code, the reason and the time, if the command ended without being told to."""
        self.kill_at = float("inf")
        self.orphans_were_told = False
        self.has_preloaded = False
        self.stack_printer: threading.Thread | None = None
        self.oom_kills = oom_kills()

    @property
    def printed_stacks(self) -> bool:
        return bool(self.stack_printer and not self.stack_printer.is_alive())

    @property
    def exit_code(self) -> int:
        """What the container ends with. A command that was stopped has not succeeded."""
        if self.own_exit:
            return self.own_exit[0]
        return (self.child and self.child.code) or TERMINATED


class ReportPort:
    """Sends the latest report to whoever connects. It never reads, and never waits."""

    def __init__(self, address: str, port: int) -> None:
        both = not address and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        self.listener = socket.create_server((address, port), family=family, dualstack_ipv6=both)
        self.listener.setblocking(False)
        self._clients: list[socket.socket] = []
        self._sent: object = None
        self._due = 0.0

    def publish(self, facts: dict[str, object], clocks: dict[str, float | None]) -> None:
        """Send a report to a new client, and to all if a fact has changed or a heartbeat is due."""
        receivers = self._accept()
        news = (facts, [value is None for value in clocks.values()])
        if news != self._sent or monotonic() >= self._due:
            self._sent, self._due = news, monotonic() + HEARTBEAT_SECONDS
            receivers = list(self._clients)
        if receivers:
            now = monotonic()
            ages = {name: at and round(now - at, 3) for name, at in clocks.items()}
            line = json.dumps({**facts, **ages}).encode() + b"\n"
            for client in receivers:
                try:
                    client.sendall(line)
                except OSError:
                    self._drop(client)

    def _accept(self) -> list[socket.socket]:
        """Take a new client. The oldest makes room, so strangers cannot keep the operator out."""
        try:
            client = self.listener.accept()[0]
        except OSError:
            return []
        client.setblocking(False)
        if len(self._clients) == MAX_CLIENTS:
            self._drop(self._clients[0])
        self._clients.append(client)
        return [client]

    def _drop(self, client: socket.socket) -> None:
        self._clients.remove(client)
        client.close()


class Supervisor:
    """Brings the container's processes to the state that the order asks for."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._order_text = read(f"{FOLDER}/order")
        self._order = Order(self._order_text)
        self._uid = setting("uid")
        self._port = ReportPort(setting("address"), int(setting("port")))
        self._stacks = Stacks()
        self._attempt = Attempt(-1)
        self._standby: Standby | None = None
        self._terminating = False

    def run(self) -> int:
        """Follow orders until the container is to end, and return its exit code."""
        signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (*ENDING_SIGNALS, *OTHER_SIGNALS, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        while True:
            with suppress(BlockingIOError):
                for received in os.read(signals, 256):
                    self._forward(received)
            self._reap()
            self._read_order()
            self._advance()
            if (code := self._final_code()) is not None:
                while left := descendants(None):
                    send(left, signal.SIGKILL)
                    os.wait()
                return code
            self._report()
            select.select([signals, self._port.listener.fileno()], [], [], POLL_SECONDS)

    def _forward(self, number: int) -> None:
        attempt = self._attempt
        if number in ENDING_SIGNALS:
            self._terminating = True
            if attempt.state == "running":
                attempt.state = "stopping"
        if number != signal.SIGCHLD and attempt.child and attempt.child.code is None:
            send([attempt.child.pid], number)

    def _reap(self) -> None:
        attempt = self._attempt
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if self._standby and pid == self._standby.child.pid:
                    self._standby.child.reaped(status)
                    self._standby.release_pipe.close()
                    self._standby = None
                elif attempt.child and attempt.child.code is None and pid == attempt.child.pid:
                    attempt.child.reaped(status)

    def _read_order(self) -> None:
        text = read(f"{FOLDER}/order")
        if text and text != self._order_text:
            self._order_text = text
            try:
                order = Order(text)
            except (ValueError, KeyError, TypeError) as error:
                LOG.say(f"ignoring an order that cannot be read: {error!r}")
                return
            if order.attempt >= self._order.attempt:
                self._order = order

    def _advance(self) -> None:
        attempt = self._attempt
        if attempt.child and attempt.state == "running":
            self._watch(attempt, attempt.child)
        if attempt.child and attempt.state == "stopping":
            self._finish_stopping(attempt, attempt.child)
        is_over = self._terminating or attempt.exit_code == 0
        if attempt.state == "stopped" and self._order.attempt > attempt.number and not is_over:
            self._attempt = Attempt(self._order.attempt)
            if self._order.run:
                self._start(self._attempt)

    def _start(self, attempt: Attempt) -> None:
        LOG.say(f"attempt {attempt.number} starts")
        own = {**self._order.env, "TRAINOP_ATTEMPT": str(attempt.number)}
        env, text = {**self._environment(), **own}, self._order.text
        standby, self._standby = self._standby, None
        if standby:
            with suppress(BrokenPipeError):
                attempt.child = standby.release(own, text)
        try:
            attempt.child = attempt.child or Child(self._command, env, text)
        except (OSError, ValueError) as error:
            LOG.say(f"cannot start the command: {error}")
            LOG.say(f"attempt {attempt.number} exited with code {START_ERROR}")
            attempt.own_exit = (START_ERROR, "StartError", monotonic())
            return
        attempt.state = "running"

    def _environment(self) -> dict[str, str]:
        env = environment_of(os.getpid())
        if self._order.hook:
            paths = [f"{FOLDER}/python", env.get("PYTHONPATH")]
            env.update(PYTHONPATH=":".join(filter(None, paths)), TRAINOP_STACKS=self._stacks.path)
        return env

    def _watch(self, attempt: Attempt, child: Child) -> None:
        order = self._order
        if child.code is not None:
            was_oom = child.code == 128 + signal.SIGKILL and oom_kills() > attempt.oom_kills
            reason = "OOMKilled" if was_oom else "Error" if child.code else ""
            attempt.own_exit = (child.code, reason, monotonic())
            attempt.state = "stopping"
        elif order.stacks and not attempt.printed_stacks:
            if not attempt.stack_printer:
                arguments = (self._processes(), attempt.number)
                attempt.stack_printer = threading.Thread(
                    target=self._stacks.print, args=arguments, daemon=True
                )
                attempt.stack_printer.start()
        elif order.attempt > attempt.number or not order.run:
            attempt.state, attempt.kill_at = "stopping", monotonic() + order.grace
            send([child.pid], signal.SIGTERM)
        elif order.text != child.progress.text:
            child.progress = Progress(order.text)
        elif order.preload and order.hold and not attempt.has_preloaded:
            self._preload(attempt, child)

    def _preload(self, attempt: Attempt, child: Child) -> None:
        """Start the next attempt's process, once this one no longer needs the CPU to start.

        A command that skips the hook would not wait, but train. So this one must have loaded it.
        """
        if child.progress.first or monotonic() - child.progress.since > PRELOAD_AFTER_SECONDS:
            attempt.has_preloaded = True
            is_python = re.fullmatch(r"python[\d.]*", os.path.basename(self._command[0]))
            if is_python and prints_stacks(child.pid):
                with suppress(OSError):
                    self._standby = Standby(self._command, self._environment(), self._order.preload)

    def _finish_stopping(self, attempt: Attempt, child: Child) -> None:
        """End what is left of an attempt, as the end of a container would.

        A shell dies of SIGTERM without passing it on. What it ran then gets the rest of the grace.
        """
        is_overdue = monotonic() >= attempt.kill_at
        if child.code is None and not is_overdue:
            return
        left = self._processes()
        if not left:
            child.drain()
            how = f"exited with code {child.code}" if attempt.own_exit else "was stopped"
            LOG.say(f"attempt {attempt.number} {how}")
            attempt.state = "stopped"
        elif is_overdue or attempt.own_exit or child.code != TERMINATED:
            send(left, signal.SIGKILL)
        elif not attempt.orphans_were_told:
            attempt.orphans_were_told = True
            send(left, signal.SIGTERM)

    def _processes(self) -> list[int]:
        return descendants(self._standby.child.pid if self._standby else None)

    def _final_code(self) -> int | None:
        attempt = self._attempt
        if attempt.state != "stopped":
            return None
        if self._terminating and attempt.child and attempt.kill_at == float("inf"):
            return attempt.child.code
        if self._terminating or attempt.exit_code == 0 or not self._order.hold:
            return attempt.exit_code
        return None

    def _report(self) -> None:
        attempt = self._attempt
        code, reason, exited_at = attempt.own_exit or (None, "", None)
        progress = attempt.child.progress if attempt.child else Progress(b"")
        facts = {
            "version": VERSION,
            "uid": self._uid,
            "attempt": attempt.number,
            "state": attempt.state,
            "hold": self._order.hold,
            "exitCode": code,
            "reason": reason,
            "printedStacks": attempt.printed_stacks,
        }
        clocks = {
            "exitedSecondsAgo": exited_at,
            "watchedSeconds": progress.since,
            "firstProgressSecondsAgo": progress.first,
            "quietSeconds": progress.last,
        }
        self._port.publish(facts, clocks)


def adopt_orphans() -> None:
    """Become the parent of every orphan below this process, as process 1 already is."""
    if os.getpid() != 1:
        import ctypes

        if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError("prctl refused to make a subreaper")


def main(command: list[str]) -> int:
    """Supervise a command, or else become it. With no command, say whether this Python would do."""
    if not command:
        return 0 if os.readlink("/proc/self") == str(os.getpid()) else 1
    try:
        supervisor = Supervisor(command)
        adopt_orphans()
    except (OSError, ImportError, ValueError, KeyError, TypeError) as error:
        LOG.say(f"running the command without a supervisor: {error!r}")
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment_of(os.getpid()))
    return supervisor.run()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
