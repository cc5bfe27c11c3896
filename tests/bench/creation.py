"""The creation of jobs' pods and services, beside the floor and the peer."""

import contextlib
import json
from collections import defaultdict
from functools import partial
from statistics import median

from tests.bench.figures import Figure, race, ratio
from tests.bench.floor import Call
from tests.bench.rig import creations, manifests, size, title
from trainop.jobs.model.labels import SHARED_SERVICE


async def measure(rig, submitted, runs, *, rest=0.6, shared=False, with_peer=False):
    """Return by contender each run's seconds, CPU seconds and peak memory."""
    cpu, peaks = defaultdict(list), defaultdict(list)

    async def by_operator(name, rig, operator, submitted):
        before, cluster = operator.cpu(), await rig.namespace()
        seconds = await rig.submit(cluster, submitted)
        await rig.wait_statuses(cluster)
        await operator.idle(rest)
        cpu[name].append(operator.cpu() - before)
        peaks[name].append(operator.peak_megabytes())
        return seconds

    async def by_bare_client(name, plurals=("services", "pods"), stored=()):
        cluster = await rig.namespace()
        calls = [Call("POST", cluster.jobs, json.dumps(job).encode()) for job in stored]
        calls += creations(submitted, cluster.namespace, plurals)
        async with rig.stopwatch(cluster, size(submitted), plurals) as stopped:
            start, used = await rig.floor(calls)
            cpu[name].append(used)
            return await stopped() - start

    async with contextlib.AsyncExitStack() as stack:
        ours = await stack.enter_async_context(rig.operator())
        contenders = {
            "floor": partial(by_bare_client, "floor"),
            "operator": partial(by_operator, "operator", rig, ours, submitted),
        }
        if shared:
            asks = {"annotations": {SHARED_SERVICE: "true"}}
            sharing = [job | {"metadata": job["metadata"] | asks} for job in submitted]
            contenders["shared"] = partial(by_operator, "shared", rig, ours, sharing)
            contenders["pods alone"] = partial(by_bare_client, "pods alone", ["pods"])
        if with_peer and len(submitted) > 1:
            ignored = manifests(len(submitted), 4, managedBy="kueue.x-k8s.io/multikueue")
            contenders["with jobs"] = partial(by_bare_client, "with jobs", stored=ignored)
        if with_peer and rig.start_peer:
            other = await stack.enter_async_context(rig.start_peer())
            theirs = await stack.enter_async_context(other.operator())
            contenders["peer"] = partial(by_operator, "peer", other, theirs, submitted)
        return await race(runs, **contenders), dict(cpu), dict(peaks)


def one_large(rig, scale):
    return _beside_peer(rig, scale, manifests(1, scale(512)), 1.15, 1 / 3, shared_limit=0.7)


def many_small(rig, scale):
    return _beside_peer(rig, scale, manifests(scale(100), 4), 1.35, 0.6, slowest_limit=1.8)


async def _beside_peer(rig, scale, submitted, limit, cpu_limit, shared_limit=0, slowest_limit=0):
    shared = bool(shared_limit) and rig.is_ours
    seconds, cpu, peaks = await measure(
        rig, submitted, scale.races(1), shared=shared, with_peer=True
    )
    name, floor = title(submitted), median(seconds["floor"])
    yield ratio(name, seconds, limit, headline=True)
    if slowest_limit:
        remark = f"the floor's own slowest: {max(seconds['floor']) / floor:.2f}"
        slowest = f"{name}: the slowest of {len(seconds['operator'])} runs"
        yield Figure(slowest, max(seconds["operator"]) / floor, "x floor", slowest_limit, remark)
    if shared:
        yield ratio(f"{name}, with a shared service", seconds, shared_limit, of="shared")
        yield ratio(f"{name}: a bare client that sends no service", seconds, None, of="pods alone")
    if "with jobs" in seconds:
        yield ratio(
            f"{name}: a bare client that stores the jobs too", seconds, None, of="with jobs"
        )
    ms = {who: 1000 * median(each) / size(submitted) for who, each in cpu.items()}
    remark = f"the floor's client: {ms['floor']:.2f} ms"
    yield Figure(f"{name}: CPU", ms["operator"], "ms a pod", None, remark, cpu)
    yield Figure(f"{name}: peak memory", peaks["operator"][0], "MB")
    if "peer" in seconds:
        unit = f"x {rig.peer_name}"
        yield ratio(f"{name}, by {rig.peer_name}", seconds, None, of="peer")
        remark = f"{ms['operator']:.2f} ms a pod against {ms['peer']:.2f} ms"
        share = ms["operator"] / ms["peer"]
        yield Figure(f"{name}: CPU", share, unit, round(cpu_limit, 2), remark, headline=True)
        remark = f"{peaks['operator'][0]:.0f} MB against {peaks['peer'][0]:.0f} MB"
        share = peaks["operator"][0] / peaks["peer"][0]
        yield Figure(f"{name}: peak memory", share, unit, None, remark)


async def ten_times(rig, scale, jobs, pods, limit):
    submitted = manifests(scale(jobs) if jobs > 1 else 1, scale(pods) if jobs == 1 else pods)
    seconds, cpu, peaks = await measure(rig, submitted, scale.races(10))
    figure = ratio(title(submitted), seconds, limit)
    figure.remark += f"; {1000 * median(cpu['operator']) / size(submitted):.2f} ms of CPU a pod"
    figure.remark += f", {peaks['operator'][0]:.0f} MB"
    yield figure


async def idle(rig, scale):
    seconds, _, _ = await measure(rig, manifests(1, 4), 5 * scale.runs, rest=0.2)
    yield ratio("1 job of 4 pods on an idle operator", seconds, 2.4)
