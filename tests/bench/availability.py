"""What an operator pod needs, and how long the jobs are without a leader.

    python -m tests.bench.availability

Two real operators with the shipped flags serve all kinds on envtest. A hand-over lasts from the
signal to the moment when the standby has listed everything anew and starts its workers.
"""

import argparse
import asyncio
import random
import sys
import time

import psutil

from kubeloop.envtest import ControlPlane, eventually
from tests.support.cluster import Cluster
from tests.support.jobs import pytorch_job, running
from tests.support.operator import run_operator
from trainop.crds import definition
from trainop.kinds import select_kinds

LIMITS = {"stop": 3, "kill": 20}
PODS_PER_JOB = 10
IDLE_SECONDS = 20


def cpu_seconds(operator):
    return sum(psutil.Process(operator.process.pid).cpu_times()[:2])


async def report_use(what, leader, standby):
    before = cpu_seconds(leader)
    await asyncio.sleep(IDLE_SECONDS)
    millicores = 1000 * (cpu_seconds(leader) - before) / IDLE_SECONDS
    memory = [
        psutil.Process(each.process.pid).memory_info().rss >> 20 for each in (leader, standby)
    ]
    print(f"{what}: leader {millicores:.0f}m of CPU and {memory[0]} MiB, standby {memory[1]} MiB")


async def launch(cluster, name):
    await cluster.submit(pytorch_job(name, workers=PODS_PER_JOB - 1))
    for pod in await cluster.wait_pods(PODS_PER_JOB, name):
        await cluster.report(pod, running())
    await cluster.until(lambda status: status.get("readyReplicas") == PODS_PER_JOB, name)


async def hand_over(how, leader, standby):
    began = time.monotonic()
    ending = asyncio.create_task(getattr(leader, how)())
    await eventually(standby.is_leader, 120)
    seconds = time.monotonic() - began
    await ending
    await leader.start()
    return seconds


async def measure(jobs, rounds):
    pauses = random.Random(0)
    async with ControlPlane() as control_plane:
        await control_plane.install_crds(*(definition(kind.model) for kind in select_kinds([])))
        cluster = Cluster(control_plane.client, "default")
        async with (
            run_operator(control_plane, "--leader-elect") as leader,
            run_operator(control_plane, "--leader-elect") as standby,
        ):
            await eventually(leader.is_leader)
            await report_use("no jobs", leader, standby)
            before = cpu_seconds(leader)
            for first in range(0, jobs, 10):
                batch = range(first, min(first + 10, jobs))
                await asyncio.gather(*(launch(cluster, f"job-{index}") for index in batch))
            pods = jobs * PODS_PER_JOB
            print(f"starting {pods} pods: {cpu_seconds(leader) - before:.1f} s of the leader's CPU")
            await report_use(f"{pods} running pods", leader, standby)

            within_limits = True
            for how, limit in LIMITS.items():
                times = []
                for _ in range(rounds):
                    await asyncio.sleep(pauses.uniform(1, 3))  # any phase of the 2 s renewals
                    times.append(await hand_over(how, leader, standby))
                    leader, standby = standby, leader
                print(f"{how}: {min(times):.1f} to {max(times):.1f} s (limit {limit} s)")
                within_limits &= max(times) <= limit
    return within_limits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sys.exit(not asyncio.run(measure(options.jobs, options.rounds)))
