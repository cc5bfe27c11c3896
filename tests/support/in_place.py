"""Jobs that restart in place, for the local node and for a real cluster alike.

A failure keeps its pod only once the operator has granted `hold`. So the jobs here wait at a gate,
which a test opens by annotating the pod. That needs neither the operator nor `kubectl exec`.
"""

import asyncio
import json
import re
from dataclasses import dataclass

import pytest

from kubeloop import Untyped
from kubeloop.envtest import eventually
from tests.support.local import PATIENCE, create, pod_specs
from trainop.jobs.model.labels import JOB_NAME
from trainop_api import JobStatus, PyTorchJob

IN_PLACE = {"restartScope": "Gang", "restartStrategy": "InPlace"}
FAULTS = ("kill", "hang", "delete")

_GATE = "test/gate"
_WAIT_AT_GATE = """\
import os, time
while os.environ["TRAINOP_ATTEMPT"] == "0" and not os.path.getsize(os.environ["GATE"]):
    time.sleep(0.1)
"""


class Pod(Untyped, plural="pods"):
    pass


class Event(Untyped, plural="events"):
    pass


def with_gate(job):
    """Give each pod a file, named by `$GATE`, that is empty until its gate is opened."""
    item = {"path": "open", "fieldRef": {"fieldPath": f"metadata.annotations['{_GATE}']"}}
    job = json.loads(json.dumps(job))  # roles may share one template
    for spec in pod_specs(job):
        main = spec["containers"][0]
        spec.setdefault("volumes", []).append({"name": "gate", "downwardAPI": {"items": [item]}})
        main.setdefault("volumeMounts", []).append({"name": "gate", "mountPath": "/gate"})
        main.setdefault("env", []).append({"name": "GATE", "value": "/gate/open"})
    return job


class Gang:
    """A job with one master and one worker, whose pods are known by those two words."""

    def __init__(self, client, namespace, name):
        self._client, self._namespace, self.name = client, namespace, name

    @classmethod
    async def submit(cls, client, namespace, job):
        await create(client, namespace, job)
        return cls(client, namespace, job["metadata"]["name"])

    async def status(self):
        return (await self._client.get(PyTorchJob, self.name, self._namespace)).status

    async def pods(self):
        pods = await self._client.list(Pod, self._namespace, {JOB_NAME: self.name})
        return {pod.metadata.name.split("-")[-2]: pod for pod in pods}

    async def uids(self):
        return {role: pod.metadata.uid for role, pod in (await self.pods()).items()}

    async def log(self, role):
        chunks = self._client.logs(self._pod_name(role), self._namespace, "pytorch")
        return b"".join([chunk async for chunk in chunks]).decode()

    async def events(self, reason):
        events = await self._client.list(Event, self._namespace)
        ours = (event for event in events if event["involvedObject"]["name"] == self.name)
        return [event for event in ours if event["reason"] == reason]

    async def is_held(self):
        """Wait until both pods would outlive a failure, and return their UIDs."""

        async def held():
            pods = (await self.pods()).values()
            orders = [json.loads(pod.metadata.annotations["trainop/order"]) for pod in pods]
            return len(orders) == 2 and all(order.get("hold") for order in orders)

        await eventually(held, PATIENCE)
        return await self.uids()

    async def prints(self, role, text):
        async def printed():
            assert text in await self.log(role)
            return True

        await eventually(printed, PATIENCE)

    async def open_gate(self, *roles):
        patch = {"metadata": {"annotations": {_GATE: "open"}}}
        for role in roles:
            await self._client.patch(Pod, self._pod_name(role), patch, self._namespace)

    async def delete(self, role):
        await self._client.delete(Pod, self._pod_name(role), self._namespace)

    async def ends(self):
        """Wait until the job and its pods have ended, and return what they left."""

        async def ended():
            status, pods = await self.status(), await self.pods()
            assert status.ending, status
            assert {pod["status"]["phase"] for pod in pods.values()} <= {"Succeeded", "Failed"}
            return status, pods

        status, pods = await eventually(ended, PATIENCE)
        return Outcome(status, pods, {role: await self.log(role) for role in pods})

    def _pod_name(self, role):
        return f"{self.name}-{role}-0"


@dataclass(frozen=True)
class Outcome:
    status: JobStatus
    pods: dict[str, Pod]
    logs: dict[str, str]

    @property
    def counts(self):
        """The job's state, its restarts, those in place, and the incidents in its history."""
        status = self.status
        restarts = status.restarts or 0, status.in_place_restarts or 0
        return status.state, *restarts, len(status.history or ())

    @property
    def weights(self):
        return {role: re.findall(r"^weights (\w+)$", log, re.M) for role, log in self.logs.items()}

    def kept(self, uids):
        """Return the roles whose pods still have these UIDs."""
        return {role for role, pod in self.pods.items() if pod.metadata.uid == uids[role]}

    def exit_code(self, role):
        [main] = self.pods[role]["status"]["containerStatuses"]
        return main["state"]["terminated"]["exitCode"]


class CheckpointRuns:
    """The checkpoint sample under each fault, and undisturbed, with what must hold of them.

    A test class inherits these tests, and provides the fixture `runs` by calling `train`.
    """

    @staticmethod
    async def train(client, namespace, sample):
        """Run all side by side. `sample(fault)` returns the job, with a checkpoint of its own."""

        async def undisturbed():
            job = _variant(sample("none"), "none")
            return await (await Gang.submit(client, namespace, job)).ends(), None

        async def disturbed(fault):
            job = with_gate(_variant(sample(fault), fault, **IN_PLACE))
            for spec in pod_specs(job):
                command = spec["containers"][0]["command"]
                command[-1] = _WAIT_AT_GATE + command[-1]
            gang = await Gang.submit(client, namespace, job)
            uids = await gang.is_held()
            await gang.open_gate("master", "worker")
            if fault == "delete":
                await gang.prints("worker", "injecting a fault")
                await gang.delete("master")
            return await gang.ends(), uids

        ended = await asyncio.gather(undisturbed(), *map(disturbed, FAULTS))
        return dict(zip(("none", *FAULTS), ended, strict=True))

    @pytest.mark.parametrize("fault", FAULTS)
    def test_the_job_resumes_and_ends_with_an_undisturbed_runs_weights(self, runs, fault):
        (outcome, _), (undisturbed, _) = runs[fault], runs["none"]
        [digest] = undisturbed.weights["master"]
        assert outcome.weights == {"master": [digest], "worker": [digest]}, outcome.logs
        for log in outcome.logs.values():
            assert "attempt 1 resumes from checkpoint 100\n" in log

    @pytest.mark.parametrize("fault", FAULTS)
    def test_the_incident_is_counted_once(self, runs, fault):
        outcome, _ = runs[fault]
        assert outcome.counts == ("Succeeded", 1, 1, 1), outcome.status
        assert (outcome.status.attempt.number, outcome.status.in_place_fallback) == (1, None)

    @pytest.mark.parametrize("fault", FAULTS)
    def test_only_a_lost_pod_is_replaced(self, runs, fault):
        outcome, uids = runs[fault]
        assert outcome.kept(uids) == ({"worker"} if fault == "delete" else {"master", "worker"})
        assert {pod.metadata.labels["trainop/attempt"] for pod in outcome.pods.values()} == {"1"}

    def test_the_killed_worker_is_blamed_and_not_the_peer_that_it_took_down(self, runs):
        outcome, _ = runs["kill"]
        failure = outcome.status.last_failure
        assert (failure.pod, failure.exit_code) == ("kill-worker-0", 137)
        assert "[trainop] attempt 0 exited with code 137\n" in outcome.logs["worker"]

    def test_a_hang_is_a_stall_and_each_log_shows_where_its_rank_stood(self, runs):
        outcome, _ = runs["hang"]
        assert outcome.status.last_failure.reason == "Stalled"
        assert "in backward" in _stack(outcome.logs["master"], rank=0)
        script = outcome.pods["worker"]["spec"]["containers"][0]["command"][-1]
        line = [text.strip() for text in script.splitlines()].index("time.sleep(3600)") + 1
        assert f'File "<string>", line {line} in' in _stack(outcome.logs["worker"], rank=1)

    def test_the_deleted_master_is_blamed_and_its_peer_is_stopped(self, runs):
        outcome, _ = runs["delete"]
        assert outcome.status.last_failure.pod == "delete-master-0"
        assert "[trainop] attempt 0 was stopped\n" in outcome.logs["worker"]


def _variant(job, fault, **policy):
    """Name the job after its fault. A pod is deleted while the worker hangs, unnoticed."""
    job["metadata"]["name"] = fault
    if fault != "hang":
        policy["stallTimeoutSeconds"] = 0
    job["spec"]["runPolicy"]["failurePolicy"] |= policy
    for spec in pod_specs(job):
        [variable] = (each for each in spec["containers"][0]["env"] if each["name"] == "FAULT")
        variable["value"] = "hang" if fault == "delete" else fault
    return job


def _stack(log, rank):
    head = rf"\[trainop\] stack of process \d+ \(rank {rank}\), attempt 0\n"
    found = re.search(rf"{head}(.*?)\[trainop\] end of stacks", log, re.DOTALL)
    assert found, log
    return found[1]
