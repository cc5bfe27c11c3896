"""Runs one command, and kills it and all its descendants when the parent dies, even by SIGKILL.

    python tether.py SOCKET_FD SCRATCH_FOLDER COMMAND...

The parent holds the other end of the socket. Each byte that it sends is a signal to forward to the
command, and end of file means that the parent has died. This script replies with the command's
pid, or with a negative errno if it could not start, and exits with its code as a shell would.
As in a container, no descendant outlives the command. On Linux that includes those that started a
new session.

This is a script, started once per process, so it imports little, and nothing from kubeloop.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading

_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, number)


def _report(parent: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.write(parent, b"%d\n" % number)


def _forward_signals(parent: int, pid: int, orphaned: threading.Event) -> None:
    with contextlib.suppress(OSError):
        while received := os.read(parent, 1):
            _send(pid, received[0])
    orphaned.set()
    _send(pid, signal.SIGKILL)


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def _kill_descendants(group: int) -> None:
    _send(-group, signal.SIGKILL)
    # As the subreaper, we inherit the children of each process that dies, and kill those too.
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    _send(child, signal.SIGKILL)
                os.wait()


def main(parent: int, scratch: str, command: list[str]) -> int:
    _prctl(_SET_CHILD_SUBREAPER, 1)
    try:
        child = subprocess.Popen(
            command,
            process_group=0,
            preexec_fn=lambda: _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
        )
    except OSError as error:
        _report(parent, -(error.errno or 1))
        return 1
    for forwarded in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(forwarded, lambda number, _: _send(child.pid, number))
    _report(parent, child.pid)
    orphaned = threading.Event()
    threading.Thread(
        target=_forward_signals, args=(parent, child.pid, orphaned), daemon=True
    ).start()

    while (ended := os.wait())[0] != child.pid:
        pass
    _kill_descendants(child.pid)
    if scratch and orphaned.is_set():
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
