"""Two operators on one Lease. Only the first goes through the proxy."""

import json
import signal

import pytest

from kubeloop.envtest import Drop, eventually
from tests.support.jobs import exited, pytorch_job
from tests.support.operator import HOME

FLAGS = ("--leader-elect", "--enable-scheme=pytorchjob")


def writes(proxy):
    return [each for each in proxy.requests if each.is_write and each.resource != "leases"]


@pytest.fixture
async def leader(start_operator, proxy):
    started = await start_operator(*FLAGS, proxy=proxy)
    await eventually(started.is_leader)
    return started


async def test_a_clean_stop_frees_the_lease_and_the_standby_goes_on(
    leader, start_operator, cluster, proxy
):
    standby = await start_operator(*FLAGS)
    await cluster.launch(pytorch_job())
    uids = await cluster.uids()
    idle = await standby.metrics()
    assert not await standby.is_leader()
    assert idle.value("rest_client_requests_total") == idle.value(
        "rest_client_requests_total", method="GET"
    )
    assert idle.value("trainop_jobs") == idle.value("training_operator_jobs_created_total") == 0

    assert await leader.stop() == 0
    last = [request for request in proxy.requests if request.is_write][-1]
    lease = f"1ca428e5.training-operator.kubeflow.org.{cluster.namespace}"
    assert last.path.endswith(f"/namespaces/{HOME}/leases/{lease}")
    assert json.loads(last.body)["spec"]["holderIdentity"] == ""

    await cluster.report("j-master-0", exited(0))
    await cluster.wait_state("Succeeded")
    assert await standby.is_leader()
    assert await cluster.uids() == uids


async def test_a_frozen_leader_is_replaced_and_on_waking_exits_without_a_write(
    leader, start_operator, cluster, proxy
):
    standby = await start_operator(*FLAGS)
    leader.process.send_signal(signal.SIGSTOP)
    await cluster.submit(pytorch_job())
    await cluster.wait_pods(3)
    assert await standby.is_leader()

    leader.process.send_signal(signal.SIGCONT)
    assert await leader.exit_code() == 1
    assert "lost the Lease" in leader.log
    assert writes(proxy) == []


async def test_an_outage_of_the_api_server_fails_no_probe(start_operator, cluster, proxy):
    operator = await start_operator("--enable-scheme=pytorchjob", proxy=proxy)
    with proxy.inject(Drop(), times=None) as outage:
        watches = proxy.interrupt_watches(Drop())
        await eventually(lambda: outage.hits > watches)
        assert (await operator.probe("/healthz"), await operator.probe("/readyz")) == (200, 200)
        await cluster.submit(pytorch_job())
    await cluster.wait_pods(3)


async def test_it_is_alive_but_not_ready_until_its_caches_are_filled(start_operator, proxy):
    def lists_pods(request):
        return request.resource == "pods"

    with proxy.inject(Drop(), lists_pods, times=None) as rule:
        operator = await start_operator("--enable-scheme=pytorchjob", proxy=proxy, wait=False)
        await eventually(lambda: rule.hits, 120)
        assert (await operator.probe("/healthz"), await operator.probe("/readyz")) == (200, 500)
    await operator.ready()
