"""What Kueue relies on. The tests play its part, and the kubelet's. `tests/peers` runs Kueue."""

from unittest.mock import ANY

from tests.support.sharing import Pod, gpu_job
from trainop.jobs.model.labels import TEMPLATE_HASH

QUEUED = {"kueue.x-k8s.io/queue-name": "team"}
TOLERATION = {"key": "spot", "operator": "Exists"}


def active(job):
    """Kueue frees a preempted job's quota once this is 0."""
    return sum(each.active or 0 for each in (job.status.replica_statuses or {}).values())


def conditions(job):
    return [(each.type, each.status) for each in job.status.conditions]


async def update(site, name, *, suspend, template):
    roles = {"Worker": {"template": template}}
    spec = {"runPolicy": {"suspend": suspend}, "pytorchReplicaSpecs": roles}
    await site.patch(name, {"spec": spec})


async def admit(site, name, flavor, gates=None):
    spec = {"nodeSelector": {"flavor": flavor}, "tolerations": [TOLERATION]}
    metadata = {"labels": {"podset": "worker"}, "annotations": {"workload": name}}
    template = {"metadata": metadata, "spec": {**spec, "schedulingGates": gates}}
    await update(site, name, suspend=False, template=template)


async def restore(site, name):
    template = {"metadata": None, "spec": {"nodeSelector": None, "tolerations": None}}
    await update(site, name, suspend=True, template=template)


async def test_a_job_is_held_and_then_admitted_with_edited_templates(site):
    policy = {"priorityClass": "high"}
    await site.create(gpu_job("held", 2, labels=QUEUED, suspend=True, schedulingPolicy=policy))
    held = await site.until("held", lambda job: job.status.conditions)
    assert conditions(held) == [("Created", "True"), ("Suspended", "True")]
    assert (held.status.start_time, await site.pods("held")) == (None, [])

    await admit(site, "held", "spot", gates=[{"name": "kueue.x-k8s.io/topology"}])

    pods = await site.pods("held", 2)
    await site.waits_for("held", "SchedulingGated")
    for index, pod in enumerate(pods):
        assert pod["spec"]["nodeSelector"] == {"flavor": "spot"}
        assert TOLERATION in pod["spec"]["tolerations"]
        assert pod.metadata.annotations == {"workload": "held", TEMPLATE_HASH: ANY}
        assert pod.metadata.labels.items() >= {
            ("podset", "worker"),
            ("training.kubeflow.org/operator-name", "pytorchjob-controller"),
            ("training.kubeflow.org/replica-index", str(index)),
        }
        await site.patch(pod.metadata.name, {"spec": {"schedulingGates": None}}, Pod)
    await site.run("held", 2)
    running = [("Created", "True"), ("Suspended", "False"), ("Running", "True")]
    assert conditions(await site.get("held")) == running
    assert not any(b"SchedulingPolicyIgnored" in each.body for each in site.proxy.requests)

    for pod in pods:
        await site.report(pod, exit_code=0)
    finished = await site.until("held", lambda job: job.status.ending)
    assert (finished.status.ending.type, active(finished)) == ("Succeeded", 0)


async def test_a_preempted_job_is_active_until_every_bound_pod_is_gone(site):
    await site.create(gpu_job("evicted", 4, labels=QUEUED, ttlSecondsAfterFinished=60))
    running, exiting, pulling, _unbound = await site.pods("evicted", 4)
    for pod in (running, exiting, pulling):
        await site.bind(pod)
    for pod in (running, exiting):
        await site.report(pod)
    await site.until("evicted", lambda job: active(job) == 2)

    await site.suspend("evicted")

    await site.pods("evicted", 0)
    await site.until("evicted", lambda job: job.status.state == "Suspended" and active(job) == 3)
    await site.report(exiting, exit_code=143)
    await site.until("evicted", lambda job: active(job) == 2)
    await site.delete(running.metadata.name, Pod, grace_seconds=0)
    await site.until("evicted", lambda job: active(job) == 1)
    await site.delete(pulling.metadata.name, Pod, grace_seconds=0)
    evicted = await site.until("evicted", lambda job: active(job) == 0)
    assert (evicted.status.state, evicted.status.last_failure) == ("Suspended", None)


async def test_a_job_admitted_again_at_once_waits_for_its_old_pods_and_does_not_fail(site):
    manifest = gpu_job("bounced", 2, labels=QUEUED, suspend=True, backoffLimit=0)
    manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "Never"
    await site.create(manifest)
    await admit(site, "bounced", "spot")
    old = await site.run("bounced", 2)

    # The operator learns of all three edits in one go.
    with site.proxy.holding_watches(lambda request: request.resource == "pytorchjobs"):
        await site.suspend("bounced")
        await restore(site, "bounced")
        await admit(site, "bounced", "on-demand")

    await site.waits_for("bounced", "PodTerminating")
    await site.pods("bounced", 0)
    for pod in old:
        await site.report(pod, exit_code=143)
        await site.delete(pod.metadata.name, Pod, grace_seconds=0)
    new = await site.run("bounced", 2)
    assert [pod["spec"]["nodeSelector"] for pod in new] == [{"flavor": "on-demand"}] * 2
    status = (await site.get("bounced")).status
    assert (status.state, status.restarts or 0, status.last_failure) == ("Running", 0, None)


async def test_a_multikueue_job_is_left_entirely_alone(site):
    manifest = gpu_job(
        "remote",
        1,
        elastic={"metrics": []},
        managedBy="kueue.x-k8s.io/multikueue",
        ttlSecondsAfterFinished=0,
        schedulingPolicy={"minAvailable": 1},
    )
    await site.create(manifest)
    await site.writes_of_a_pass("remote")
    ended = {"type": "Succeeded", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    status = {"conditions": [ended], "completionTime": "2020-01-01T00:00:00Z"}
    copied = await site.patch("remote", {"status": status}, subresource="status")
    await site.writes_of_a_pass("remote")

    assert (await site.get("remote")).status == copied.status
    assert not [r for r in site.proxy.requests if "remote" in r.path or b"remote" in r.body]
