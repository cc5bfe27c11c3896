"""Runs the planner's plans on plain data, with a clock that the test turns."""

import copy
import itertools
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.support import jobs
from trainop.jobs import Settings, build_pod, build_service
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.resolve import blueprint_of
from trainop.jobs.planner import plan_job
from trainop.jobs.planner.inputs import Observed
from trainop.jobs.reconcile.adoption import Claim, claim
from trainop.jobs.reconcile.runtime_state import JobRuntimeState
from trainop.jobs.render.children import replica_labels
from trainop.jobs.render.node_avoidance import nodes_to_avoid
from trainop.kinds.pytorch import PyTorch

START = datetime(2026, 1, 1, tzinfo=UTC)
UID = "job-uid"


class World:
    """`pods` and `services` hold JSON by name. A bound pod lingers after its deletion."""

    def __init__(self, manifest, settings=None, **seen):
        self.manifest = copy.deepcopy(manifest)
        self.manifest["metadata"] |= {"namespace": "ns", "uid": UID, "generation": 1}
        self.kind, self.settings = PyTorch(), settings or Settings()
        self.seen = seen
        """Further fields of `Observed`."""
        self.now = START
        self.pods, self.services, self.events = {}, {}, []
        self.down = set()
        """The nodes that are not Ready."""
        self.job_deleted = False
        self.notices = []
        self._uids = itertools.count()

    @property
    def status(self):
        return self.manifest.get("status", {})

    @property
    def states(self):
        return jobs.states(self.status)

    @property
    def policy(self):
        return self.manifest["spec"]["runPolicy"]

    @property
    def counts(self):
        return self.status["restarts"], self.status["countedRestarts"]

    @property
    def job(self):
        stored = self.kind.model.model_validate(self.manifest)
        return blueprint_of(self.kind, stored, self.settings, has_pods=bool(self.owned(Pod)))

    def reasons(self):
        return [event.reason for event in self.events]

    def uids(self):
        return {name: pod["metadata"]["uid"] for name, pod in self.pods.items()}

    def owned(self, model):
        bodies = self.pods if model is Pod else self.services
        typed = [model.model_validate(body) for body in bodies.values()]
        return [c for c in typed if c.metadata.controller and c.metadata.controller.uid == UID]

    # The operator

    def plan(self):
        job, seen = self.job, Observed(self.owned(Pod), self.owned(Service), **self.seen)
        plan = plan_job(job, seen, self.now)
        if plan.ask_nodes:
            nodes = {node: node not in self.down for node in plan.ask_nodes}
            plan = plan_job(job, replace(seen, nodes=nodes), self.now)
        return plan

    def writes(self, plan):
        """Return the plan's writes in their order, as (description, function) pairs."""
        job = self.job
        actions = [
            *((("stop", p.metadata.uid), lambda p=p: self._stop(p)) for p in plan.stop_pods),
            *(self._deletion(self.pods, pod) for pod in plan.delete_pods),
            *(self._deletion(self.services, each) for each in plan.delete_services),
            *(self._deletion(self.pods, pod, force=True) for pod in plan.force_delete_pods),
            *(self._creation(self.services, job, plan, each) for each in plan.create_services),
            *(self._creation(self.pods, job, plan, each) for each in plan.create_pods),
        ]
        actions = [action for action in actions if action]
        changed = plan.status != job.stored.status
        save = [(("save",), lambda: self._save(plan))] if changed else []
        return save + actions if plan.save_first else actions + save

    def settle(self):
        """Apply plans until one is empty, and return that one."""
        for _ in range(12):
            plan = self.plan()
            self.job_deleted |= plan.delete_job
            self.notices += [each for each in plan.notices if each not in self.notices]
            if not (writes := self.writes(plan)):
                return plan
            for _, write in writes:
                write()
        raise AssertionError(f"it never settles: {[what for what, _ in writes]}")

    # Everybody else

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.settle()

    def edit(self, **policy):
        self.policy.update(policy)
        self.manifest["metadata"]["generation"] += 1

    def scale(self, workers):
        self.manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = workers
        self.edit()

    def launch(self, bound=False):
        """Run every pod that the job has or is about to get."""
        self.settle()
        for name, pod in self.pods.items():
            if bound:
                pod["spec"].setdefault("nodeName", f"node-of-{name}")
            if pod["status"]["phase"] == "Pending":
                self.report(name, jobs.running())
        self.settle()
        return self

    def report(self, name, status):
        self.pods[name]["status"] = status

    def watch(self, name):
        """Have the operator see the pod as it is now. Otherwise it sees pods only as it plans."""
        memory = JobRuntimeState(exits=self.seen.setdefault("exits", {}))
        memory.note_exits(Pod.model_validate(self.pods[name]), self.now)

    def exit(self, name, code, ago=0, **details):
        self.report(name, jobs.exited(code, at=self.now - timedelta(seconds=ago), **details))

    def delete(self, name, bodies=None, force=False):
        bodies = self.pods if bodies is None else bodies
        body = bodies[name]
        runs = body["spec"].get("nodeName") and body["status"]["phase"] in ("Pending", "Running")
        if force or not runs:
            del bodies[name]
        else:
            body["metadata"].setdefault(
                "deletionTimestamp", jobs.stamp(self.now + timedelta(0, 30))
            )
            body["metadata"]["deletionGracePeriodSeconds"] = 30

    def reap(self):
        """Finish all terminations."""
        for name, pod in list(self.pods.items()):
            if "deletionTimestamp" in pod["metadata"]:
                del self.pods[name]

    def _save(self, plan):
        self.manifest["status"] = plan.status.to_wire()
        self.events += plan.events

    def _stop(self, pod):
        self.pods[pod.metadata.name]["spec"]["activeDeadlineSeconds"] = 1

    def _deletion(self, bodies, child, force=False):
        what = ("delete", child.metadata.uid, force)
        return what, lambda: self.delete(child.metadata.name, bodies, force)

    def _creation(self, bodies, job, plan, replica):
        owner = job.stored.owner_reference()
        if existing := bodies.get(replica.name):
            meta = Service.model_validate(existing).metadata
            if claim(meta, UID, replica_labels(job, replica)) is Claim.TAKEN:
                return None
            adoption = {"ownerReferences": [owner]}
            return ("claim", meta.uid), lambda: existing["metadata"].update(adoption)
        if bodies is self.pods:
            avoid = nodes_to_avoid(job.failure_policy, plan.status)
            number = plan.status.attempt.number
            body = build_pod(job, replica, self.settings, attempt=number, avoid=avoid)
        else:
            body = build_service(job, replica)
        body["metadata"] |= {"uid": f"uid-{next(self._uids)}", "ownerReferences": [owner]}
        body["metadata"]["creationTimestamp"] = jobs.stamp(self.now)
        body["status"] = {"phase": "Pending"}
        what = ("create", body["kind"], replica.role.name, replica.index)
        return what, lambda: bodies.update({replica.name: body})
