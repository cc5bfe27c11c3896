"""A `World` whose pods have simulated supervisors."""

from tests.support import jobs
from tests.support.simulated_supervisor import SimulatedSupervisor
from tests.support.world import START, World
from trainop.jobs.model.labels import ORDER
from trainop.jobs.planner.inputs import Contact
from trainop.jobs.reconcile.supervisor_link import read_report

IN_PLACE = {"restartScope": "Gang", "restartStrategy": "InPlace"}
COMMAND = {"command": ["python", "train.py"]}


def in_place_job(workers=2, restart="OnFailure", *, container=None, policy=None, **run_policy):
    main = COMMAND | (container or {})
    roles = {
        "Master": jobs.role(1, restart, container=main),
        "Worker": jobs.role(workers, restart, container=main),
    }
    return jobs.pytorch_job(roles=roles, failurePolicy=IN_PLACE | (policy or {}), **run_policy)


class InPlaceWorld(World):
    """Orders arrive only at `deliver`. A pod's reports reach every plan, unless it is `silent`."""

    def __init__(self, manifest, settings=None):
        super().__init__(manifest, settings, supervisors={})
        self.silent = set()
        self._supervisors = {}

    def supervisor(self, name):
        return self._supervisors.get(self.pods[name]["metadata"]["uid"])

    def running(self):
        """Return by pod name the attempt of each command that has a process."""
        found = {name: self.supervisor(name) for name in self.pods}
        return {n: each.attempt for n, each in found.items() if each and each.state != "stopped"}

    def start(self, name):
        pod = self.pods[name]
        uid = pod["metadata"]["uid"]
        pod["spec"].setdefault("nodeName", f"node-of-{name}")
        pod["status"] = jobs.running() | {"podIP": f"10.0.0.{uid.removeprefix('uid-')}"}
        if ORDER in pod["metadata"]["annotations"]:
            self._supervisors[uid] = SimulatedSupervisor(uid, self._seconds)
            self.deliver(name)

    def deliver(self, *names):
        """Play the kubelet: show pods their orders, and report the containers that have ended."""
        for name in names or self.pods:
            supervisor, pod = self.supervisor(name), self.pods[name]
            if supervisor and pod["status"]["phase"] == "Running":
                supervisor.follow(pod["metadata"]["annotations"][ORDER])
                if supervisor.container_exit is not None:
                    self.exit(name, supervisor.container_exit)
        assert len(set(self.running().values())) <= 1, f"attempts overlap: {self.running()}"

    def run(self, seconds=0):
        """Let time pass. Then the operator and the kubelet work until neither has more to do."""
        self.wait(seconds)
        for _ in range(8):
            self.deliver()
            self.reap()
            self.settle()
            for name, pod in self.pods.items():
                if pod["status"]["phase"] == "Pending":
                    self.start(name)
        self.settle()
        return self

    def restart_operator(self):
        self.seen["supervisors"] = {}

    def plan(self):
        before, contacts = self.seen["supervisors"], {}
        for name, pod in self.pods.items():
            uid, supervisor = pod["metadata"]["uid"], self.supervisor(name)
            is_leaving = "deletionTimestamp" in pod["metadata"]
            if supervisor and pod["status"]["phase"] == "Running" and not is_leaving:
                last = before.get(uid) or Contact(f"{pod['status']['podIP']}:19473", self.now)
                contacts[uid] = last
                if name not in self.silent and supervisor.container_exit is None:
                    report = read_report(supervisor.line(), uid, self.now, last.report)
                    contacts[uid] = Contact(last.address, last.since, report)
        self.seen["supervisors"] = contacts
        return super().plan()

    def _seconds(self):
        return (self.now - START).total_seconds()
