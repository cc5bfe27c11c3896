"""Executes the planner's plans on plain data, with a clock that the test moves."""

import copy
import itertools
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.support import jobs
from trainop.jobs import Settings, build_service, resolve_job
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.status import load_state
from trainop.jobs.planner import plan as actions
from trainop.jobs.planner import plan_job
from trainop.jobs.planner.inputs import FailureLogs, Observed
from trainop.jobs.reconcile.adoption import Ownership, ownership
from trainop.jobs.reconcile.children import batch_pod
from trainop.jobs.reconcile.failure_logs import summarise_run
from trainop.jobs.reconcile.runtime_state import PodHistory
from trainop.jobs.render.children import replica_labels
from trainop.jobs.render.supervisor import order_patch
from trainop.kinds.pytorch import PyTorch

START = datetime(2026, 1, 1, tzinfo=UTC)
UID = "job-uid"
WRITE_NO_CHILD = (
    actions.VerifyPodsGone,
    actions.WarnOnce,
    actions.CheckProgress,
    actions.SyncCompanions,
    actions.DeleteJob,
    actions.ForgetCreateFailure,
)


def actions_of(plan, sort):
    return [action for action in plan.actions if isinstance(action, sort)]


def created_pods(plan):
    return [pod for batch in actions_of(plan, actions.CreateReplicas) for pod in batch.pods]


class World:
    """`pods` and `services` hold JSON by name. A bound pod lingers after its deletion."""

    def __init__(self, manifest, settings=None, kind=None, **seen):
        self.manifest = copy.deepcopy(manifest)
        self.manifest["metadata"] |= {"namespace": "ns", "uid": UID, "generation": 1}
        self.kind, self.settings = kind or PyTorch(), settings or Settings()
        versions = {each.resource_type.api_version: each for each in self.kind.model.versions()}
        self.model = versions.get(manifest.get("apiVersion"), self.kind.model)
        self.seen = seen
        """Further fields of `Observed`."""
        self.now = START
        self.pods, self.services, self.events = {}, {}, []
        self.down = set()
        """The nodes that are not Ready."""
        self.logs = {}
        """By the pod's name, the log of its failed container."""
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
        stored = self.model.model_validate(self.manifest)
        return resolve_job(self.kind, stored, self.settings, pods=self.owned(Pod))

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
        job, observed = self.job, Observed(self.owned(Pod), self.owned(Service), **self.seen)
        state = load_state(job)
        while True:
            plan = plan_job(job, state, observed, self.now)
            assert state == load_state(job), "the planner leaves its arguments as they are"
            if isinstance(plan, actions.NodesNeeded):
                nodes = {node: node not in self.down for node in plan.nodes}
                observed = replace(observed, nodes={**observed.nodes, **nodes})
            elif reads := actions_of(plan, actions.ReadFailureLogs):
                self._check_logs_are_kept(plan, reads[0].runs)
                read = {
                    run: summarise_run(run, self.logs[run.pod]) if run.pod in self.logs else None
                    for run in reads[0].runs
                }
                known = {**observed.failure_logs.summaries, **read}
                observed = replace(observed, failure_logs=FailureLogs(known))
            else:
                return plan

    def _check_logs_are_kept(self, plan, runs):
        deleted = {p.metadata.uid for a in actions_of(plan, actions.DeletePods) for p in a.pods}
        assert deleted.isdisjoint(run.uid for run in runs), "no pod goes before its log is read"

    def writes(self, plan):
        """Return the requests that the plan's actions make, as (description, function) pairs."""
        job = self.job
        return [write for each in plan.actions for write in self._requests(job, each) if write]

    def settle(self):
        """Execute plans until one makes no request, and return that one."""
        for _ in range(12):
            plan = self.plan()
            self.job_deleted |= actions.DeleteJob() in plan.actions
            for action in actions_of(plan, actions.WarnOnce):
                self.notices += [each for each in action.events if each not in self.notices]
            if not (writes := self.writes(plan)):
                return plan
            for _, write in writes:
                write()
            self.check_replan(plan)
        raise AssertionError(f"it never settles: {[what for what, _ in writes]}")

    def check_replan(self, done):
        """A plan that only saved its status, and asked for no replan, must leave nothing to do."""
        saves = actions_of(done, actions.SaveStatus)
        if saves and not saves[0].needs_replan and len(self.writes(done)) == 1:
            again = self.plan()
            assert (self.writes(again), again.next_run) == ([], done.next_run)

    def _requests(self, job, action):
        match action:
            case actions.SaveStatus():
                return [(("save",), lambda: self._save(action))]
            case actions.GiveOrders(orders):
                return [self._ordering(*each) for each in orders]
            case actions.StopPods(pods):
                return [(("stop", p.metadata.uid), lambda p=p: self._stop(p)) for p in pods]
            case actions.DeletePods(pods, force):
                return [self._deletion(self.pods, pod, force) for pod in pods]
            case actions.DeleteServices(services):
                return [self._deletion(self.services, each) for each in services]
            case actions.CreateReplicas(services, pods):
                return [
                    *(self._creation(self.services, job, action, each) for each in services),
                    *(self._creation(self.pods, job, action, each) for each in pods),
                ]
        assert isinstance(action, WRITE_NO_CHILD), f"the world cannot execute {action}"
        return []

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
                self.report(name, jobs.running(jobs.container(self.main_container(name))))
        self.settle()
        return self

    def report(self, name, status):
        self.pods[name]["status"] = status

    def watch(self, name):
        """Have the operator see the pod as it is now. Otherwise it sees pods only as it plans."""
        history = PodHistory(exits=self.seen.setdefault("exits", {}))
        history.record_exits(Pod.model_validate(self.pods[name]), self.now)

    def exit(self, name, code, ago=0, **details):
        at = self.now - timedelta(seconds=ago)
        self.report(name, jobs.exited(code, self.main_container(name), at=at, **details))

    def main_container(self, name):
        return self.pods[name]["spec"]["containers"][0]["name"]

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

    def _save(self, action):
        self.manifest["status"] = action.status.to_wire()
        self.events += action.events

    def _stop(self, pod):
        self.pods[pod.metadata.name]["spec"]["activeDeadlineSeconds"] = 1

    def _ordering(self, pod, order, has_answered):
        def patch():
            for field, entries in order_patch(order, has_answered=has_answered)["metadata"].items():
                self.pods[pod.metadata.name]["metadata"][field] |= entries

        return ("order", pod.metadata.uid, order.encode()), patch

    def _deletion(self, bodies, child, force=False):
        what = ("delete", child.metadata.uid, force)
        return what, lambda: self.delete(child.metadata.name, bodies, force)

    def _creation(self, bodies, job, batch, replica):
        owner = job.stored.owner_reference()
        if existing := bodies.get(replica.name):
            meta = Service.model_validate(existing).metadata
            if ownership(meta, UID, replica_labels(job, replica)) is Ownership.FOREIGN:
                return None
            adoption = {"ownerReferences": [owner]}
            return ("claim", meta.uid), lambda: existing["metadata"].update(adoption)
        if bodies is self.pods:
            body = batch_pod(job, replica, self.settings, batch)
        else:
            body = build_service(job, replica)
        body["metadata"] |= {"uid": f"uid-{next(self._uids)}", "ownerReferences": [owner]}
        body["metadata"]["creationTimestamp"] = jobs.stamp(self.now)
        body["status"] = {"phase": "Pending"}
        what = ("create", body["kind"], replica.role.name, replica.index)
        return what, lambda: bodies.update({replica.name: body})
