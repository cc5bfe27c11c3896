"""What holds under both Volcano and scheduler-plugins. The tests play only the kubelets."""

import pytest

from kubeloop.envtest import eventually
from tests.peers.gang_schedulers import (
    add_nodes,
    emptied_afterwards,
    has_phase,
    lose,
    scheduled,
    scheduler_plugins_site,
    start,
    volcano_site,
)
from tests.support.sharing import Node, Pod, gpu_job, uids

SITES = {"volcano": volcano_site, "scheduler-plugins": scheduler_plugins_site}


@pytest.fixture(scope="module", params=SITES)
async def shared_site(request):
    async with SITES[request.param]() as opened:
        yield opened


@pytest.fixture
async def site(shared_site):
    async with emptied_afterwards(shared_site):
        yield shared_site


def workers(name, count, **options):
    """Return a job that goes on until every worker has succeeded, and replaces those it loses."""
    job = gpu_job(name, count, **options)
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "OnFailure"
    return job


async def test_a_job_is_queued_with_no_pod_scheduled_until_all_of_them_fit(site):
    await add_nodes(site, a=4)
    await site.create(workers("first", 2))
    first = await start(site, "first", 2)

    await site.create(gpu_job("second", 3, master=True))

    await site.waits_for("second", "Queued")
    assert not any(pod["spec"].get("nodeName") for pod in await site.pods("second"))
    for pod in first:
        await site.report(pod, exit_code=0)
    await site.until("first", lambda job: job.status.state == "Succeeded")
    await start(site, "second", 4)
    await site.waits_for("second", None)


@pytest.mark.parametrize("fate", ["kept", "deleted"])
async def test_a_lost_worker_is_replaced_after_another_has_succeeded(site, fate):
    await add_nodes(site, a=3)
    await site.create(workers(fate, 3))
    done, lost, kept = await start(site, fate, 3)
    await site.report(done, exit_code=0)
    await site.until(fate, lambda job: job.status.replica_statuses["Worker"].succeeded)
    if fate == "deleted":
        await lose(site, done)

    await lose(site, lost)

    replacement, survivor = uids(await scheduled(site, fate, 2))
    assert replacement != lost.metadata.uid
    assert survivor == kept.metadata.uid


async def test_an_elastic_job_that_loses_a_node_takes_the_free_gpu(site):
    await add_nodes(site, a=4, b=4, c=4)
    await site.create(workers("elastic", 12, elastic={"minReplicas": 2, "maxReplicas": 12}))
    pods = await start(site, "elastic", 12)
    await add_nodes(site, spare=1)

    await site.client.delete(Node, "c")
    await lose(site, *(pod for pod in pods if pod["spec"]["nodeName"] == "c"))

    after = await scheduled(site, "elastic", 9)
    new = [pod for pod in after if pod.metadata.uid not in uids(pods)]
    assert [pod["spec"]["nodeName"] for pod in new] == ["spare"]


async def test_an_elastic_job_starts_at_what_fits_above_its_minimum(site):
    await add_nodes(site, a=3)
    await site.create(workers("partial", 6, elastic={"minReplicas": 2, "maxReplicas": 6}))
    pods = await start(site, "partial", 3)
    assert pods[0].metadata.name == "partial-worker-0", "it hosts the rendezvous"
    await site.until("partial", lambda job: job.status.state == "Running")


async def test_a_gang_restart_schedules_every_pod_again(site):
    await add_nodes(site, a=3)
    await site.create(workers("gang", 3, failurePolicy={"restartScope": "Gang"}))
    done, crashed, _ = old = await start(site, "gang", 3)
    await site.report(done, exit_code=0)
    await site.until("gang", lambda job: job.status.replica_statuses["Worker"].succeeded)

    await site.report(crashed, exit_code=1)

    await site.pods("gang", 0)
    assert not set(uids(await start(site, "gang", 3))) & set(uids(old))


async def test_a_job_that_started_without_the_gang_scheduler_gets_a_replacement(site):
    await add_nodes(site, a=3)
    await site.create(workers("earlier", 3, annotations={"trainop/gang-scheduling": "false"}))
    for pod in await site.pods("earlier", 3):
        await site.cluster.bind(pod.metadata.name, "a")
    lost, *kept = await start(site, "earlier", 3)
    await site.patch("earlier", {"metadata": {"annotations": None}})

    await lose(site, lost)

    replacement, *others = await scheduled(site, "earlier", 3)
    assert replacement["spec"]["schedulerName"] != "default-scheduler"
    assert uids(others) == uids(kept)


async def test_a_job_that_loses_its_master_before_any_pod_runs_is_scheduled_again(site):
    await add_nodes(site, a=8)
    manifest = gpu_job("startup", 5, master=True, backoffLimit=0)
    roles = manifest["spec"]["pytorchReplicaSpecs"]
    roles["Master"]["template"] = roles["Worker"]["template"]
    await site.create(manifest)
    master, *_ = await scheduled(site, "startup", 6)

    await site.delete(master.metadata.name, Pod)

    await site.waits_for("startup", "PodTerminating")
    await eventually(lambda: has_phase(site, "startup", "Pending", "Scheduling"), 60)
    await start(site, "startup", 6)
    status = (await site.get("startup")).status
    assert (status.state, status.counted_restarts) == ("Running", 0)
