"""A PodGroup's `minMember` and `minResources`, and when it looks deadlocked."""

from datetime import timedelta

import pytest

from tests.support.capacity import GPU
from tests.support.sharing import gpu_job
from tests.support.world import START
from trainop.jobs import resolve_job
from trainop.jobs.model.objects import Pod
from trainop.kinds.edl import EDL
from trainop.kinds.pytorch import PyTorch
from trainop.scheduling.deadlock import DEADLOCK_TIMEOUT, DeadlockTimer, looks_deadlocked
from trainop.scheduling.minimum import gang_members, min_member, min_resources
from trainop.scheduling.schedulers import VolcanoPodGroup

ELASTIC = {"minReplicas": 2, "maxReplicas": 12}


def minimum(manifest, kind=None, **workers):
    """Return `minMember` and the GPUs in `minResources`, given the workers' record."""
    kind = kind or PyTorch()
    status = {"attempt": {"roles": {"Worker": workers}}}
    job = resolve_job(kind, kind.model.model_validate({**manifest, "status": status}))
    members = gang_members(job)
    return min_member(job, members), int(min_resources(job, members, lambda s: s).get(GPU, 0))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (12, 12)),
        ({"elastic": ELASTIC}, (2, 2)),
        ({"elastic": ELASTIC, "master": True}, (2, 1)),
        ({"elastic": ELASTIC, "schedulingPolicy": {"minAvailable": 7}}, (7, 7)),
        ({"elastic": {"minReplicas": 20, "maxReplicas": 30}}, (12, 12)),
        ({"elastic": {}, "master": True}, (13, 12)),
    ],
)
def test_min_available_defaults_to_the_jobs_minimum(options, expected):
    assert minimum(gpu_job("j", 12, **options)) == expected


def test_the_minimum_of_a_training_job_includes_its_other_roles():
    trainer = {"min-instance": 2, "max-instance": 5}
    spec = {"fault_tolerant": True, "trainer": trainer, "pserver": {"min-instance": 3}}
    manifest = {"metadata": {"name": "j"}, "spec": spec}
    size = resolve_job(EDL(), EDL.model.model_validate(manifest)).size
    trainer["replicas"] = 5
    assert minimum(manifest, EDL())[0] == size


@pytest.mark.parametrize(
    ("policy", "record", "expected"),
    [
        ({}, {"succeeded": "0"}, (3, 3)),
        ({}, {"succeeded": "0", "abandoned": "2-3"}, (1, 1)),
        ({}, {"succeeded": "0-3"}, (1, 0)),
        ({}, {"succeeded": "4-9"}, (4, 4)),
        ({"minAvailable": 4}, {"succeeded": "0"}, (3, 3)),
        ({"minAvailable": 2}, {"succeeded": "0"}, (2, 2)),
        ({"minAvailable": 5}, {}, (5, 4)),
        ({"minResources": {GPU: 6}}, {}, (4, 6)),
        ({"minResources": {GPU: 4}}, {"succeeded": "0"}, (3, 3)),
        ({"minResources": {GPU: 2}}, {"succeeded": "0"}, (3, 2)),
    ],
)
def test_the_minimum_leaves_out_finished_replicas(policy, record, expected):
    assert minimum(gpu_job("j", 4, schedulingPolicy=policy), **record) == expected


def group(phase="Pending"):
    body = {"metadata": {"uid": "g"}, "spec": {"minMember": 2}, "status": {"phase": phase}}
    return VolcanoPodGroup.model_validate(body)


def pod(phase="Pending", node="a", **metadata):
    body = {"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": phase}}
    return Pod.model_validate(body)


@pytest.mark.parametrize(
    ("phase", "pods", "expected"),
    [
        ("Pending", [pod()], True),
        ("Pending", [pod(), pod(node="")], True),
        ("Pending", [pod(), pod("Failed")], True),
        ("Pending", [pod(), pod(deletionTimestamp=START)], True),
        ("Pending", [pod(), pod()], False),
        ("Pending", [pod("Running")], False),
        ("Pending", [pod(node="")], False),
        ("Pending", [pod(deletionTimestamp=START)], False),
        ("Inqueue", [pod()], False),
        ("", [pod()], False),
    ],
)
def test_a_pending_group_is_deadlocked_by_too_few_bound_pods_that_wait(phase, pods, expected):
    assert looks_deadlocked(group(phase), pods) is expected


def test_a_group_that_was_admitted_meanwhile_gets_the_whole_wait_again():
    timer, later = DeadlockTimer(), START + timedelta(hours=1)
    assert timer.seconds_left(group(), [pod()], START) == DEADLOCK_TIMEOUT.total_seconds()
    assert timer.seconds_left(group(), [pod()], START + DEADLOCK_TIMEOUT) == 0
    timer.group_changed(group(), group("Inqueue"))
    assert timer.seconds_left(group(), [pod()], later) == DEADLOCK_TIMEOUT.total_seconds()
