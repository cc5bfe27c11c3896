"""From jobs, pods and nodes as they are stored, to the sizes that the autoscaler picks."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.capacity import GPU, sizes
from tests.support.sharing import AUTOSCALED, gpu_job, gpu_node, gpu_pod
from trainop.jobs import Settings, build_pod, resolve_job
from trainop.kinds.edl import EDL
from trainop.kinds.pytorch import PyTorch
from trainop.scheduling.capacity.candidates import AutoscaleAdvice
from trainop.scheduling.capacity.planner import plan
from trainop.scheduling.capacity.slim_objects import AnyNode, AnyPod
from trainop.scheduling.capacity.snapshot import Snapshot, cluster_state

NOW = datetime(2030, 1, 1, tzinfo=UTC)
KUEUE = {"kueue.x-k8s.io/queue-name": "q"}


def stored(manifest, kind=None, waiting=None, **status):
    kind = kind or PyTorch()
    manifest["metadata"] |= {"namespace": "ns", "uid": manifest["metadata"]["name"]}
    status["conditions"] = [{"type": "Running", "status": "True"}]
    status["waiting"] = waiting and {"reason": waiting}
    return resolve_job(kind, kind.model.model_validate({**manifest, "status": status}))


def elastic(workers=2, least=1, most=8, annotations=AUTOSCALED, policy=None, **options):
    bounds = {"minReplicas": least, "maxReplicas": most, **(policy or {})}
    return gpu_job("elastic", workers, elastic=bounds, annotations=annotations, **options)


def pods_of(job, node="a"):
    pods = [build_pod(job, replica, Settings()) for replica in job.replicas()]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [job.stored.owner_reference()]
        pod["spec"]["nodeName"] = node
    return pods


def unscheduled(pod, reason="Unschedulable"):
    return {**pod, "status": {"conditions": [{"type": "PodScheduled", "reason": reason}]}}


def decide(jobs, pods, nodes=None, hpa_targets=()):
    for pod in pods:
        pod["metadata"]["uid"] = pod["metadata"]["name"]
    nodes = [AnyNode.model_validate(each) for each in nodes or [gpu_node("a", 8)]]
    seen = Snapshot(jobs, [*map(AnyPod.model_validate, pods)], nodes, set(hpa_targets), NOW)
    return sizes(plan(cluster_state(seen), 1)).get("elastic")


def test_finished_pods_hold_nothing():
    job = stored(elastic())
    running, failed = gpu_pod("running", 1, nodeName="a"), gpu_pod("failed", 4, nodeName="a")
    assert decide([job], [*pods_of(job), running, {**failed, "status": {"phase": "Failed"}}]) == 7


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [
        (elastic(annotations={}), None),
        (elastic(suspend=True), None),
        (elastic(managedBy="kueue.x-k8s.io/multikueue"), None),
        (elastic(policy={"metrics": []}), "HorizontalPodAutoscaler"),
        (elastic(labels=KUEUE), "Kueue"),
        (elastic(least=2, most=2), "not above its minimum"),
        (gpu_job("elastic", 2, annotations=AUTOSCALED), "not elastic"),
    ],
)
def test_other_jobs_are_left_alone(manifest, warning):
    job = stored(manifest)
    assert decide([job], pods_of(job)) is None
    said = [event.message for event in AutoscaleAdvice(enabled=True).warnings(job)]
    assert [warning in message for message in said] == ([True] if warning else [])


def test_a_job_that_somebody_elses_hpa_resizes_is_left_alone():
    job = stored(elastic())
    assert decide([job], pods_of(job), hpa_targets=[("PyTorchJob", "ns", "elastic")]) is None


def test_a_job_that_is_held_back_does_not_grow():
    job = stored(elastic(), waiting="ImagePullBackOff")
    assert decide([job], pods_of(job)) is None


def test_a_master_counts_towards_the_maximum():
    job = stored(elastic(most=5, master=True))
    assert decide([job], pods_of(job)) == 4


def test_an_elastic_training_job_needs_no_annotation():
    trainer = {"min-instance": 2, "max-instance": 5, "resources": {"limits": {GPU: 1}}}
    spec = {"fault_tolerant": True, "trainer": trainer, "pserver": {"min-instance": 1}}
    job = stored({"metadata": {"name": "elastic"}, "spec": spec}, EDL())
    assert decide([job], pods_of(job)) == 5


def test_new_pods_are_expected_to_be_admitted_as_the_present_ones_were():
    job = stored(elastic(most=20))
    tainted = gpu_node("a", 8, taints=[{"key": GPU, "effect": "NoSchedule"}])
    pods = pods_of(job)
    assert decide([job], pods, [tainted]) is None
    for pod in pods:
        pod["spec"]["tolerations"] = [{"key": GPU, "operator": "Exists"}]
        pod["spec"]["containers"].append({"resources": {"requests": {"cpu": 15}}})
    assert decide([job], pods, [tainted]) == 4


def test_a_job_that_is_restarting_keeps_its_room():
    job = stored(elastic())
    assert decide([job, stored(gpu_job("fixed", 5), waiting="BackOff")], pods_of(job)) == 3
    assert decide([job, stored(gpu_job("fixed", 5), waiting="PodRefused")], pods_of(job)) == 8


def test_no_room_is_kept_for_replicas_that_have_succeeded():
    job = stored(elastic())
    ending = stored(gpu_job("fixed", 5), attempt={"roles": {"Worker": {"succeeded": "0-3"}}})
    assert decide([job, ending], pods_of(job)) == 7


def test_room_is_made_for_a_job_whose_queue_allows_it_no_pods_yet():
    job = stored(elastic(8))
    assert decide([job, stored(gpu_job("fixed", 5), waiting="Queued")], pods_of(job)) == 3


def test_room_is_made_for_a_queued_elastic_job_of_which_only_a_part_can_fit():
    job = stored(elastic(8))
    queued = stored(gpu_job("q", 12, elastic={"minReplicas": 2, "maxReplicas": 12}), None, "Queued")
    assert decide([job, queued], pods_of(job)) == 1


def test_a_job_does_not_shrink_below_its_gang():
    job = stored(elastic(8, schedulingPolicy={"minAvailable": 6}))
    assert decide([job], [*pods_of(job), unscheduled(gpu_pod("p", 2))]) == 6
    assert decide([job], [*pods_of(job), unscheduled(gpu_pod("p", 3))]) is None


def test_a_jobs_pods_get_room_together_or_not_at_all():
    job, fixed = stored(elastic(8)), stored(gpu_job("fixed", 8))
    waiting = [unscheduled(pod) for pod in pods_of(fixed, node="")]
    assert decide([job, fixed], [*pods_of(job), *waiting]) is None


def test_so_do_the_pods_of_anybodys_pod_group():
    job = stored(elastic(8))
    waiting = [unscheduled(gpu_pod(name, 4)) for name in "pq"]
    assert decide([job], [*pods_of(job), *waiting]) == 4
    for pod in waiting:
        pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "g"}
    assert decide([job], [*pods_of(job), *waiting]) is None


def test_the_pod_of_higher_priority_is_served_first():
    job = stored(elastic(8))
    waiting = [unscheduled(gpu_pod("p", 4)), unscheduled(gpu_pod("q", 6, priority=9))]
    assert decide([job], [*pods_of(job), *waiting]) == 2


def test_a_gated_pod_is_not_waiting_for_room():
    job = stored(elastic())
    assert decide([job], [*pods_of(job), unscheduled(gpu_pod("p", 4), "SchedulingGated")]) == 8


def test_pods_that_a_scale_down_has_yet_to_delete_count_as_leaving():
    job, pods = stored(elastic(5)), pods_of(stored(elastic(8)))
    assert decide([job], [*pods, unscheduled(gpu_pod("p", 3))]) is None


@pytest.mark.parametrize(("minutes_late", "size"), [(0, None), (2, 2)])
def test_a_terminating_pod_is_waited_for_until_it_is_overdue(minutes_late, size):
    job, leaving = stored(elastic(5)), gpu_pod("leaving", 3, nodeName="a")
    leaving["metadata"]["deletionTimestamp"] = NOW - timedelta(minutes=minutes_late)
    assert decide([job], [*pods_of(job), leaving, unscheduled(gpu_pod("p", 3))]) == size


def test_other_peoples_pods_are_kept_slim():
    pods = [gpu_pod(name, 1, nodeName="a") for name in "pq"]
    for pod in pods:
        pod["metadata"] |= {"labels": {"app": "secret"}, "annotations": {"note": "secret"}}
        pod["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "secret"}]
    first, second = map(AnyPod.model_validate, pods)
    assert "secret" not in repr(first)
    assert first.spec.demand is second.spec.demand
