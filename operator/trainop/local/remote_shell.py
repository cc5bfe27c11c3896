"""Stands in for ssh and sshd between the pods of the local node.

    python remote_shell.py serve SOCKETS POD [COMMAND...]
    python remote_shell.py call SOCKETS [SSH_OPTION...] HOST COMMAND...

`serve` is a pod's main process, which listens on a Unix socket in the folder SOCKETS. With a
command of the pod's own, it runs that too, and ends with it. `call` passes a command and its
standard streams to the pod that HOST begins with, and exits with the command's code. So the command
has that pod's variables, and dies with that pod.

This is a script, started once per connection, so it imports nothing from trainop.
"""

import contextlib
import getopt
import hashlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

_SSH_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
_CONNECTION_FAILED = 255
_SESSION, _LAST_SESSION_SECONDS = "session", 2


def _address(sockets: str, pod: str) -> Path:
    """Return a pod's socket. Its path may have only about 100 bytes."""
    return Path(sockets, hashlib.sha256(pod.encode()).hexdigest()[:16])


def _shell_code(code: int) -> int:
    return code if code >= 0 else 128 - code


def _answer(connection: socket.socket) -> None:
    with connection, contextlib.suppress(ConnectionError):
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
        with connection.makefile("rb") as rest:
            command = rest.read()
        stdin, stdout, stderr = streams
        shell = subprocess.Popen([b"sh", b"-c", command], stdin=stdin, stdout=stdout, stderr=stderr)
        for stream in streams:
            os.close(stream)
        connection.sendall(bytes([_shell_code(shell.wait())]))


def _accept(server: socket.socket) -> None:
    while True:
        threading.Thread(
            target=_answer, name=_SESSION, args=[server.accept()[0]], daemon=True
        ).start()


def serve(sockets: str, pod: str, *command: str) -> int:
    address = _address(sockets, pod)
    address.unlink(missing_ok=True)
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(address))
    server.listen(socket.SOMAXCONN)
    threading.Thread(target=_accept, args=[server], daemon=True).start()
    if not command:
        signal.pause()
    try:
        own = subprocess.Popen(command)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    signal.signal(signal.SIGTERM, lambda number, _: own.send_signal(number))
    code = own.wait()
    # mpirun ends just before the daemon that it started here, whose caller would report a cut line.
    for session in threading.enumerate():
        if session.name == _SESSION:
            session.join(_LAST_SESSION_SECONDS)
    return _shell_code(code)


def call(sockets: str, *arguments: str) -> int:
    _, (target, *rest) = getopt.getopt(list(arguments), _SSH_OPTIONS)
    _, command = getopt.getopt(rest, _SSH_OPTIONS)  # ssh takes options after the host too.
    host = target.rpartition("@")[2]
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(_address(sockets, host.partition(".")[0])))
        except OSError:
            print(f"ssh: connect to host {host} port 22: Connection refused", file=sys.stderr)
            return _CONNECTION_FAILED
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(os.fsencode(" ".join(command)))
        connection.shutdown(socket.SHUT_WR)
        if code := connection.recv(1):
            return code[0]
    print(f"Connection to {host} closed by remote host.", file=sys.stderr)
    return _CONNECTION_FAILED


if __name__ == "__main__":
    verb, *arguments = sys.argv[1:]
    os._exit(serve(*arguments) if verb == "serve" else call(*arguments))
