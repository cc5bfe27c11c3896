"""What a job costs the API server, counted in requests. Time is left to the benchmark."""

import asyncio
import time

import pytest

from tests.support import jobs
from tests.support.operator import settle
from trainop.jobs.model.labels import OPERATOR_NAME
from trainop.jobs.reconcile.status_writer import BURST

PODS = 60


@pytest.fixture
async def operator(start_operator, proxy):
    started = await start_operator("--enable-scheme=pytorchjob", proxy=proxy)
    proxy.requests.clear()
    return started


def sent(proxy, resource):
    return [request for request in proxy.requests if request.resource == resource]


async def order_of_writes(start_operator, proxy, cluster, count):
    """Have one worker find `count` jobs of one pod, and return their pods and statuses in order."""
    names = [f"j{number}" for number in range(count)]
    for name in names:
        await cluster.submit(jobs.pytorch_job(name, workers=0))
    await start_operator("--enable-scheme=pytorchjob", "--controller-threads=1", proxy=proxy)
    for name in names:
        await cluster.wait_state("Created", name)
    written = (request.resource for request in proxy.requests if request.is_write)
    return [resource for resource in written if resource in ("pods", "pytorchjobs/status")]


async def test_a_few_jobs_at_once_get_their_status_with_their_pods(start_operator, proxy, cluster):
    order = await order_of_writes(start_operator, proxy, cluster, 3)

    assert order == ["pods", "pytorchjobs/status"] * 3


async def test_in_a_burst_pods_go_before_first_statuses(start_operator, proxy, cluster):
    order = await order_of_writes(start_operator, proxy, cluster, BURST + 10)

    assert order[:11] == ["pods"] * 11


async def test_a_job_takes_two_requests_a_pod_and_five_more(operator, proxy, cluster):
    await cluster.submit(jobs.pytorch_job(workers=PODS - 1))
    await cluster.wait_pods(PODS)
    await cluster.wait_event("SuccessfulCreateService")
    await settle(operator)

    made = [request for request in proxy.requests if not request.is_watch]
    assert len(sent(proxy, "pods")) == len(sent(proxy, "services")) == PODS
    assert len(made) <= 2 * PODS + 5
    assert not [request for request in made if (request.status or 0) >= 400]


async def test_pods_that_turn_running_cost_about_a_status_write_a_second(operator, proxy, cluster):
    await cluster.submit(jobs.pytorch_job(workers=PODS - 1))
    await cluster.wait_pods(PODS)
    proxy.requests.clear()
    start = time.monotonic()

    await cluster.run_all(PODS)

    conditions = 2  # The job is Running, and all its pods have come up.
    assert len(sent(proxy, "pytorchjobs/status")) <= time.monotonic() - start + 1 + conditions


async def test_a_restart_writes_nothing(operator, proxy, cluster):
    await cluster.launch(jobs.pytorch_job("runs"))
    await cluster.submit(jobs.pytorch_job("pending"))
    await cluster.submit(jobs.pytorch_job("suspended", suspend=True))
    await cluster.launch(jobs.pytorch_job("done"))
    await cluster.report("done-master-0", jobs.exited(0))
    await cluster.wait_state("Succeeded", "done")
    await cluster.wait_state("Created", "pending")
    await cluster.wait_state("Suspended", "suspended")
    await settle(operator)
    await operator.stop()
    proxy.requests.clear()

    await operator.start()
    await settle(operator)
    assert (await operator.metrics()).value("controller_runtime_reconcile_total") >= 4
    await operator.stop()  # This sends any event that is still queued.

    assert not [request for request in proxy.requests if request.is_write]


async def test_a_job_whose_pods_are_all_refused_costs_a_few_requests(operator, proxy, cluster):
    refused = jobs.role(2000, priorityClassName="no-such-class")
    start = time.monotonic()

    await cluster.submit(jobs.pytorch_job(roles={"Worker": refused}))
    await cluster.wait_waiting("PodRefused")
    await settle(operator)

    tries = 1 + int(time.monotonic() - start + 1).bit_length()  # The delay doubles from 1 s.
    assert 0 < len(sent(proxy, "pods")) <= 8 * tries
    assert len(sent(proxy, "services")) <= 8


async def test_pods_and_services_of_others_are_never_asked_for(start_operator, proxy, cluster):
    others = ({"metadata": {"name": f"other-{n}"}, **jobs.role()["template"]} for n in range(5))
    await asyncio.gather(*(cluster.call("POST", f"{cluster.core}/pods", pod) for pod in others))
    await start_operator(proxy=proxy)

    await cluster.launch(jobs.pytorch_job())

    reads = [r for r in sent(proxy, "pods") + sent(proxy, "services") if not r.is_write]
    assert {request.query.get("labelSelector") for request in reads} == {OPERATOR_NAME}
