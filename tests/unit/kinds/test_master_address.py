"""A worker does not look its master up before the master has an address."""

import copy
import os
import subprocess

import pytest

from tests.support.jobs import pytorch_job, role, stamp
from tests.support.pods import resolved_job
from trainop.jobs import Settings, build_pod
from trainop.jobs.model.labels import MASTER_ADDRESS, MASTER_HOST
from trainop.jobs.model.objects import Pod
from trainop.kinds.master_address import announcement, hold_if_early, workers_to_tell
from trainop.kinds.master_wait import MasterWait
from trainop.local import refusals

GANG = {"restartScope": "Gang"}
ADDRESSED = {"podIP": "10.0.0.7"}


def job_of(wait=None, **options):
    manifest = pytorch_job(**options)
    manifest["metadata"]["uid"] = "job"
    return resolved_job(manifest, wait)


def built(job, name="j-worker-0", attempt=0):
    return build_pod(job, job.replica_named(name), Settings(), attempt=attempt)


def decorated(job, master=None, name="j-worker-0", attempt=0):
    pod = built(job, name, attempt)
    hold_if_early(job, master, pod)
    return pod


def cached(job, body, status=None, **metadata):
    owners = {"ownerReferences": [job.stored.owner_reference()]}
    return Pod.model_validate(
        {"metadata": body["metadata"] | owners | metadata, "status": status or {}}
    )


def master_of(job, status=ADDRESSED, attempt=0, **metadata):
    return cached(job, built(job, "j-master-0", attempt), status, **metadata)


@pytest.mark.parametrize(
    "differences",
    [
        {"status": {}},
        {"status": ADDRESSED | {"phase": "Failed"}},
        {"deletionTimestamp": stamp()},
        {"ownerReferences": []},
        {"attempt": 0},
    ],
    ids=["no address", "ended", "deleted", "not this job's", "of the last attempt"],
)
def test_a_worker_is_held_and_not_told_while_its_master_has_no_lasting_address(differences):
    job = job_of(failurePolicy=GANG)
    master = master_of(job, **{"attempt": 1} | differences)

    worker = decorated(job, master, attempt=1)

    assert worker["metadata"]["annotations"][MASTER_ADDRESS] == ""
    assert workers_to_tell(job, master, [master, cached(job, worker)]) == []


@pytest.mark.parametrize("policy", [{}, {"failurePolicy": GANG}])
def test_a_held_worker_is_told_once_the_master_has_an_address(policy):
    job = job_of(**policy)
    master, worker = master_of(job), cached(job, decorated(job))

    assert workers_to_tell(job, master, [master, worker]) == [worker]


class TestARecreatedGang:
    JOB = job_of(failurePolicy=GANG)

    def master(self, address="10.0.0.7", phase="Running"):
        return master_of(self.JOB, {"podIP": address, "phase": phase}, attempt=1)

    def master_addr(self, pod, told=None):
        annotations = pod["metadata"]["annotations"] | (told or {})
        env = {each["name"]: each for each in pod["spec"]["containers"][0]["env"]}
        assert env["MASTER_ADDR"]["valueFrom"] == env["PET_MASTER_ADDR"]["valueFrom"]
        assert MASTER_HOST in env["MASTER_ADDR"]["valueFrom"]["fieldRef"]["fieldPath"]
        return annotations[MASTER_HOST]

    @pytest.mark.parametrize(("address", "used"), [("10.0.0.7",) * 2, ("fd00::7", "j-master-0")])
    def test_its_workers_do_not_depend_on_what_dns_has_cached(self, address, used):
        master, early = self.master(address), decorated(self.JOB, attempt=1)
        assert self.master_addr(early) == "j-master-0"
        assert self.master_addr(early, announcement(master, cached(self.JOB, early))) == used
        assert self.master_addr(decorated(self.JOB, master, attempt=1)) == used

    def test_they_wait_until_the_master_runs(self):
        worker = cached(self.JOB, decorated(self.JOB, self.master(phase="Pending"), attempt=1))
        assert workers_to_tell(self.JOB, self.master(phase="Pending"), [worker]) == []
        assert workers_to_tell(self.JOB, self.master(), [worker]) == [worker]


def test_a_master_from_before_the_job_had_a_failure_policy_still_counts():
    job = job_of(failurePolicy=GANG)

    assert decorated(job, master_of(job_of())) == built(job)


def test_a_worker_that_is_created_after_that_is_not_held():
    job = job_of()

    assert decorated(job, master_of(job)) == built(job)


def test_no_write_is_spent_on_a_worker_that_does_not_wait_for_one():
    job = job_of()
    never_held = cached(job, built(job))
    told = cached(job, decorated(job), annotations={MASTER_ADDRESS: "10.0.0.6"})
    running = cached(job, decorated(job), {"phase": "Running"})
    deleted = cached(job, decorated(job), deletionTimestamp=stamp())

    assert workers_to_tell(job, master_of(job), [never_held, told, running, deleted]) == []


OWN_WAIT = {"name": "init-pytorch", "image": "mine", "command": ["sh", "-c", "true"]}


@pytest.mark.parametrize(
    ("job", "name"),
    [
        (job_of(), "j-master-0"),
        (job_of(master=False), "j-worker-0"),
        (job_of(annotations={"trainop/wait-for-master": "false"}), "j-worker-0"),
        (job_of(MasterWait(template="- {name: init-pytorch, image: theirs}")), "j-worker-0"),
        (job_of(roles={"Worker": role(initContainers=[OWN_WAIT])}), "j-worker-0"),
        (
            job_of(roles={"Master": role(), "Worker": role(volumes=[{"name": "trainop-master"}])}),
            "j-worker-0",
        ),
    ],
    ids=["master", "no master", "turned off", "a template", "the user's own", "volume name taken"],
)
def test_other_pods_are_left_as_they_are(job, name):
    assert decorated(job, name=name) == built(job, name)


def test_holding_keeps_the_templates_parts_and_does_not_edit_the_cached_job():
    fetch, data = {"name": "fetch", "image": "f"}, {"name": "data", "emptyDir": {}}
    job = job_of(roles={"Master": role(), "Worker": role(initContainers=[fetch], volumes=[data])})
    before = copy.deepcopy(built(job))

    spec = decorated(job)["spec"]

    assert [each["name"] for each in spec["initContainers"]] == ["fetch", "init-pytorch"]
    assert [each["name"] for each in spec["volumes"]] == ["data", "trainop-master"]
    assert spec["containers"] == before["spec"]["containers"]
    assert built(job) == before


def test_the_local_node_runs_a_held_worker():
    worker = role(container={"command": ["train"]})
    spec = decorated(job_of(roles={"Master": role(), "Worker": worker}))["spec"]
    assert refusals(spec, skipped=["init-pytorch"]) == []


def steps_of_the_script(folder, job, told_after=None):
    """Run a held worker's init container with stand-in tools, and return their calls in order."""
    tools = {
        "getent": 'echo "look up $2" >> calls',
        "sleep": f'echo "sleep $1" >> calls; [ `wc -l <calls` != {told_after} ] || pwd >address',
    }
    for tool, script in tools.items():
        (folder / tool).write_text(f"#!/bin/sh\n{script}\n")
        (folder / tool).chmod(0o755)
    (folder / "address").touch()
    [init] = decorated(job)["spec"]["initContainers"]
    [mount] = init["volumeMounts"]
    command = [part.replace(mount["mountPath"], str(folder)) for part in init["command"]]
    subprocess.run(command, env={"PATH": f"{folder}:{os.environ['PATH']}"}, cwd=folder, check=True)
    return (folder / "calls").read_text().splitlines()


@pytest.mark.parametrize(
    ("workers", "shared", "lag"),
    [(14, False, 0.5), (99, False, 5.5), (999, False, 10), (999, True, 0.5)],
)
def test_a_worker_that_is_told_gives_dns_time_by_the_number_of_services(
    tmp_path, workers, shared, lag
):
    job = job_of(workers=workers, annotations={"trainop/shared-service": str(shared)})

    steps = steps_of_the_script(tmp_path, job, told_after=3)

    assert steps == [*["sleep 0.1"] * 3, f"sleep {lag}", f"look up {job.host('Master', 0)}"]


@pytest.mark.parametrize(("startup_timeout", "seconds"), [(0, 60), (600, 60), (10, 5), (1, 0)])
def test_a_worker_that_is_never_told_looks_up_anyway(tmp_path, startup_timeout, seconds):
    job = job_of(failurePolicy={"startupTimeoutSeconds": startup_timeout})

    steps = steps_of_the_script(tmp_path, job)

    assert steps == [*["sleep 0.1"] * (10 * seconds), "look up j-master-0"]
