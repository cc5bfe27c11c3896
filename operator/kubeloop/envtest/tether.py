"""Runs one command, and ends it and all its descendants when our parent dies, however it dies.

    python tether.py SOCKET_FD SCRATCH_FOLDER COMMAND...

The parent holds the other end of the socket. Each byte from it is a signal for the command, and
its closing means that the parent is gone. We answer with the command's pid, or minus the errno
that kept it from starting, and exit with its code as a shell would. As in a container, nothing
that the command started survives it. On Linux that includes processes that left its session.

This is a script, started once per process, so it imports little and nothing of ours.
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


def _report(line: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.write(line, b"%d\n" % number)


def _obey(line: int, pid: int, orphaned: threading.Event) -> None:
    with contextlib.suppress(OSError):
        while order := os.read(line, 1):
            _send(pid, order[0])
    orphaned.set()
    _send(pid, signal.SIGKILL)


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def _end_descendants(group: int) -> None:
    _send(-group, signal.SIGKILL)
    # Each death hands that process's own children to us, until there are none.
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    _send(child, signal.SIGKILL)
                os.wait()


def main(line: int, scratch: str, command: list[str]) -> int:
    _prctl(_SET_CHILD_SUBREAPER, 1)
    try:
        child = subprocess.Popen(
            command,
            process_group=0,
            preexec_fn=lambda: _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
        )
    except OSError as error:
        _report(line, -(error.errno or 1))
        return 1
    for forwarded in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(forwarded, lambda number, _: _send(child.pid, number))
    _report(line, child.pid)
    orphaned = threading.Event()
    threading.Thread(target=_obey, args=(line, child.pid, orphaned), daemon=True).start()

    while (ended := os.wait())[0] != child.pid:
        pass
    _end_descendants(child.pid)
    if scratch and orphaned.is_set():
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
