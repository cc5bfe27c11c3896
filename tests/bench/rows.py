"""The measurements. Each yields its figures, and has a control plane to itself."""

import asyncio
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

from kubeloop.envtest import FaultProxy, eventually
from tests.bench.floor import Call, at_a_time
from tests.bench.in_place import restart_in_place
from tests.bench.rig import PATIENCE, creations, manifests, size
from tests.support import jobs


@dataclass
class Figure:
    """It meets its target if it is at most `limit`."""

    name: str
    value: float | None
    unit: str
    limit: float | None = None
    remark: str = ""
    samples: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Scale:
    runs: int
    shrink: int = 1

    def __call__(self, count):
        return max(2, count // self.shrink)

    def races(self, times):
        """A short run may or may not meet a garbage collection of the API server, so take many."""
        return 4 * self.runs - 3 if times == 1 else (self.runs + 1) // 2


async def race(runs, operator, floor):
    """Time both, taking turns at going first."""
    seconds = {"operator": [], "floor": []}
    for run in range(runs):
        for name, contender in [("floor", floor), ("operator", operator)][:: -1 if run % 2 else 1]:
            seconds[name].append(await contender())
    return seconds


def ratio(name, seconds, limit):
    ours, bare = median(seconds["operator"]), median(seconds["floor"])
    remark = f"{ours * 1000:,.0f} ms against {bare * 1000:,.0f} ms"
    return Figure(name, ours / bare, "x floor", limit, remark, seconds)


async def creation(rig, submitted, runs, rest=1.2):
    """Return seconds and CPU seconds of each run, and the operator's memory after its first."""
    cpu, peaks = {"operator": [], "floor": []}, []
    async with rig.operator() as operator:

        async def by_operator():
            before = operator.cpu()
            seconds = await rig.submit(await rig.namespace(), submitted)
            await operator.idle(rest)
            cpu["operator"].append(operator.cpu() - before)
            peaks.append(operator.peak_megabytes())
            return seconds

        async def by_floor():
            cluster = await rig.namespace()
            calls = creations(submitted, cluster.namespace)
            async with rig.stopwatch(cluster, size(submitted)) as stopped:
                start, used = await rig.floor(calls)
                cpu["floor"].append(used)
                return await stopped() - start

        return await race(runs, by_operator, by_floor), cpu, peaks[0]


def title(submitted):
    count, pods = len(submitted), size(submitted[:1])
    return f"{count:,} job{'s' * (count > 1)} of {pods:,} pods"


async def throughput(rig, submitted, runs, limit, cpu_limit):
    seconds, cpu, peak = await creation(rig, submitted, runs)
    name, pods = title(submitted), size(submitted)
    yield ratio(name, seconds, limit)
    ours, bare = (1000 * median(cpu[each]) / pods for each in ("operator", "floor"))
    remark = f"the floor client: {bare:.2f} ms"
    yield Figure(f"{name}: CPU", ours, "ms a pod", cpu_limit, remark, cpu)
    yield Figure(f"{name}: peak memory", peak, "MB")


def one_large(rig, scale, times=1):
    return throughput(rig, manifests(1, scale(512 * times)), scale.races(times), 1.4, 2.3)


def many_small(rig, scale, times=1):
    return throughput(rig, manifests(scale(100 * times), 4), scale.races(times), 1.8, 3.6)


async def idle(rig, scale):
    seconds, _, _ = await creation(rig, manifests(1, 4), 5 * scale.runs, rest=0.2)
    yield ratio("1 job of 4 pods on an idle operator", seconds, 2.4)


async def gang(rig, scale):
    async with rig.operator() as operator:
        for pods in (scale(64), scale(512)):
            submitted = manifests(1, pods, failurePolicy={"restartScope": "Gang"})
            contenders = (partial(f, rig, operator, submitted) for f in (_restart, _bare_restart))
            seconds = await race((scale.runs + 1) // 2, *contenders)
            yield ratio(f"Gang restart of {pods} pods", seconds, 2)


async def in_place(rig, scale):
    """Here the floor is the operator itself, recreating the same job's pods."""
    pods, gang = scale(512), {"restartScope": "Gang"}
    kept = manifests(1, pods, failurePolicy=gang | {"restartStrategy": "InPlace"})
    async with rig.operator() as operator:
        times = await race(
            (scale.runs + 1) // 2,
            partial(restart_in_place, rig, operator, kept),
            partial(_recreate, rig, operator, manifests(1, pods, failurePolicy=gang)),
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
    submitted, cluster = manifests(scale(1000), 10), await rig.namespace()
    async with rig.operator() as operator:
        await rig.submit(cluster, submitted)
        await rig.run_pods(cluster, submitted)
        await operator.idle()
    before, ready, peaks, waits = await rig.writes(), [], [], []
    for _ in range(scale.runs):
        async with rig.operator(warm=False) as operator:
            ready.append(await operator.ready())
            await operator.idle()
            peaks.append(operator.peak_megabytes())
    async with rig.operator(warm=False) as operator, operator.pinged(waits):
        await operator.ready()
        await asyncio.sleep(3)
    name = f"Restart with {len(submitted):,} jobs and {size(submitted):,} pods"
    if None in ready:
        yield Figure(f"{name}: ready", None, "s", 5)
    else:
        yield Figure(
            f"{name}: ready", median(ready), "s", 5, f"{min(ready):.1f} to {max(ready):.1f} s"
        )
    yield Figure(f"{name}: writes", await rig.writes() - before, "", 0)
    yield Figure(f"{name}: peak memory", median(peaks), "MB", 200)
    yield _stall(name, waits)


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


async def listing(rig, scale):
    """The whole command, with the start of Python, on jobs that each have a status."""
    submitted, cluster = manifests(scale(5000), 4, suspend=True), await rig.namespace()
    async with rig.operator() as operator:
        await at_a_time(submitted, cluster.submit)
        await operator.idle()
    command = [sys.executable, "-m", "operator", "list", "-n", cluster.namespace]
    command.append(f"--kubeconfig={rig.control_plane.kubeconfig}")
    seconds = []
    for _ in range(scale.runs):
        start = time.monotonic()
        printed = await asyncio.to_thread(subprocess.check_output, command)
        seconds.append(time.monotonic() - start)
        assert printed.count(b" Suspended ") == len(submitted)
    spread = f"{min(seconds):.1f} to {max(seconds):.1f} s"
    yield Figure(f"trainop list, {len(submitted):,} jobs", median(seconds), "s", 3, spread)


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
    "one-large": one_large,
    "many-small": many_small,
    "idle": idle,
    "gang": gang,
    "in-place": in_place,
    "one-large-10x": partial(one_large, times=10),
    "many-small-10x": partial(many_small, times=10),
    "memory": memory,
    "requests": requests,
    "fairness": fairness,
    "restart": restart,
    "running": running,
    "list": listing,
    "stall": stall,
    "stall-in-burst": stall_in_burst,
}
