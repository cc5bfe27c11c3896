"""Runs at the start of every Python process under the supervisor, by way of PYTHONPATH.

It lets the supervisor ask for the process's stacks, and holds a preloaded process until its
attempt begins. Whatever goes wrong here, the program must still run.
"""

import os
import sys

STACK_SIGNAL = 47
HIGH_DESCRIPTOR = 700
"""Where the stack pipe is kept: a program that closes all its files will not reuse this number."""


def register_stack_signal(path: str) -> None:
    """Have the stacks written from the signal handler, which works even while the GIL is held."""
    import faulthandler
    import fcntl

    pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    try:
        faulthandler.register(
            STACK_SIGNAL, fcntl.fcntl(pipe, fcntl.F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR)
        )
    finally:
        os.close(pipe)


def run_hidden_sitecustomize() -> None:
    """Import the image's own sitecustomize, which this one hides."""
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if path != folder]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


def preload(request: str) -> None:
    """Import the modules, and wait until the supervisor sends the attempt's variables."""
    import json

    descriptor, *modules = request.split()
    for module in modules:
        try:
            __import__(module)
        except Exception as error:
            print("[trainop] cannot preload", module + ":", repr(error), file=sys.stderr)
    with open(int(descriptor), "rb") as pipe:
        os.environ.update(json.loads(pipe.read()))


def main() -> None:
    request = os.environ.pop("TRAINOP_PRELOAD", "")
    try:
        try:
            register_stack_signal(os.environ["TRAINOP_STACKS"])
        except (OSError, KeyError, ImportError):
            pass
        run_hidden_sitecustomize()
    finally:
        if request:
            try:
                preload(request)
            except BaseException:
                # Python would print the error and go on to train, beside the running attempt.
                os._exit(1)


if __name__ == "sitecustomize":
    main()
