"""Whatever keeps a job from being reconciled or from ending well shows on the job."""

import time

import pytest

from kubeloop import ApiError, Manager
from kubeloop.envtest import Answer, eventually, running_with_webhooks
from tests.support.jobs import exited, pytorch_job, role, running, states
from trainop.jobs.model.labels import OPERATOR_NAME
from trainop.jobs.model.objects import Pod


@pytest.mark.parametrize("operations", [["CREATE"], ["CREATE", "UPDATE"]])
async def test_a_webhook_that_strips_our_labels_is_named_or_overruled(
    control_plane, client, cluster, start_operator, proxy, operations
):
    manager = Manager(client, namespaces=[cluster.namespace])

    @manager.webhooks.mutate(Pod, operations=operations)
    async def strip(pod, *_):
        return {"metadata": {"labels": {OPERATOR_NAME: None}}}

    def tries():
        return sum((each.method, each.resource) == ("POST", "pods") for each in proxy.requests)

    await start_operator(proxy=proxy)
    async with running_with_webhooks(manager, control_plane):
        submitted = time.monotonic()
        await cluster.submit(pytorch_job(workers=0))

        if "UPDATE" in operations:
            waiting = await cluster.wait_waiting("PodRefused")
            assert f"removes the label {OPERATOR_NAME}" in waiting["message"]
            await eventually(lambda: tries() >= 3)
            assert time.monotonic() - submitted >= 1 + 2  # the back-off, which load only lengthens

    async def is_labelled():
        return OPERATOR_NAME in (await cluster.pods())["j-master-0"]["metadata"]["labels"]

    await cluster.wait_waiting(None)
    await cluster.wait_pods(1)
    await eventually(is_labelled)
    await cluster.run_all(1)


async def test_a_reconcile_that_keeps_failing_shows_on_the_job_until_it_works(
    cluster, start_operator, proxy
):
    await start_operator(proxy=proxy)
    pods = await cluster.launch(pytorch_job(workers=0, restart="ExitCode"))

    with proxy.inject(Answer(403), lambda request: request.method == "DELETE", times=None):
        await cluster.report("j-master-0", exited(137))

        waiting = await cluster.wait_waiting("ReconcileFailing")
        assert waiting["message"] == (await cluster.wait_event("ReconcileFailing"))["message"]

    await cluster.wait_replaced(pods["j-master-0"])
    assert (await cluster.until(lambda status: "waiting" not in status))["restarts"] == 1


async def test_a_job_too_large_for_a_status_gets_a_warning(cluster, start_operator):
    def padded(size):
        return pytorch_job(roles={"Master": role(container={"args": ["x" * size]})})

    # Find the largest job that etcd takes, to within less than any status needs.
    fits, too_large = 1_400_000, 1_600_000
    while too_large - fits > 100:
        middle = (fits + too_large) // 2
        try:
            await cluster.submit(padded(middle))
        except ApiError:
            too_large = middle
        else:
            fits = middle
            await cluster.clear()
    await cluster.submit(padded(fits - 20))

    await start_operator()

    assert "too large for etcd" in (await cluster.wait_event("StatusTooLarge"))["message"]
    assert await cluster.status() == {}


async def test_a_pod_with_the_longest_grace_period_can_be_lost(cluster, start_operator):
    operator = await start_operator()
    master = role(restart="Never", terminationGracePeriodSeconds=99999999999)
    await cluster.launch(pytorch_job(roles={"Master": master}), node=await cluster.node())

    await cluster.delete_pod("j-master-0")

    await cluster.wait_state("Failed")
    assert "Traceback" not in operator.log


async def test_a_worker_that_crash_loops_after_the_success_is_stopped(cluster, start_operator):
    await start_operator()
    await cluster.launch(pytorch_job(workers=1), node=await cluster.node())
    await cluster.report("j-master-0", exited(0))
    await cluster.wait_state("Succeeded")

    crashing = running()
    crashing["containerStatuses"][0]["restartCount"] = 3
    await cluster.report("j-worker-0", crashing)

    assert "crashed 3 times" in (await cluster.wait_event("StoppedLeftoverPods"))["message"]

    async def is_stopped():
        return (await cluster.pods())["j-worker-0"]["spec"].get("activeDeadlineSeconds") == 1

    await eventually(is_stopped)
    assert states(await cluster.status())[-1] == "Succeeded"


async def test_an_annotation_that_is_misspelt_in_an_edit_draws_a_warning(cluster, start_operator):
    await start_operator()
    await cluster.launch(pytorch_job(workers=0))

    edit = {"metadata": {"annotations": {"trainop/auto-scale": "true"}}}
    await cluster.call("PATCH", f"{cluster.jobs}/j", edit)

    warning = await cluster.wait_event("InvalidAnnotation")
    assert "did you mean trainop/autoscale?" in warning["message"]
