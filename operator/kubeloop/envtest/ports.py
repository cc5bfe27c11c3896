"""Free ports that stay free until a child process binds them.

Asking the kernel for port 0 and closing the socket is a race: the kernel hands the same port to
the next connection. So ports come from below the ephemeral range. To reserve one, a caller binds
the UDP port of the same number, which acts as a lock between processes that use this module.
"""

import contextlib
import secrets
import socket
from collections.abc import Iterator

from .errors import EnvtestError

LOOPBACK = "127.0.0.1"

_PORTS = range(12000, 29000)
_TRIES = 200


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """Yield a free TCP port, and keep it from other callers in any process until the block ends."""
    for _ in range(_TRIES):
        port = secrets.choice(_PORTS)
        with socket.socket(type=socket.SOCK_DGRAM) as reservation:
            try:
                reservation.bind((LOOPBACK, port))
                with socket.socket() as probe:
                    probe.bind((LOOPBACK, port))
            except OSError:
                continue
            yield port
            return
    raise EnvtestError(f"no free port between {_PORTS.start} and {_PORTS.stop}")
