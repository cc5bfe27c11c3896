"""What must be so after a run. Each check raises `AssertionError`."""

import collections
import itertools
import json

from tests.chaos.scripts import stranger
from tests.support import jobs
from trainop.jobs.model.labels import OPERATOR_NAME
from trainop_api import MANAGED_BY_MULTIKUEUE

MEMORY_MARGIN = 1.05
STRAYS = 2
"""The variable of a loop that sleeps keeps the last object that it saw."""


class Creations:
    """Every request to create a pod, taken from the proxy's log before that grows large."""

    def __init__(self, proxy):
        self._proxy = proxy
        self._by_name = collections.defaultdict(list)

    def none_was_refused_as_a_repeat(self):
        """A process that has been told of a pod's creation must not ask for it again."""
        fresh = [r for r in self._proxy.requests if (r.method, r.resource) == ("POST", "pods")]
        self._proxy.requests.clear()
        for request in fresh:
            self._by_name[json.loads(request.body)["metadata"]["name"]].append(request)
            request.body = b""
        for name, requests in self._by_name.items():
            for first, second in itertools.pairwise(requests):
                again = (first.status, second.status) == (201, 409)
                assert not (again and first.user_agent == second.user_agent), (
                    f"pod {name} was created twice: the API server refused the second"
                )

    def are_what_scripts_demand(self, world, scripts):
        """The proxy misses a creation when a request is cut off, and a watch when it relists."""
        self.none_was_refused_as_a_repeat()
        wanted = {name: uids for script in scripts for name, uids in script.uids.items()}
        names = {script.name for script in scripts}
        for name, requests in self._by_name.items():
            if name.rsplit("-", 2)[0] in names:
                made = max(len(world.pod_uids[name]), sum(r.status == 201 for r in requests))
                demanded = len(wanted.get(name, ()))
                assert made == demanded, f"pod {name} was created {made} times, not {demanded}"


async def plant_foreign_objects(world, job_names):
    """Create what looks like the jobs' children, and a job that is another controller's."""
    service = {"clusterIP": "None", "ports": [{"port": 80}]}
    for job in job_names:
        for index in (8, 9):
            pod = stranger(f"{job}-worker-{index}", job, index)
            if index == 9:
                pod["metadata"] = {"name": pod["metadata"]["name"]}
            await world.call("POST", world.paths["pods"], pod)
            await world.call("POST", world.paths["services"], pod | {"spec": service})
    await world.submit(jobs.pytorch_job("foreign", managedBy=MANAGED_BY_MULTIKUEUE))
    return await fresh_lists(world)


async def fresh_lists(world, selector=""):
    """Return each object's resource version, by kind and name."""
    lists = {}
    for plural, path in world.paths.items():
        only = "" if plural == "pytorchjobs" else selector
        items = (await world.call("GET", path, labelSelector=only))["items"]
        lists[plural] = {i["metadata"]["name"]: i["metadata"]["resourceVersion"] for i in items}
    return lists


async def only_foreign_objects_remain(world, planted):
    for plural, now in (await fresh_lists(world)).items():
        touched = [name for name, version in planted[plural].items() if now.get(name) != version]
        assert not touched, f"foreign {plural} were touched: {touched}"
        assert now == planted[plural], f"{plural} leaked: {now.keys() - planted[plural].keys()}"
    return True


async def caches_equal_fresh_lists(world, operators):
    """On the standby too."""
    for process in list(operators.processes.values()):
        caches = await operators.inspect(process, "versions")
        for plural, listed in (await fresh_lists(world, OPERATOR_NAME)).items():
            ghosts = sorted(caches[plural].keys() - listed.keys())
            assert not ghosts, f"a cache holds {plural} that are gone: {ghosts[:5]}"
            stale = sorted(dict(caches[plural].items() ^ listed.items()))
            assert not stale, f"a cache of {plural} differs from a fresh list in {stale[:5]}"
    return True


async def back_at_level(operators, before):
    """Memory is counted in Python's live blocks, since an allocator keeps pages that it frees."""
    after = await operators.inspect(await operators.leader())
    assert after["leads"]
    limits = {name: before[name] for name in ("tasks", "sockets", "queued")}
    limits["blocks"] = MEMORY_MARGIN * before["blocks"]
    for name, limit in limits.items():
        assert after[name] <= limit, f"{name} went from {before[name]} to {after[name]}"
    for name, count in after["instances"].items():
        level = before["instances"][name]
        assert count <= level + STRAYS, f"instances of {name} went from {level} to {count}"
    return after


def nothing_crashed(operators):
    crashes = [line for line in operators.log.splitlines() if "Traceback" in line]
    assert not crashes, f"the operator logged {len(crashes)} tracebacks, such as {crashes[0]}"
