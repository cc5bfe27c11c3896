"""What Kueue relies on. The tests play its part, and the kubelet's. `tests/peers` runs Kueue."""

from unittest.mock import ANY

from tests.support.sharing import ANY_NODE, Pod, gpu_job
from trainop.jobs.model.labels import TEMPLATE_HASH
from trainop_api import PyTorchJob

QUEUED = {"kueue.x-k8s.io/queue-name": "team"}
TOLERATION = {"key": "spot", "operator": "Exists"}


def active(job):
    """Kueue frees a preempted job's quota once this is 0."""
    return sum(each.active or 0 for each in (job.status.replica_statuses or {}).values())


def conditions(job):
    return [(each.type, each.status) for each in job.status.conditions]


async def update(cluster, name, *, suspend, template):
    roles = {"Worker": {"template": template}}
    spec = {"runPolicy": {"suspend": suspend}, "pytorchReplicaSpecs": roles}
    await cluster.edit(spec, name)


async def admit(cluster, name, flavor, gates=None):
    spec = {"nodeSelector": {"flavor": flavor}, "tolerations": [TOLERATION]}
    metadata = {"labels": {"podset": "worker"}, "annotations": {"workload": name}}
    template = {"metadata": metadata, "spec": {**spec, "schedulingGates": gates}}
    await update(cluster, name, suspend=False, template=template)


async def restore(cluster, name):
    template = {"metadata": None, "spec": {"nodeSelector": None, "tolerations": None}}
    await update(cluster, name, suspend=True, template=template)


async def test_a_job_is_held_and_then_admitted_with_edited_templates(cluster):
    policy = {"priorityClass": "high"}
    await cluster.submit(gpu_job("held", 2, labels=QUEUED, suspend=True, schedulingPolicy=policy))
    held = await cluster.wait_object(PyTorchJob, "held", lambda job: job.status.conditions)
    assert conditions(held) == [("Created", "True"), ("Suspended", "True")]
    assert (held.status.start_time, await cluster.live_pods("held")) == (None, [])

    await admit(cluster, "held", "spot", gates=[{"name": "kueue.x-k8s.io/topology"}])

    pods = await cluster.wait_live_pods(2, "held")
    await cluster.wait_waiting("SchedulingGated", "held")
    for index, pod in enumerate(pods):
        assert pod["spec"]["nodeSelector"] == {"flavor": "spot"}
        assert TOLERATION in pod["spec"]["tolerations"]
        assert pod.metadata.annotations == {"workload": "held", TEMPLATE_HASH: ANY}
        assert pod.metadata.labels.items() >= {
            ("podset", "worker"),
            ("training.kubeflow.org/operator-name", "pytorchjob-controller"),
            ("training.kubeflow.org/replica-index", str(index)),
        }
        await cluster.patch(Pod, pod.metadata.name, {"spec": {"schedulingGates": None}})
    await cluster.run_new_pods(2, "held")
    running = [("Created", "True"), ("Suspended", "False"), ("Running", "True")]
    assert conditions(await cluster.get(PyTorchJob, "held")) == running
    assert not any(b"SchedulingPolicyIgnored" in each.body for each in cluster.proxy.requests)

    for pod in pods:
        await cluster.exit_pod(pod, code=0)
    finished = await cluster.wait_object(PyTorchJob, "held", lambda job: job.status.ending)
    assert (finished.status.ending.type, active(finished)) == ("Succeeded", 0)


async def test_a_preempted_job_is_active_until_every_bound_pod_is_gone(cluster):
    await cluster.submit(gpu_job("evicted", 4, labels=QUEUED, ttlSecondsAfterFinished=60))
    running, exiting, pulling, _unbound = await cluster.wait_live_pods(4, "evicted")
    for pod in (running, exiting, pulling):
        await cluster.bind(pod.metadata.name, ANY_NODE)
    for pod in (running, exiting):
        await cluster.start_pod(pod)
    await cluster.wait_object(PyTorchJob, "evicted", lambda job: active(job) == 2)

    await cluster.set_suspend(True, "evicted")

    await cluster.wait_live_pods(0, "evicted")
    await cluster.wait_object(
        PyTorchJob, "evicted", lambda job: job.status.state == "Suspended" and active(job) == 3
    )
    await cluster.exit_pod(exiting, code=143)
    await cluster.wait_object(PyTorchJob, "evicted", lambda job: active(job) == 2)
    await cluster.delete_pod(running.metadata.name, grace=0)
    await cluster.wait_object(PyTorchJob, "evicted", lambda job: active(job) == 1)
    await cluster.delete_pod(pulling.metadata.name, grace=0)
    evicted = await cluster.wait_object(PyTorchJob, "evicted", lambda job: active(job) == 0)
    assert (evicted.status.state, evicted.status.last_failure) == ("Suspended", None)


async def test_a_job_admitted_again_at_once_waits_for_its_old_pods_and_does_not_fail(cluster):
    manifest = gpu_job("bounced", 2, labels=QUEUED, suspend=True, backoffLimit=0)
    manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "Never"
    await cluster.submit(manifest)
    await admit(cluster, "bounced", "spot")
    old = await cluster.run_new_pods(2, "bounced")

    # The operator learns of all three edits in one go.
    with cluster.proxy.holding_watches(lambda request: request.resource == "pytorchjobs"):
        await cluster.set_suspend(True, "bounced")
        await restore(cluster, "bounced")
        await admit(cluster, "bounced", "on-demand")

    await cluster.wait_waiting("PodTerminating", "bounced")
    await cluster.wait_live_pods(0, "bounced")
    for pod in old:
        await cluster.exit_pod(pod, code=143)
        await cluster.delete_pod(pod.metadata.name, grace=0)
    new = await cluster.run_new_pods(2, "bounced")
    assert [pod["spec"]["nodeSelector"] for pod in new] == [{"flavor": "on-demand"}] * 2
    status = (await cluster.get(PyTorchJob, "bounced")).status
    assert (status.state, status.restarts or 0, status.last_failure) == ("Running", 0, None)


async def test_a_multikueue_job_is_left_entirely_alone(cluster):
    manifest = gpu_job(
        "remote",
        1,
        elastic={"metrics": []},
        managedBy="kueue.x-k8s.io/multikueue",
        ttlSecondsAfterFinished=0,
        schedulingPolicy={"minAvailable": 1},
    )
    await cluster.submit(manifest)
    await cluster.writes_of_a_reconcile("remote")
    ended = {"type": "Succeeded", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    status = {"conditions": [ended], "completionTime": "2020-01-01T00:00:00Z"}
    copied = await cluster.patch(PyTorchJob, "remote", {"status": status}, subresource="status")
    await cluster.writes_of_a_reconcile("remote")

    assert (await cluster.get(PyTorchJob, "remote")).status == copied.status
    assert not [r for r in cluster.proxy.requests if "remote" in r.path or b"remote" in r.body]
