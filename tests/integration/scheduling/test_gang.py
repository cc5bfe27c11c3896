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
from tests.support.sharing import Pod, gpu_job, open_site, uids
from trainop.jobs.model.labels import TEMPLATE_HASH
from trainop.scheduling import Scheduling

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
    async with open_site(control_plane, "--gang-scheduler-name=Volcano") as site:
        yield site


@pytest.fixture(scope="module")
async def plugins(control_plane, pod_group_crds):
    async with open_site(control_plane, "--gang-scheduler-name=coscheduler") as site:
        yield site


async def set_phase(volcano, name, phase):
    await volcano.until(name, model=VolcanoGroup)
    await volcano.patch(name, {"status": {"phase": phase}}, VolcanoGroup)


async def test_a_volcano_job_waits_quietly_until_its_group_is_admitted(volcano):
    policy = {"queue": "research", "priorityClass": "urgent"}
    manifest = gpu_job("queued", 2, master=True, annotations={"a": "b"}, schedulingPolicy=policy)
    job = await volcano.create(manifest)

    group = await volcano.until("queued", model=VolcanoGroup)
    assert group["spec"] == {
        "minMember": 3,
        # The memory is that of the workers' wait for the master.
        "minResources": {"cpu": "1500m", "memory": "20Mi", GPU: "2"},
        "queue": "research",
        "priorityClassName": "urgent",
    }
    assert group.metadata.controller.uid == job.metadata.uid
    assert (group.metadata.annotations, group.metadata.labels) == ({"a": "b"}, {})
    assert "research" in (await volcano.waits_for("queued", "Queued")).message

    waiting = (await volcano.get("queued")).status
    verdict = {"type": "Unschedulable", "status": "True", "message": "queue is full"}
    status = {"phase": "Pending", "conditions": [verdict]}
    await volcano.patch("queued", {"status": status}, VolcanoGroup)
    assert await volcano.writes_of_a_pass("queued") == []
    assert (await volcano.get("queued")).status == waiting
    assert (waiting.state, waiting.start_time) == ("Created", None)
    assert await volcano.pods("queued") == []

    await set_phase(volcano, "queued", "Inqueue")
    for pod in await volcano.pods("queued", 3):
        role = pod.metadata.labels["training.kubeflow.org/replica-type"]
        assert pod["spec"]["schedulerName"] == "volcano"
        assert pod.metadata.annotations == {
            "scheduling.k8s.io/group-name": "queued",
            "volcano.sh/task-spec": role,
            "scheduling.k8s.io/task-spec": role,
            TEMPLATE_HASH: ANY,
        }
    await volcano.waits_for("queued", None)


async def test_results_are_recorded_while_the_group_is_pending_again(volcano):
    """Volcano says Pending of a running pod only until its next round has seen that pod."""
    await volcano.create(gpu_job("relapse", 1, master=True))
    await set_phase(volcano, "relapse", "Inqueue")
    master, worker = await volcano.run("relapse", 2)
    await set_phase(volcano, "relapse", "Pending")
    await volcano.delete(worker.metadata.name, Pod, grace_seconds=0)
    await volcano.waits_for("relapse", "Queued")

    await volcano.report(master, exit_code=0)

    await volcano.until("relapse", lambda job: job.status.state == "Succeeded")
    await volcano.until_gone("relapse", VolcanoGroup)
    (event,) = await volcano.events("relapse", "SuccessfulDeletePodGroup")
    assert (event["message"], event["count"]) == ("Deleted PodGroup: relapse", 1)
    await volcano.events("relapse", "JobTerminated")


async def test_a_running_job_whose_group_is_unknown_gets_its_replacement(volcano):
    await volcano.create(gpu_job("short", 2))
    await set_phase(volcano, "short", "Inqueue")
    kept, lost = await volcano.run("short", 2)

    await set_phase(volcano, "short", "Unknown")
    await volcano.delete(lost.metadata.name, Pod, grace_seconds=0)

    assert uids(await volcano.pods("short", 2))[0] == kept.metadata.uid


async def test_a_group_that_is_pending_while_pods_are_bound_starts_again_at_no_cost(volcano):
    await volcano.create(gpu_job("stuck", 2, master=True, backoffLimit=0))
    await set_phase(volcano, "stuck", "Inqueue")
    master, *_ = old = await volcano.pods("stuck", 3)
    for pod in old:
        await volcano.bind(pod)
    await set_phase(volcano, "stuck", "Running")
    group = await volcano.get("stuck", VolcanoGroup)

    await volcano.delete(master.metadata.name, Pod)
    await set_phase(volcano, "stuck", "Pending")

    await volcano.pods("stuck", 0)
    await volcano.finish_deletions()
    await volcano.until("stuck", lambda new: uids([new]) != uids([group]), VolcanoGroup)
    await set_phase(volcano, "stuck", "Inqueue")
    assert not set(uids(await volcano.run("stuck", 3))) & set(uids(old))
    status = (await volcano.get("stuck")).status
    assert (status.state, status.restarts, status.counted_restarts) == ("Running", 1, 0)


async def test_min_member_leaves_out_a_finished_replica_until_the_gang_restarts(plugins):
    manifest = gpu_job("uneven", 3, failurePolicy={"restartScope": "Gang"})
    await plugins.create(manifest)
    done, crashed, _ = await plugins.run("uneven", 3)

    await plugins.report(done, exit_code=0)

    group = await plugins.until("uneven", lambda g: g["spec"]["minMember"] == 2, PluginsGroup)
    assert group["spec"]["minResources"] == {"cpu": "1", GPU: "2"}
    await plugins.report(crashed, exit_code=1)
    await plugins.pods("uneven", 0)
    await plugins.finish_deletions()
    await plugins.pods("uneven", 3)
    assert (await plugins.get("uneven", PluginsGroup))["spec"]["minMember"] == 3


async def test_min_member_leaves_out_pods_that_started_without_the_gang_scheduler(plugins):
    await plugins.create(gpu_job("earlier", 3, annotations={"trainop/gang-scheduling": "false"}))
    *lost, _ = await plugins.run("earlier", 3)
    await plugins.patch("earlier", {"metadata": {"annotations": None}})
    await plugins.until("earlier", lambda group: group["spec"] == {"minMember": 1}, PluginsGroup)

    for pod in lost:
        await plugins.delete(pod.metadata.name, Pod, grace_seconds=0)

    await plugins.until("earlier", lambda group: group["spec"]["minMember"] == 2, PluginsGroup)


async def test_the_group_of_an_elastic_job_asks_for_the_jobs_minimum(plugins):
    await plugins.create(gpu_job("stretchy", 4, elastic={"minReplicas": 2, "maxReplicas": 4}))
    group = await plugins.until("stretchy", model=PluginsGroup)
    assert group["spec"] == {"minMember": 2, "minResources": {"cpu": "1", GPU: "2"}}


async def test_the_group_follows_the_jobs_size_and_keeps_what_others_set(volcano):
    await volcano.create(gpu_job("resized", 2))
    await volcano.until("resized", model=VolcanoGroup)
    theirs = {"queue": "moved", "minTaskMember": {"worker": 1}}
    respelt = {"minResources": {"cpu": "1000m", GPU: 2}}
    await volcano.patch("resized", {"spec": theirs | respelt}, VolcanoGroup)
    await volcano.until("resized", lambda job: "moved" in str(job.status.waiting))
    assert await volcano.writes_of_a_pass("resized") == []

    await volcano.cluster.scale(4, "resized")

    group = await volcano.until("resized", lambda g: g["spec"]["minMember"] == 4, VolcanoGroup)
    assert group["spec"] == {"minMember": 4, "minResources": {"cpu": "2", GPU: "4"}, **theirs}


async def test_suspending_deletes_the_group_and_resuming_queues_the_job_again(volcano):
    await volcano.create(gpu_job("paused", 1))
    await set_phase(volcano, "paused", "Inqueue")
    await volcano.pods("paused", 1)
    await volcano.suspend("paused")
    await volcano.until_gone("paused", VolcanoGroup)
    await volcano.suspend("paused", False)
    await volcano.waits_for("paused", "Queued")
    await volcano.until("paused", model=VolcanoGroup)
    assert await volcano.pods("paused") == []


async def test_somebody_elses_group_is_never_touched(volcano):
    body = {"metadata": {"name": "taken"}, "spec": {"minMember": 9}, "status": {"phase": "Running"}}
    theirs = await volcano.create(body, VolcanoGroup)
    await volcano.create(gpu_job("taken", 1))
    await volcano.waits_for("taken", "NameTaken")
    await volcano.suspend("taken")
    await volcano.until("taken", lambda job: job.status.state == "Suspended")
    await volcano.suspend("taken", False)
    await volcano.waits_for("taken", "NameTaken")
    assert await volcano.get("taken", VolcanoGroup) == theirs
    assert await volcano.pods("taken") == []

    await volcano.delete("taken", VolcanoGroup)

    await volcano.until("taken", lambda group: group["spec"]["minMember"] == 1, VolcanoGroup)


async def test_a_refused_group_shows_in_the_status(volcano):
    await volcano.create(gpu_job("refused", 1, schedulingPolicy={"queue": "Not A Name"}))
    assert "spec.queue" in (await volcano.waits_for("refused", "PodRefused")).message
    await volcano.events("refused", "FailedCreatePodGroup")
    assert await volcano.writes_of_a_pass("refused") == []


async def test_a_quantity_that_a_scheduler_could_not_read_reaches_no_group(volcano):
    policy = {"minResources": {"cpu": "1e1.5"}}
    await volcano.create(gpu_job("odd", 1, schedulingPolicy=policy))
    assert "1e1.5" in (await volcano.waits_for("odd", "InvalidSpec")).message
    assert await volcano.writes_of_a_pass("odd") == []
    await volcano.until_gone("odd", VolcanoGroup)


async def test_a_job_can_opt_out(volcano):
    annotations = {"trainop/gang-scheduling": "false"}
    policy = {"minAvailable": 1}
    await volcano.create(gpu_job("loner", 1, annotations=annotations, schedulingPolicy=policy))
    (pod,) = await volcano.pods("loner", 1)
    assert pod["spec"]["schedulerName"] == "default-scheduler"
    assert pod.metadata.annotations == {TEMPLATE_HASH: ANY}
    (event,) = await volcano.events("loner", "SchedulingPolicyIgnored")
    assert "trainop/gang-scheduling" in event["message"]
    await volcano.until_gone("loner", VolcanoGroup)


async def test_scheduler_plugins_gets_the_pods_at_once_and_the_job_is_queued_until_bound(plugins):
    policy = {"scheduleTimeoutSeconds": 30, "minResources": {"memory": "1.5Gi"}}
    await plugins.create(gpu_job("cosched", 2, schedulingPolicy=policy))
    pods = await plugins.pods("cosched", 2)
    assert (await plugins.get("cosched", PluginsGroup))["spec"] == {
        "minMember": 2,
        "minResources": {"memory": "1536Mi"},
        "scheduleTimeoutSeconds": 30,
    }

    async def refuse(why):
        for pod in pods:
            await plugins.cluster.report(pod.metadata.name, unschedulable(why))

    for pod in pods:
        assert pod["spec"]["schedulerName"] == "coscheduler"
        assert pod.metadata.labels["scheduling.x-k8s.io/pod-group"] == "cosched"
    await refuse("3 GPUs short")
    waiting = await plugins.waits_for("cosched", "Queued")
    await refuse("2 GPUs short")
    assert await plugins.writes_of_a_pass("cosched") == []
    assert (await plugins.get("cosched")).status.waiting == waiting

    await plugins.run("cosched", 2)
    await plugins.waits_for("cosched", None)


async def test_no_pod_is_created_before_its_group(plugins):
    with plugins.proxy.inject(Answer(403), lambda r: r.resource == "podgroups", times=None):
        await plugins.create(gpu_job("denied", 1))
        await plugins.waits_for("denied", "PodRefused")
        assert await plugins.pods("denied") == []
    await plugins.pods("denied", 1)
    await plugins.waits_for("denied", None)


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
        job = await plugins.create(manifest)
        group = await plugins.until(job.metadata.name, model=PluginsGroup)
        assert group["spec"]["minResources"].items() >= {"cpu": cpu, GPU: gpus}.items()


async def test_without_the_right_to_list_classes_a_job_still_gets_its_group(plugins):
    with plugins.proxy.inject(
        Answer(403), lambda r: r.resource == "runtimeclasses", times=None
    ) as rule:
        await plugins.create(gpu_job("sandboxed", 1, pod={"runtimeClassName": "unknown"}))
        group = await plugins.until("sandboxed", model=PluginsGroup)
        await plugins.writes_of_a_pass("sandboxed")
    assert (group["spec"]["minResources"]["cpu"], rule.hits) == ("500m", 1)
    await eventually(lambda: "runtimeclasses" in plugins.operator.log)


async def test_a_gang_that_cannot_work_draws_warnings(plugins):
    policy = {"minAvailable": 5, "queue": "q"}
    await plugins.create(gpu_job("awry", 1, pod={"schedulerName": "own"}, schedulingPolicy=policy))
    for reason, detail in {
        "SetPodTemplateSchedulerName": "scheduler own",
        "MinAvailableTooHigh": "is 5",
        "SchedulingPolicyIgnored": "(queue)",
    }.items():
        (event,) = await plugins.events("awry", reason)
        assert (event["type"], detail in event["message"]) == ("Warning", True)
    (pod,) = await plugins.pods("awry", 1)
    assert pod["spec"]["schedulerName"] == "own"


async def test_the_manager_does_not_start_without_the_schedulers_crd(control_plane):
    async with FaultProxy(control_plane) as proxy, Client.connect(proxy.kubeconfig) as client:
        proxy.inject(Answer(404), lambda r: "volcano" in r.path, times=None)
        manager = Manager(client)
        Scheduling(manager, gang_scheduler_name="volcano")
        with pytest.raises(NotServed, match=r"PodGroup in scheduling\.volcano\.sh"):
            await manager.run()
