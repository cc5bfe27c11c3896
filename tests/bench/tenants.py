"""What one namespace can cost the operator, and the others."""

import asyncio
import time
from statistics import median

from tests.bench.figures import Figure
from tests.bench.floor import at_a_time
from tests.bench.rig import PATIENCE, manifests
from tests.support import jobs
from tests.support.cluster import Cluster
from tests.support.tenants import hanging_pod_webhook, limit_pods, waiting_messages


async def _all_explained(cluster):
    while not all(await waiting_messages(cluster)):
        await asyncio.sleep(0.5)


async def hanging_webhook(rig, scale):
    stuck, cluster, waits = manifests(scale(40), 8), await rig.namespace(), []
    async with rig.operator(), hanging_pod_webhook(rig.control_plane, cluster):
        start = time.monotonic()

        async def explained_after():
            await asyncio.wait_for(_all_explained(cluster), PATIENCE)
            return time.monotonic() - start

        await at_a_time(stuck, cluster.submit)
        explained = asyncio.ensure_future(explained_after())
        while time.monotonic() - start < 35 / scale.shrink:  # until after the webhook's timeout
            waits.append(await rig.submit(await rig.namespace(), manifests(1, 4)))
            await asyncio.sleep(0.5)
        seconds = await explained
    name = f"A 4-pod job, while another namespace's webhook hangs on {len(stuck)} jobs"
    remark = f"the slowest of {len(waits)}; median {median(waits):.2f} s"
    yield Figure(name, max(waits), "s", 1, remark, {"operator": waits}, headline=True)
    yield Figure(f"Until all {len(stuck)} show why they wait", seconds, "s", 30)


async def full_quota(rig, scale):
    namespace, size = (await rig.namespace()).namespace, scale(10_000)
    cluster = Cluster(rig.client, namespace, "genericjobs")
    spec = {"replicaSpecs": {f"role{number}": jobs.role(size) for number in range(16)}}
    kind = {"apiVersion": "kubeflow.org/v1", "kind": "GenericJob", "spec": spec}
    submitted = [kind | {"metadata": {"name": f"j{number}"}} for number in range(20)]
    await limit_pods(cluster, 10)
    async with rig.operator() as operator:
        await at_a_time(submitted, cluster.submit)
        await asyncio.sleep(30 / scale.shrink)  # The delay between tries grows to its limit.
        before, seconds = operator.cpu(), 30 / scale.shrink
        await asyncio.sleep(seconds)
        share, peak = (operator.cpu() - before) / seconds, operator.peak_megabytes()
        silent = sum("exceeded quota" not in each for each in await waiting_messages(cluster))
    name = f"20 jobs of 16 x {size:,} under a quota of 10 pods"
    yield Figure(f"{name}: peak memory", peak, "MB", 120)
    yield Figure(f"{name}: CPU", 100 * share, "% of a core", 2, "in the second half-minute")
    yield Figure(f"{name}: jobs that do not name the quota", silent, "", 0)


async def large_annotations(rig, scale):
    [job] = submitted = manifests(1, scale(1000))
    for role in job["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["metadata"] = {"annotations": {"example.com/notes": "x" * 250_000}}
    cluster = await rig.namespace()
    async with rig.operator() as operator:
        idle = operator.peak_megabytes()
        await rig.submit(cluster, submitted)
        await operator.idle()
        created = operator.peak_megabytes()
    async with rig.operator(warm=False) as operator:
        await operator.ready()
        await operator.idle()
        restarted = operator.peak_megabytes()
    name = f"{scale(1000):,} pods with a 250 KB annotation each: peak memory"
    remark = (
        f"as they are created: {created - idle:.0f} MB; at a restart: {restarted - idle:.0f} MB"
    )
    yield Figure(name, max(created, restarted) - idle, "MB over idle", 15, remark)
