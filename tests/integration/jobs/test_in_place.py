"""What a job that restarts in place asks of the real API server."""

import contextlib
import json

import pytest

from kubeloop.envtest import Answer, eventually
from tests.support import jobs
from tests.support.in_place_world import IN_PLACE, in_place_job
from tests.support.operator import settle
from tests.support.simulated_supervisor import ListeningSupervisor
from trainop.jobs.model.labels import ORDER
from trainop.jobs.model.objects import Pod


@pytest.fixture
async def operator(start_operator, proxy):
    return await start_operator("--enable-scheme=pytorchjob", proxy=proxy)


@contextlib.asynccontextmanager
async def launched(cluster, **policy):
    """Yield the supervisors of a running job. No order reaches them."""
    await cluster.submit(in_place_job(policy=policy))
    with contextlib.ExitStack() as stack:
        supervisors = []
        for name, pod in (await cluster.wait_pods(3)).items():
            supervisors.append(supervisor := ListeningSupervisor(pod["metadata"]["uid"]))
            await cluster.patch(Pod, name, await supervisor.listen(pod["metadata"]["annotations"]))
            stack.callback(supervisor.close)
            await cluster.report(name, jobs.running() | {"podIP": "127.0.0.1"})
        yield supervisors


async def test_a_stall_is_found_without_reading_a_log(operator, proxy, cluster):
    async with launched(cluster, stallTimeoutSeconds=1) as supervisors:
        supervisors[0].log_progress()
        status = await cluster.until(lambda status: status.get("restarts"))

    assert status["lastFailure"]["reason"] == "Stalled"
    assert [request.path for request in proxy.requests if request.path.endswith("/log")] == []


async def test_a_cluster_that_refuses_orders_gets_one_warning(operator, proxy, cluster):
    def is_order(request):
        return request.method == "PATCH" and ORDER.encode() in request.body

    with proxy.inject(Answer(403), is_order):
        async with launched(cluster):
            status = await cluster.until(lambda status: status.get("inPlaceFallback"))
            [warning] = await eventually(lambda: cluster.events("InPlaceFallback"))
            await cluster.wait_state("Running")
            await settle(operator)

    assert (status["inPlaceFallback"]["reason"], warning["count"]) == ("OrdersRefused", 1)
    assert (await cluster.status())["restarts"] == 0


async def test_it_can_be_the_clusters_default(start_operator, cluster, tmp_path):
    policy = {"failurePolicy": IN_PLACE | {"stopGraceSeconds": 3}}
    (tmp_path / "policy.yaml").write_text(json.dumps(policy))
    await start_operator(f"--default-run-policy={tmp_path}/policy.yaml")
    manifest = in_place_job()
    del manifest["spec"]["runPolicy"]

    await cluster.submit(manifest)

    pods = (await cluster.wait_pods(3)).values()
    orders = [json.loads(pod["metadata"]["annotations"][ORDER]) for pod in pods]
    assert [order["graceSeconds"] for order in orders] == [3] * 3
    assert (await cluster.status())["defaults"] == policy
