"""The floor of the recovery benchmark: a bare parent, which runs in the training image.

    python recovery_floor.py RANKS COMMAND...

It starts the command once for each rank. When one exits, it kills the rest and starts all again.
"""

import contextlib
import itertools
import os
import signal
import sys
from pathlib import Path


def start(command, rank, size, attempt):
    variables = {"RANK": rank, "WORLD_SIZE": size, "TRAINOP_ATTEMPT": attempt}
    variables |= {"PET_NODE_RANK": rank, "PET_NNODES": size, "PET_NPROC_PER_NODE": 1}
    for prefix in ("", "PET_"):
        variables |= {f"{prefix}MASTER_ADDR": "127.0.0.1", f"{prefix}MASTER_PORT": 23456}
    env = os.environ | {name: str(value) for name, value in variables.items()}
    return os.posix_spawnp(command[0], command, env)


def children_of(parents):
    """Return the workers of torchrun, which are in sessions of their own."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) in parents:
                found.append(int(stat.parent.name))
    return found


def main(size, command):
    for attempt in itertools.count():
        ranks = {start(command, rank, size, attempt) for rank in range(size)}
        ranks.discard(os.wait()[0])
        for pid in [*ranks, *children_of(ranks)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
