"""One job's random script of pod events, and what the manual says must come of it.

The expectations here are worked out from the documented rules, with none of the planner's code.
Each pod state lasts until the job's status has recorded it.
"""

import collections

from tests.support import jobs
from trainop.jobs.model.labels import JOB_NAME, OPERATOR_NAME, REPLICA_INDEX, REPLICA_TYPE
from trainop.jobs.model.objects import Pod, Service
from trainop_api import RoleRecord

FATAL, FREE = 42, 43
RULES = [
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [FATAL]}},
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [FREE]}},
]
POLICIES = [
    ("Never", None),
    ("OnFailure", None),
    ("ExitCode", None),
    ("OnFailure", {"restartScope": "Gang"}),
    ("OnFailure", {"restartScope": "Gang", "rules": RULES}),
    ("ExitCode", {"rules": RULES}),
]


def stranger(name, job, index):
    """Return a pod that has every label of a job's worker, and belongs to something else."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": job, "uid": "0"}
    labels = {
        OPERATOR_NAME: "pytorchjob-controller",
        JOB_NAME: job,
        REPLICA_TYPE: "worker",
        REPLICA_INDEX: str(index),
    }
    metadata = {"name": name, "labels": labels, "ownerReferences": [owner | {"controller": True}]}
    return {"metadata": metadata, "spec": jobs.role()["template"]["spec"]}


class Script:
    POLICIES, CONTAINER = POLICIES, None

    def __init__(self, world, name, random):
        self.world, self.name, self.random = world, name, random
        self.restart, self.policy = random.choice(self.POLICIES)
        self.gang = "restartScope" in (self.policy or ())
        self.limit = random.choice([None, None, 1, 2])
        self.clean = random.choice([None, None, "All", "Running", "None"])
        self.bound = random.random() < 0.3
        self.workers = random.choice([1, 1, 2, 3])
        self.history = []

        self.state, self.restarts, self.counted = "Running", 0, 0
        self.pods = {}
        """The pods that run now."""
        self.uids = collections.defaultdict(set)
        """By name, each pod that the script called for."""
        self.exited, self.lost = set(), set()
        self.container_restarts = collections.Counter()

    @property
    def names(self):
        return [f"{self.name}-master-0", *(f"{self.name}-worker-{i}" for i in range(self.workers))]

    @property
    def status(self):
        return self.world.stored(self.name).status

    def __str__(self):
        job = self.world.stored(self.name)
        return (
            f"{self.name} ({self.restart}, {self.policy}, backoffLimit {self.limit}, "
            f"cleanPodPolicy {self.clean}) after {self.history}, with the pods "
            f"{list(self.world.children(Pod, self.name))} and {job and job.status.to_wire()}"
        )

    async def play(self):
        """Take the job to its end, or raise `AssertionError`."""
        await self._submit()
        steps = [self._crash, self._crash, self._lose, self._suspend, self._resize]
        for step in self.random.choices(steps, k=self.random.randint(0, 3)):
            await self._run_pods()
            self.history.append(step.__name__.lstrip("_"))
            await step()
            if self.state == "Failed":
                break
        else:
            await self._run_pods()
            self.state = "Succeeded"
            await self._exit(self.names[0], 0)
        await self._wait(lambda: self.status.ending, "the job to end")
        self._check_counts()
        await self._wait(self._is_cleaned_up, "its clean-up, with nothing leaked")

    async def _submit(self):
        node = {"nodeName": f"node-{self.world.namespace}"} if self.bound else {}
        roles = {
            "Master": jobs.role(1, self.restart, container=self.CONTAINER, **node),
            "Worker": jobs.role(self.workers, self.restart, container=self.CONTAINER, **node),
        }
        policy = {
            "backoffLimit": self.limit,
            "cleanPodPolicy": self.clean,
            "failurePolicy": self.policy,
        }
        pods, squatter = self.world.paths["pods"], self.names[1]
        if is_taken := self.random.random() < 0.1:
            await self.world.call("POST", pods, stranger(squatter, self.name, 0))
        given = {field: value for field, value in policy.items() if value is not None}
        await self.world.submit(jobs.pytorch_job(self.name, roles=roles, **given))
        if is_taken:
            await self._wait(
                lambda: self.status.waiting and self.status.waiting.reason == "NameTaken",
                "NameTaken",
            )
            found = await self.world.call("GET", f"{pods}/{squatter}")
            assert found["metadata"]["ownerReferences"][0]["uid"] == "0", "a foreign pod was taken"
            guard = {"preconditions": {"uid": found["metadata"]["uid"]}}
            await self.world.call("DELETE", f"{pods}/{squatter}", guard)

    async def _run_pods(self):
        for name in self.names:
            if name not in self.pods:
                await self._wait(lambda name=name: self._new_pod(name), f"a new {name}")
                pod = self.pods[name] = self._new_pod(name)
                self.uids[name].add(pod.metadata.uid)
                self.exited.discard(name)
                self.lost.discard(name)
                await self._start(pod)
        await self._wait(self._is_running, "all its pods to be recorded as running")
        self._check_counts()

    async def _start(self, pod):
        await self.world.set_status(pod, jobs.running())

    def _new_pod(self, name):
        pod = self.world.children(Pod, self.name).get(name)
        return pod if pod and pod.metadata.uid not in self.uids[name] else None

    def _is_running(self):
        roles = self.status.attempt and self.status.attempt.roles
        started = [(roles or {}).get(role, RoleRecord()).started for role in ("Master", "Worker")]
        everyone = ["0", f"0-{self.workers - 1}" if self.workers > 1 else "0"]
        served = self.world.children(Service, self.name).keys() == set(self.names)
        return self.status.ending or (
            self.status.state == "Running" and started == everyone and served
        )

    async def _crash(self):
        name, code = self.random.choice(self.names), self.random.choice([1, 137, 137, FATAL, FREE])
        self.history.append((name, code))
        if self.restart == "OnFailure" and not self.policy:
            await self._restart_container(name, code)
            return
        if self.gang:  # Peers fall with it, and the incident still counts once.
            for peer in self.random.sample(self.names, self.random.randint(0, 2)):
                await self._exit(peer, code, certain=False)
        await self._exit(name, code, certain=not self.gang)
        ruled = code if "rules" in (self.policy or ()) else None
        permanent = self.restart == "Never" or (self.restart == "ExitCode" and code < 128)
        if ruled == FREE:
            await self._replace(name)
        elif ruled == FATAL or permanent or self.counted == self.limit:
            self.state = "Failed"
        else:
            self.counted += 1
            await self._replace(name)

    async def _restart_container(self, name, code):
        pod = self.pods[name]
        self.container_restarts[pod.metadata.uid] += 1
        count = self.container_restarts[pod.metadata.uid]
        await self.world.set_status(pod, jobs.restarted(count, code))
        self.restarts += 1
        self.counted += 1
        if self.counted == self.limit:
            self.state = "Failed"
        await self._wait_for_restart()

    async def _lose(self):
        name = self.random.choice(self.names)
        await self.world.remove(self.pods[name])
        self.lost.add(name)
        if self.restart == "Never":
            self.state = "Failed"
        else:
            await self._replace(name)

    async def _suspend(self):
        await self.world.edit({"runPolicy": {"suspend": True}}, self.name)
        await self._wait(lambda: self.status.holds("Suspended"), "Suspended")
        self.pods.clear()
        await self.world.edit({"runPolicy": {"suspend": False}}, self.name)

    async def _resize(self):
        self.workers += self.random.choice([-1, 1]) if self.workers > 1 else 1
        workers = {"Worker": {"replicas": self.workers}}
        await self.world.edit({"pytorchReplicaSpecs": workers}, self.name)
        kept = () if self.gang else self.names
        self.pods = {name: pod for name, pod in self.pods.items() if name in kept}

    async def _exit(self, name, code, certain=True):
        await self.world.set_status(self.pods[name], jobs.exited(code))
        if certain:
            self.exited.add(name)

    async def _replace(self, name):
        self.restarts += 1
        for each in self.names if self.gang else [name]:
            del self.pods[each]
        await self._wait_for_restart()

    async def _wait_for_restart(self):
        await self._wait(
            lambda: self.status.ending or self.status.restarts >= self.restarts, "a restart"
        )

    def _check_counts(self):
        got = self.status.state, self.status.restarts, self.status.counted_restarts
        wanted = self.state, self.restarts, self.counted
        assert got == wanted, f"state and restarts are {got}, and the script demands {wanted}"

    def _is_cleaned_up(self):
        pods, services = (self.world.children(model, self.name) for model in (Pod, Service))
        ended = self.exited | {name for name, pod in pods.items() if pod.finished}
        everything, left = set(self.names), set(self.names) - self.lost
        if self.clean is None and self.state == "Failed":
            if not self.bound:
                left = ended
            elif any(not (p.finished or p.spec.active_deadline_seconds) for p in pods.values()):
                return False
        kept = {"All": (set(), set()), "Running": (ended, ended)}
        return (pods.keys(), services.keys()) == kept.get(self.clean, (left, everything))

    async def _wait(self, check, what):
        await self.world.wait(self.name, check, what)
