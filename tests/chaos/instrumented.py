"""Runs the operator with short timers, so that a run fits many faults, and lets tests inspect it.

    python -m tests.chaos.instrumented FOLDER BUILD [FLAG...]

On SIGUSR1 it answers FOLDER/<pid>.asked in FOLDER/<pid>.json. BUILD is `sound`, or names a defect.
"""

import asyncio
import collections
import gc
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

import psutil
import pydantic_core

import kubeloop
from kubeloop._cache import store
from kubeloop._controller import workers
from kubeloop._util.timers import Timers
from trainop.cli import manager as command

PER_OBJECT = ("PyTorchJob", "Pod", "Service", "JobRuntimeState", "_ReasonHistory", "_Expectation")
DEFECTS = {
    "no-read-your-writes": (workers.Workers, "_must_hold", lambda *_: False),
    "misses-deletions": (store.Store, "_missed_deletions", lambda *_: []),
}


def count_instances():
    """Count live objects by type, including cached ones, which the collector does not track."""
    level, untracked = gc.get_objects(), {}
    alive = collections.Counter()
    while level:
        alive.update(type(each).__name__ for each in level)
        found = {id(each): each for each in gc.get_referents(*level) if not gc.is_tracked(each)}
        level = [found[address] for address in found.keys() - untracked.keys()]
        untracked |= found
    return alive


class Manager(kubeloop.Manager):
    async def run(self, stop=None):
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, self.answer)
        await super().run(stop)

    def answer(self):
        """Answer a question only once, since more signals can arrive while a census runs."""
        asked = Path(sys.argv[1], f"{os.getpid()}.asked")
        if asked.exists():
            asked.write_text(json.dumps(getattr(self, asked.read_text())()))
            asked.rename(asked.with_suffix(".json"))

    def versions(self):
        return {
            cache.model.resource_type.plural: {
                each.metadata.name: each.metadata.resource_version for each in cache.all()
            }
            for cache in self._caches
        }

    def census(self):
        megabytes = round(psutil.Process().memory_info().rss / 1e6)
        # pydantic keeps 16,384 of the strings that it parses. Count with that cache always full.
        pydantic_core.from_json(json.dumps([f"filler-{number}" for number in range(100_000)]))
        gc.unfreeze()
        gc.collect()
        alive = count_instances()
        return {
            "leads": self.is_leader,
            "blocks": sys.getallocatedblocks(),
            "megabytes": megabytes,
            "tasks": len(asyncio.all_tasks()),
            "sockets": psutil.Process().num_fds(),
            "instances": {name: alive[name] for name in PER_OBJECT},
            "queued": sum(len(each.queue.remembered()) for each in self._controllers.values()),
        }


def main(build, *flags):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    if build != "sound":
        setattr(*DEFECTS[build])
    identity, connect = str(os.getpid()), kubeloop.Client.connect
    own = {"timeout": 4, "user_agent": identity, "idle_timeout": 2, "max_page_size": 50}
    kubeloop.Client.connect = lambda *where, **options: connect(*where, **options | own)
    command.LeaderElection = partial(
        kubeloop.LeaderElection, identity=identity, duration=7, renew_deadline=6, retry=1
    )
    command.Manager = partial(Manager, timers=Timers(watch_silence=6, own_write=3))
    return command.main(flags)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[2:]))
