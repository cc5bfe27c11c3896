"""One DDP rank of the recovery benchmark. It runs in the training image.

It says when it finishes each step, and hangs when it loses a peer, as it would under NCCL. The
last rank dies once somebody makes the file /tmp/kill.
"""

import itertools
import os
import resource
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

KILL = Path("/tmp/kill")
ATTEMPT = os.environ["TRAINOP_ATTEMPT"]


def say(what):
    """Write a line in one piece, since the floor's ranks share a log."""
    os.write(1, f"{what}: attempt {ATTEMPT} rank {dist.get_rank()} at {time.time()}\n".encode())


def die():
    """Get a SIGKILL from the kernel. A container's first process ignores one from inside."""
    while time.process_time() < 1:
        pass
    KILL.unlink()
    say("killed")
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))
    while True:
        pass


def train():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in itertools.count():
        if dist.get_rank() == dist.get_world_size() - 1 and KILL.exists():
            die()
        try:
            optimizer.zero_grad()
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
        except RuntimeError:
            time.sleep(3600)
        say(f"step {step}")
        time.sleep(0.5)


if __name__ == "__main__":
    train()
