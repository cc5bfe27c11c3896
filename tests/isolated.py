"""Runs a command with no network but loopback: `python -m tests.isolated COMMAND...`.

Training frameworks listen on every interface, whatever address they are given. Where the system
allows no network namespace, the command runs as it is, after a warning.
"""

import asyncio
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

from kubeloop.envtest import find_binaries
from tests.support.conda import find_helm, find_mpich, find_oldest_python, find_open_mpi

SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1
INSIDE = "--inside"


def unshare():
    """Return the command that makes a network namespace, if one works here."""
    for options in (["--net"], ["--net", "--map-root-user"]) if shutil.which("unshare") else ():
        if subprocess.run(["unshare", *options, "true"], capture_output=True).returncode == 0:
            return ["unshare", *options]
    return None


def main(command):
    if command[0] == INSIDE:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        command = command[1:]
    elif prefix := unshare():
        print(
            "Fetching the control plane, Helm, Python 3.8 and MPI, unless they are cached",
            flush=True,
        )
        asyncio.run(find_binaries(controller_manager=True))
        for find in (find_helm, find_oldest_python, find_open_mpi, find_mpich):
            asyncio.run(find())
        command = [*prefix, sys.executable, "-m", "tests.isolated", INSIDE, *command]
    else:
        print("No network namespace here: training will listen on every interface", flush=True)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
