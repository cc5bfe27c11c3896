"""The measurements. Each yields its figures, and has a control plane to itself."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace
from functools import partial
from statistics import median

from kubeloop.envtest import FaultProxy, eventually
from tests.bench import commands, creation, example, tenants
from tests.bench.figures import Figure, race, ratio
from tests.bench.floor import Call
from tests.bench.in_place import restart_in_place
from tests.bench.rig import PATIENCE, creations, manifests, size, title
from tests.support import jobs


async def gang(rig, scale):
    async with rig.operator() as operator:
        for pods in (scale(64), scale(512)):
            submitted = manifests(1, pods, failurePolicy={"restartScope": "Gang"})
            ours, bare = (partial(f, rig, operator, submitted) for f in (_restart, _bare_restart))
            seconds = await race((scale.runs + 1) // 2, floor=bare, operator=ours)
            yield ratio(f"Gang restart of {pods} pods", seconds, 2)


async def in_place(rig, scale):
    """Here the floor is the operator itself, recreating the same job's pods."""
    pods, gang = scale(512), {"restartScope": "Gang"}
    kept = manifests(1, pods, failurePolicy=gang | {"restartStrategy": "InPlace"})
    async with rig.operator() as operator:
        times = await race(
            (scale.runs + 1) // 2,
            operator=partial(restart_in_place, rig, operator, kept),
            floor=partial(_recreate, rig, operator, manifests(1, pods, failurePolicy=gang)),
        )
    for start, name in enumerate(("exit", "verdict")):
        seconds = {who: [each[-1] - each[start] for each in runs] for who, runs in times.items()}
        figure = ratio(f"Restart of {pods} pods in place, from the {name}", seconds, 1)
        yield replace(figure, unit="x recreation")


async def _restart(rig, operator, submitted):
    _, verdict, done = await _recreate(rig, operator, submitted)
    return done - verdict


async def _recreate(rig, operator, submitted):
    """Return when a pod exited, when a watch showed the verdict, and when the last new pod came."""
    cluster = await rig.namespace()
    await rig.submit(cluster, submitted)
    await rig.run_pods(cluster, submitted)
    await operator.idle()
    async with (
        rig.stopwatch(cluster, size(submitted), ["pods"]) as stopped,
        rig.watch(cluster.jobs, await rig.version(cluster, cluster.jobs)) as chunks,
    ):
        exited = time.monotonic()
        await cluster.report("j0-worker-0", jobs.exited(1))
        seen = b""
        async with asyncio.timeout(PATIENCE):
            while b'"type":"Restarting"' not in seen:
                seen += await anext(chunks)
        verdict = time.monotonic()
        done = await stopped()
    await operator.idle()
    return exited, verdict, done


async def _bare_restart(rig, operator, submitted):
    cluster = await rig.namespace()
    calls = creations(submitted, cluster.namespace, ["pods"])
    await rig.floor(calls)
    await rig.run_pods(cluster, submitted)
    deletions = [Call("DELETE", f"{cluster.core}/pods/{pod}") for pod in await cluster.pods("j0")]
    async with rig.stopwatch(cluster, len(calls), ["pods"]) as stopped:
        start, _ = await rig.floor(deletions, calls)
        return await stopped() - start


async def memory(rig, scale):
    submitted, peaks = manifests(scale(20), 100), []
    for others in (0, scale(5000)):
        cluster, foreign = await rig.namespace(), await rig.namespace()
        if others:
            await rig.floor(creations(manifests(1, others), foreign.namespace, ["pods"]))
        async with rig.operator() as operator:
            await rig.submit(cluster, submitted)
            await operator.idle()
            peaks.append(operator.peak_megabytes())
        if not others:
            for path in (cluster.jobs, f"{cluster.core}/pods", f"{cluster.core}/services"):
                await _delete_all(cluster, path, rig)
    name = f"Peak memory, {size(submitted):,} own pods among {others:,} others"
    yield Figure(name, peaks[1], "MB", 110, f"with no others: {peaks[0]:.0f} MB")


async def _delete_all(cluster, path, rig):
    listed = (await cluster.call("GET", path))["items"]
    await rig.floor([Call("DELETE", f"{path}/{each['metadata']['name']}") for each in listed])


async def requests(rig, scale):
    pods = scale(512)
    async with FaultProxy(rig.control_plane) as proxy, rig.operator(server=proxy.url) as operator:
        proxy.requests.clear()
        await rig.submit(await rig.namespace(), manifests(1, pods))
        await operator.idle()
        made = [request for request in proxy.requests if request.resource != "leases"]
    name = f"Requests for a job of {pods} pods, events included"
    yield Figure(name, len(made), "", 2 * pods + 5, f"2N + {len(made) - 2 * pods}")
    yield Figure("Of those, refused", sum((r.status or 0) >= 400 for r in made), "", 0)


async def fairness(rig, scale):
    large, waits = manifests(1, scale(2000)), []
    async with rig.operator():
        cluster = await rig.namespace()
        async with rig.stopwatch(cluster, size(large)) as stopped:
            await cluster.submit(large[0])
            done = asyncio.ensure_future(stopped())
            while not waits or not done.done():
                waits.append(await rig.submit(await rig.namespace(), manifests(1, 4)))
            await done
    name = f"A 4-pod job while a {size(large):,}-pod job is created, slowest of {len(waits)}"
    yield Figure(name, max(waits), "s", 1, f"median {median(waits):.2f} s", {"operator": waits})


async def restart(rig, scale):
    """With a fifth of the jobs and then with all, to see whether the time is linear in the pods."""
    everything, ready = manifests(scale(5000), 10), []
    fifth = len(everything) // 5 or 1
    for first, count in ((0, fifth), (fifth, len(everything))):
        cluster = await rig.namespace()
        async with rig.operator(warm=False) as operator:
            await operator.ready()
            await rig.submit(cluster, everything[first:count])
            await rig.run_pods(cluster, everything[first:count])
            await operator.idle()
        before, (seconds, peaks, waits) = await rig.writes(), await _restarts(rig, scale)
        name = f"Restart with {count:,} jobs and {size(everything[:count]):,} pods"
        ready.append(median(seconds))
        spread, is_all = f"{min(seconds):.1f} to {max(seconds):.1f} s", count > fifth
        yield Figure(
            f"{name}: ready", ready[-1], "s", None if is_all else 5, spread, headline=is_all
        )
        yield Figure(f"{name}: writes", await rig.writes() - before, "", 0)
        yield Figure(
            f"{name}: peak memory", max(peaks), "MB", 400 if is_all else 200, headline=is_all
        )
        if not is_all:
            yield _stall(name, waits)
    yield Figure("Time to restart with five times the pods", ready[1] / ready[0], "times", 5)


async def _restarts(rig, scale):
    seconds, peaks, waits = [], [], []
    for run in range((scale.runs + 1) // 2):
        async with rig.operator(warm=False) as operator:
            async with contextlib.nullcontext() if run else operator.pinged(waits):
                seconds.append(await operator.ready() or math.nan)
                await asyncio.sleep(0 if run else 3)
            await operator.idle()
            peaks.append(operator.peak_megabytes())
    return seconds, peaks, waits


async def running(rig, scale):
    async with rig.operator() as operator:
        for pods in (scale(500), scale(1000), scale(2000)):
            submitted, cluster = manifests(1, pods), await rig.namespace()
            await rig.submit(cluster, submitted)
            await operator.idle()
            status = {"resource": "pytorchjobs", "subresource": "status"}
            writes, cpu = await rig.writes(**status), operator.cpu()
            await rig.run_pods(cluster, submitted, seconds=10 / scale.shrink)
            await eventually(partial(_all_active, cluster, pods), PATIENCE)
            await operator.idle()
            cpu, writes = operator.cpu() - cpu, await rig.writes(**status) - writes
            remark = f"CPU: {1000 * cpu / pods:.2f} ms a pod"
            yield Figure(f"{pods:,} pods turn Running in 10 s", writes, "status writes", 15, remark)


async def _all_active(cluster, pods):
    roles = (await cluster.status("j0")).get("replicaStatuses", {})
    return sum(role.get("active", 0) for role in roles.values()) == pods


async def responsiveness(rig, submitted):
    cluster, waits = await rig.namespace(), []
    async with rig.operator() as operator, operator.pinged(waits):
        await rig.submit(cluster, submitted)
        await rig.run_pods(cluster, submitted)
        await eventually(partial(_all_active, cluster, size(submitted[:1])), PATIENCE)
    yield _stall(f"{title(submitted)}, created and turning Running", waits)


def stall(rig, scale):
    return responsiveness(rig, manifests(1, scale(10_000)))


def stall_in_burst(rig, scale):
    return responsiveness(rig, manifests(scale(1000), 4))


def _stall(name, waits):
    if not waits:
        return Figure(f"{name}: longest stall", None, "ms", 100)
    longest, overslept = (1000 * max(column) for column in zip(*waits, strict=True))
    remark = f"of {len(waits):,} probes; an idle process: {overslept:.0f} ms"
    return Figure(f"{name}: longest stall", longest, "ms", 100, remark)


ROWS = {
    "one-large": creation.one_large,
    "many-small": creation.many_small,
    "one-large-10x": partial(creation.ten_times, jobs=1, pods=5120, limit=1.4),
    "many-small-10x": partial(creation.ten_times, jobs=1000, pods=4, limit=1.8),
    "idle": creation.idle,
    "example": example.beside_peers,
    "gang": gang,
    "in-place": in_place,
    "memory": memory,
    "requests": requests,
    "fairness": fairness,
    "restart": restart,
    "running": running,
    "webhook": tenants.hanging_webhook,
    "quota": tenants.full_quota,
    "annotations": tenants.large_annotations,
    "list": commands.listing,
    "ui": commands.overview,
    "stall": stall,
    "stall-in-burst": stall_in_burst,
}
