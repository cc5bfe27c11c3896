"""The operator tells each early worker, with one write, that its master has an address."""

import pytest

from kubeloop.envtest import Answer, eventually
from tests.support import jobs
from tests.support.operator import settle
from trainop.jobs.model.labels import MASTER_ADDRESS, MASTER_HOST

WORKERS = ("j-worker-0", "j-worker-1")


@pytest.fixture
async def operator(start_operator, proxy):
    return await start_operator("--enable-scheme=pytorchjob", proxy=proxy)


def is_patch(request):
    return (request.method, request.resource) == ("PATCH", "pods")


def patches(proxy):
    return list(filter(is_patch, proxy.requests))


async def told(cluster):
    """Return what each worker has been told: nothing yet is "", and one that is not held None."""
    pods = await cluster.pods()
    return [pods[name]["metadata"]["annotations"].get(MASTER_ADDRESS) for name in WORKERS]


async def wait_told(cluster, address):
    async def all_are():
        assert await told(cluster) == [address] * len(WORKERS)
        return True

    await eventually(all_are)


async def submit(cluster, **options):
    await cluster.submit(jobs.pytorch_job(**options))
    pods = await cluster.wait_pods(3)
    await cluster.wait_state("Created")
    return pods


async def run_master(cluster, address):
    await cluster.report("j-master-0", jobs.running() | {"podIP": address})
    await cluster.until(lambda status: status.get("readyReplicas") == 1)


@pytest.mark.parametrize("annotations", [{}, {"trainop/shared-service": "true"}])
async def test_each_early_worker_costs_one_write(operator, proxy, cluster, annotations):
    pods = await submit(cluster, annotations=annotations)
    await settle(operator)
    assert (await told(cluster), patches(proxy)) == (["", ""], [])
    [volume] = (each for each in pods["j-worker-0"]["spec"]["volumes"] if "downwardAPI" in each)
    assert MASTER_ADDRESS in volume["downwardAPI"]["items"][0]["fieldRef"]["fieldPath"]

    await cluster.report("j-master-0", {"podIP": "10.0.0.7"})

    await wait_told(cluster, "10.0.0.7")
    await cluster.run_all(3)
    await settle(operator)
    assert len(patches(proxy)) == len(WORKERS)
    assert len(proxy.watches(lambda request: request.resource == "pods")) == 1


async def test_a_late_worker_costs_none(operator, proxy, cluster):
    pods = await submit(cluster)
    await run_master(cluster, "10.0.0.7")
    await wait_told(cluster, "10.0.0.7")

    await cluster.delete_pod("j-worker-0")

    await cluster.wait_replaced(pods["j-worker-0"])
    await settle(operator)
    assert await told(cluster) == [None, "10.0.0.7"]
    assert len(patches(proxy)) == len(WORKERS)


async def test_after_a_gang_restart_workers_wait_for_the_new_master(operator, cluster):
    pods = await submit(cluster, failurePolicy={"restartScope": "Gang"})
    await run_master(cluster, "10.0.0.7")
    await cluster.run_all(3)

    await cluster.report("j-worker-0", jobs.exited(137))

    for pod in pods.values():
        await cluster.wait_replaced(pod)
    await settle(operator)
    assert await told(cluster) == ["", ""]
    await cluster.report("j-master-0", jobs.running() | {"podIP": "10.0.0.8"})
    await wait_told(cluster, "10.0.0.8")
    worker = (await cluster.pods())["j-worker-0"]
    assert worker["metadata"]["annotations"][MASTER_HOST] == "10.0.0.8"


async def test_an_address_that_came_while_the_operator_was_down_is_passed_on(operator, cluster):
    await submit(cluster)
    await operator.stop()
    await cluster.report("j-master-0", {"podIP": "10.0.0.7"})

    await operator.start()

    await wait_told(cluster, "10.0.0.7")


async def test_a_patch_that_fails_is_sent_again(operator, proxy, cluster):
    await submit(cluster)
    proxy.inject(Answer(500), is_patch, times=3)

    await cluster.report("j-master-0", {"podIP": "10.0.0.7"})

    await wait_told(cluster, "10.0.0.7")
    assert not await cluster.events("FailedAnnotatePod")


async def test_a_worker_that_took_the_name_of_another_is_no_refusal(operator, proxy, cluster):
    await cluster.submit(jobs.pytorch_job(workers=1))
    old = (await cluster.wait_pods(2))["j-worker-0"]
    await cluster.wait_state("Created")
    kept = ("name", "labels", "annotations", "ownerReferences")
    new = {"metadata": {key: old["metadata"][key] for key in kept}, "spec": old["spec"]}
    failing = proxy.inject(Answer(429), is_patch, times=None)
    await cluster.report("j-master-0", {"podIP": "10.0.0.7"})
    await eventually(lambda: failing.hits)

    with proxy.holding_watches(lambda request: request.resource == "pods"):
        await cluster.delete_pod("j-worker-0")
        await cluster.call("POST", f"{cluster.core}/pods", new)
        failing.cancel()
        await eventually(lambda: any(each.status == 422 for each in patches(proxy)))

    await eventually(lambda: patches(proxy)[-1].status == 200)
    assert not await cluster.events("FailedAnnotatePod")


async def test_a_refusal_is_reported_once_and_later_workers_are_not_held(operator, proxy, cluster):
    pods = await submit(cluster, failurePolicy={"restartScope": "Gang"})
    proxy.inject(Answer(403), is_patch, times=None)

    await run_master(cluster, "10.0.0.7")

    await cluster.wait_event("FailedAnnotatePod")
    await cluster.run_all(3)
    await cluster.report("j-worker-0", jobs.exited(137))
    for pod in pods.values():
        await cluster.wait_replaced(pod)
    assert await told(cluster) == [None, None]
    assert len(patches(proxy)) <= len(WORKERS)
    assert [each.get("count", 1) for each in await cluster.events("FailedAnnotatePod")] == [1]
