"""PodGroups, on the schedulers' own CRDs. The tests play the schedulers.

`tests/peers` runs the real ones.
"""

from unittest.mock import ANY

import pytest
import yaml

from kubeloop import Client, Manager, NotServed, Untyped
from kubeloop.envtest import Answer, FaultProxy, eventually
from tests.support.capacity import GPU
from tests.support.crds import UPSTREAM, needs_upstream
from tests.support.jobs import unschedulable
from tests.support.sharing import ANY_NODE, gpu_job, open_cluster, uids
from trainop.jobs.model.labels import MASTER_ADDRESS, TEMPLATE_HASH
from trainop.scheduling import Scheduling
from trainop_api import PyTorchJob

pytestmark = needs_upstream

GROUP = {"kind": "PodGroup", "plural": "podgroups"}


class VolcanoGroup(Untyped, group="scheduling.volcano.sh", version="v1beta1", **GROUP):
    pass


class PluginsGroup(Untyped, group="scheduling.x-k8s.io", version="v1alpha1", **GROUP):
    pass


@pytest.fixture(scope="module")
async def pod_group_crds(control_plane, crds):
    files = UPSTREAM.glob("crds/*_podgroups.yaml")
    documents = (each for file in files for each in yaml.safe_load_all(file.read_text()))
    await control_plane.install_crds(*filter(None, documents))


@pytest.fixture(scope="module")
async def volcano(control_plane, pod_group_crds):
    async with open_cluster(control_plane, "--gang-scheduler-name=Volcano") as cluster:
        yield cluster


@pytest.fixture(scope="module")
async def plugins(control_plane, pod_group_crds):
    async with open_cluster(control_plane, "--gang-scheduler-name=coscheduler") as cluster:
        yield cluster


async def set_phase(volcano, name, phase):
    await volcano.wait_object(VolcanoGroup, name)
    await volcano.patch(VolcanoGroup, name, {"status": {"phase": phase}})


async def test_a_volcano_job_waits_quietly_until_its_group_is_admitted(volcano):
    policy = {"queue": "research", "priorityClass": "urgent"}
    manifest = gpu_job("queued", 2, master=True, annotations={"a": "b"}, schedulingPolicy=policy)
    job = await volcano.submit(manifest)

    group = await volcano.wait_object(VolcanoGroup, "queued")
    assert group["spec"] == {
        "minMember": 3,
        # The memory is that of the workers' wait for the master.
        "minResources": {"cpu": "1500m", "memory": "20Mi", GPU: "2"},
        "queue": "research",
        "priorityClassName": "urgent",
    }
    assert group.metadata.controller.uid == job["metadata"]["uid"]
    assert (group.metadata.annotations, group.metadata.labels) == ({"a": "b"}, {})
    assert "research" in (await volcano.wait_waiting("Queued", "queued"))["message"]

    waiting = (await volcano.get(PyTorchJob, "queued")).status
    verdict = {"type": "Unschedulable", "status": "True", "message": "queue is full"}
    status = {"phase": "Pending", "conditions": [verdict]}
    await volcano.patch(VolcanoGroup, "queued", {"status": status})
    assert await volcano.writes_of_a_reconcile("queued") == []
    assert (await volcano.get(PyTorchJob, "queued")).status == waiting
    assert (waiting.state, waiting.start_time) == ("Created", None)
    assert await volcano.live_pods("queued") == []

    await set_phase(volcano, "queued", "Inqueue")
    for pod in await volcano.wait_live_pods(3, "queued"):
        role = pod.metadata.labels["training.kubeflow.org/replica-type"]
        assert pod["spec"]["schedulerName"] == "volcano"
        assert pod.metadata.annotations == {
            "scheduling.k8s.io/group-name": "queued",
            "volcano.sh/task-spec": role,
            "scheduling.k8s.io/task-spec": role,
            TEMPLATE_HASH: ANY,
            **({MASTER_ADDRESS: ""} if role == "worker" else {}),
        }
    await volcano.wait_waiting(None, "queued")


async def test_results_are_recorded_while_the_group_is_pending_again(volcano):
    """Volcano says Pending of a running pod only until its next round has seen that pod."""
    await volcano.submit(gpu_job("relapse", 1, master=True))
    await set_phase(volcano, "relapse", "Inqueue")
    master, worker = await volcano.run_new_pods(2, "relapse")
    await set_phase(volcano, "relapse", "Pending")
    await volcano.delete_pod(worker.metadata.name, grace=0)
    await volcano.wait_waiting("Queued", "relapse")

    await volcano.exit_pod(master, code=0)

    await volcano.wait_state("Succeeded", "relapse")
    await volcano.wait_gone(VolcanoGroup, "relapse")
    (event,) = await volcano.wait_events("SuccessfulDeletePodGroup", "relapse")
    assert (event["message"], event["count"]) == ("Deleted PodGroup: relapse", 1)
    await volcano.wait_events("JobTerminated", "relapse")


async def test_a_running_job_whose_group_is_unknown_gets_its_replacement(volcano):
    await volcano.submit(gpu_job("short", 2))
    await set_phase(volcano, "short", "Inqueue")
    kept, lost = await volcano.run_new_pods(2, "short")

    await set_phase(volcano, "short", "Unknown")
    await volcano.delete_pod(lost.metadata.name, grace=0)

    assert uids(await volcano.wait_live_pods(2, "short"))[0] == kept.metadata.uid


async def test_a_group_that_is_pending_while_pods_are_bound_starts_again_at_no_cost(volcano):
    await volcano.submit(gpu_job("stuck", 2, master=True, backoffLimit=0))
    await set_phase(volcano, "stuck", "Inqueue")
    master, *_ = old = await volcano.wait_live_pods(3, "stuck")
    for pod in old:
        await volcano.bind(pod.metadata.name, ANY_NODE)
    await set_phase(volcano, "stuck", "Running")
    group = await volcano.get(VolcanoGroup, "stuck")

    await volcano.delete_pod(master.metadata.name)
    await set_phase(volcano, "stuck", "Pending")

    await volcano.wait_live_pods(0, "stuck")
    await volcano.finish_deletions()
    await volcano.wait_object(VolcanoGroup, "stuck", lambda new: uids([new]) != uids([group]))
    await set_phase(volcano, "stuck", "Inqueue")
    assert not set(uids(await volcano.run_new_pods(3, "stuck"))) & set(uids(old))
    status = (await volcano.get(PyTorchJob, "stuck")).status
    assert (status.state, status.restarts, status.counted_restarts) == ("Running", 1, 0)


async def test_min_member_leaves_out_a_finished_replica_until_the_gang_restarts(plugins):
    manifest = gpu_job("uneven", 3, failurePolicy={"restartScope": "Gang"})
    await plugins.submit(manifest)
    done, crashed, _ = await plugins.run_new_pods(3, "uneven")

    await plugins.exit_pod(done, code=0)

    group = await plugins.wait_object(PluginsGroup, "uneven", lambda g: g["spec"]["minMember"] == 2)
    assert group["spec"]["minResources"] == {"cpu": "1", GPU: "2"}
    await plugins.exit_pod(crashed, code=1)
    await plugins.wait_live_pods(0, "uneven")
    await plugins.finish_deletions()
    await plugins.wait_live_pods(3, "uneven")
    assert (await plugins.get(PluginsGroup, "uneven"))["spec"]["minMember"] == 3


async def test_min_member_leaves_out_pods_that_started_without_the_gang_scheduler(plugins):
    await plugins.submit(gpu_job("earlier", 3, annotations={"trainop/gang-scheduling": "false"}))
    *lost, _ = await plugins.run_new_pods(3, "earlier")
    await plugins.patch(PyTorchJob, "earlier", {"metadata": {"annotations": None}})
    await plugins.wait_object(
        PluginsGroup, "earlier", lambda group: group["spec"] == {"minMember": 1}
    )

    for pod in lost:
        await plugins.delete_pod(pod.metadata.name, grace=0)

    await plugins.wait_object(
        PluginsGroup, "earlier", lambda group: group["spec"]["minMember"] == 2
    )


async def test_the_group_of_an_elastic_job_asks_for_the_jobs_minimum(plugins):
    await plugins.submit(gpu_job("stretchy", 4, elastic={"minReplicas": 2, "maxReplicas": 4}))
    group = await plugins.wait_object(PluginsGroup, "stretchy")
    assert group["spec"] == {"minMember": 2, "minResources": {"cpu": "1", GPU: "2"}}


async def test_the_group_follows_the_jobs_size_and_keeps_what_others_set(volcano):
    await volcano.submit(gpu_job("resized", 2))
    await volcano.wait_object(VolcanoGroup, "resized")
    theirs = {"queue": "moved", "minTaskMember": {"worker": 1}}
    respelt = {"minResources": {"cpu": "1000m", GPU: 2}}
    await volcano.patch(VolcanoGroup, "resized", {"spec": theirs | respelt})
    await volcano.until(lambda status: "moved" in str(status.get("waiting")), "resized")
    assert await volcano.writes_of_a_reconcile("resized") == []

    await volcano.scale(4, "resized")

    group = await volcano.wait_object(
        VolcanoGroup, "resized", lambda g: g["spec"]["minMember"] == 4
    )
    assert group["spec"] == {"minMember": 4, "minResources": {"cpu": "2", GPU: "4"}, **theirs}


async def test_suspending_deletes_the_group_and_resuming_queues_the_job_again(volcano):
    await volcano.submit(gpu_job("paused", 1))
    await set_phase(volcano, "paused", "Inqueue")
    await volcano.wait_live_pods(1, "paused")
    await volcano.set_suspend(True, "paused")
    await volcano.wait_gone(VolcanoGroup, "paused")
    await volcano.set_suspend(False, "paused")
    await volcano.wait_waiting("Queued", "paused")
    await volcano.wait_object(VolcanoGroup, "paused")
    assert await volcano.live_pods("paused") == []


async def test_somebody_elses_group_is_never_touched(volcano):
    body = {"metadata": {"name": "taken"}, "spec": {"minMember": 9}, "status": {"phase": "Running"}}
    theirs = await volcano.create(VolcanoGroup, body)
    await volcano.submit(gpu_job("taken", 1))
    await volcano.wait_waiting("NameTaken", "taken")
    await volcano.set_suspend(True, "taken")
    await volcano.wait_state("Suspended", "taken")
    await volcano.set_suspend(False, "taken")
    await volcano.wait_waiting("NameTaken", "taken")
    assert await volcano.get(VolcanoGroup, "taken") == theirs
    assert await volcano.live_pods("taken") == []

    await volcano.delete(VolcanoGroup, "taken")

    await volcano.wait_object(VolcanoGroup, "taken", lambda group: group["spec"]["minMember"] == 1)


async def test_a_rejected_group_shows_in_the_status(volcano):
    await volcano.submit(gpu_job("refused", 1, schedulingPolicy={"queue": "Not A Name"}))
    assert "spec.queue" in (await volcano.wait_waiting("PodRefused", "refused"))["message"]
    await volcano.wait_events("FailedCreatePodGroup", "refused")
    assert await volcano.writes_of_a_reconcile("refused") == []


async def test_a_quantity_that_a_scheduler_could_not_read_reaches_no_group(volcano):
    policy = {"minResources": {"cpu": "1e1.5"}}
    await volcano.submit(gpu_job("odd", 1, schedulingPolicy=policy))
    assert "1e1.5" in (await volcano.wait_waiting("InvalidSpec", "odd"))["message"]
    assert await volcano.writes_of_a_reconcile("odd") == []
    await volcano.wait_gone(VolcanoGroup, "odd")


async def test_a_job_can_opt_out(volcano):
    annotations = {"trainop/gang-scheduling": "false"}
    policy = {"minAvailable": 1}
    await volcano.submit(gpu_job("loner", 1, annotations=annotations, schedulingPolicy=policy))
    (pod,) = await volcano.wait_live_pods(1, "loner")
    assert pod["spec"]["schedulerName"] == "default-scheduler"
    assert pod.metadata.annotations == {TEMPLATE_HASH: ANY}
    (event,) = await volcano.wait_events("SchedulingPolicyIgnored", "loner")
    assert "trainop/gang-scheduling" in event["message"]
    await volcano.wait_gone(VolcanoGroup, "loner")


async def test_scheduler_plugins_gets_the_pods_at_once_and_the_job_is_queued_until_bound(plugins):
    policy = {"scheduleTimeoutSeconds": 30, "minResources": {"memory": "1.5Gi"}}
    await plugins.submit(gpu_job("cosched", 2, schedulingPolicy=policy))
    pods = await plugins.wait_live_pods(2, "cosched")
    assert (await plugins.get(PluginsGroup, "cosched"))["spec"] == {
        "minMember": 2,
        "minResources": {"memory": "1536Mi"},
        "scheduleTimeoutSeconds": 30,
    }

    async def mark_unschedulable(why):
        for pod in pods:
            await plugins.report(pod.metadata.name, unschedulable(why))

    for pod in pods:
        assert pod["spec"]["schedulerName"] == "coscheduler"
        assert pod.metadata.labels["scheduling.x-k8s.io/pod-group"] == "cosched"
    await mark_unschedulable("3 GPUs short")
    waiting = await plugins.wait_waiting("Queued", "cosched")
    await mark_unschedulable("2 GPUs short")
    assert await plugins.writes_of_a_reconcile("cosched") == []
    assert (await plugins.status("cosched"))["waiting"] == waiting

    await plugins.run_new_pods(2, "cosched")
    await plugins.wait_waiting(None, "cosched")


async def test_no_pod_is_created_before_its_group(plugins):
    with plugins.proxy.inject(Answer(403), lambda r: r.resource == "podgroups", times=None):
        await plugins.submit(gpu_job("denied", 1))
        await plugins.wait_waiting("PodRefused", "denied")
        assert await plugins.live_pods("denied") == []
    await plugins.wait_live_pods(1, "denied")
    await plugins.wait_waiting(None, "denied")


async def test_a_partial_gang_counts_the_most_important_pods_with_their_overhead(plugins):
    name = plugins.namespace
    overhead = {"podFixed": {"cpu": "100m"}}
    for path, fields in {
        "scheduling.k8s.io/v1/priorityclasses": {"value": 10},
        "node.k8s.io/v1/runtimeclasses": {"handler": "sandbox", "overhead": overhead},
    }.items():
        body = {"metadata": {"name": name}, **fields}
        await plugins.client.request("POST", f"/apis/{path}", body=body)
    leader_first, workers_first = (
        gpu_job(job, 3, master=True, schedulingPolicy={"minAvailable": 2})
        for job in ("leader-first", "workers-first")
    )
    workers = workers_first["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]
    workers |= {"priorityClassName": name, "runtimeClassName": name}

    for manifest, cpu, gpus in ((leader_first, "1", "1"), (workers_first, "1200m", "2")):
        job = await plugins.submit(manifest)
        group = await plugins.wait_object(PluginsGroup, job["metadata"]["name"])
        assert group["spec"]["minResources"].items() >= {"cpu": cpu, GPU: gpus}.items()


async def test_without_permission_to_list_classes_a_job_still_gets_its_group(plugins):
    with plugins.proxy.inject(
        Answer(403), lambda r: r.resource == "runtimeclasses", times=None
    ) as rule:
        await plugins.submit(gpu_job("sandboxed", 1, pod={"runtimeClassName": "unknown"}))
        group = await plugins.wait_object(PluginsGroup, "sandboxed")
        await plugins.writes_of_a_reconcile("sandboxed")
    assert (group["spec"]["minResources"]["cpu"], rule.hits) == ("500m", 1)
    await eventually(lambda: "runtimeclasses" in plugins.operator.log)


async def test_a_gang_that_cannot_work_emits_warnings(plugins):
    policy = {"minAvailable": 5, "queue": "q"}
    await plugins.submit(gpu_job("awry", 1, pod={"schedulerName": "own"}, schedulingPolicy=policy))
    for reason, detail in {
        "SetPodTemplateSchedulerName": "scheduler own",
        "MinAvailableTooHigh": "is 5",
        "SchedulingPolicyIgnored": "(queue)",
    }.items():
        (event,) = await plugins.wait_events(reason, "awry")
        assert (event["type"], detail in event["message"]) == ("Warning", True)
    (pod,) = await plugins.wait_live_pods(1, "awry")
    assert pod["spec"]["schedulerName"] == "own"


async def test_the_manager_does_not_start_without_the_schedulers_crd(control_plane):
    async with FaultProxy(control_plane) as proxy, Client.connect(proxy.kubeconfig) as client:
        proxy.inject(Answer(404), lambda r: "volcano" in r.path, times=None)
        manager = Manager(client)
        Scheduling(manager, gang_scheduler_name="volcano")
        with pytest.raises(NotServed, match=r"PodGroup in scheduling\.volcano\.sh"):
            await manager.run()
