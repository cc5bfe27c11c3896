"""The failure policy, against the incidents that people who run these jobs report."""

import pytest

from tests.support.jobs import exited, pytorch_job, running, states

pytestmark = pytest.mark.usefixtures("operator")

GANG = {"restartScope": "Gang"}
FREE_DISRUPTIONS = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
}


async def all_replaced(cluster, pods):
    new = [await cluster.wait_replaced(pod) for pod in pods.values()]
    assert {pod["metadata"]["labels"]["trainop/attempt"] for pod in new} == {"1"}
    return await cluster.status()


async def test_a_pod_that_stays_pending_restarts_the_job(cluster):
    await cluster.submit(pytorch_job(failurePolicy={}))
    pods = await cluster.wait_pods(3)
    for name in ("j-master-0", "j-worker-0"):
        await cluster.report(name, running())

    await cluster.edit(
        {"runPolicy": {"backoffLimit": 1, "failurePolicy": {"startupTimeoutSeconds": 1}}}
    )

    assert (
        "j-worker-1 did not start" in (await cluster.wait_event("PyTorchJobRestarting"))["message"]
    )
    assert (await all_replaced(cluster, pods))["countedRestarts"] == 1
    assert (await cluster.wait_state("Failed"))["lastFailure"]["reason"] == "StartupTimeout"


async def test_ranks_that_fail_together_restart_together_and_count_once(cluster):
    pods = await cluster.launch(pytorch_job(backoffLimit=3, failurePolicy=GANG))
    services = await cluster.services()
    assert {pod["spec"]["restartPolicy"] for pod in pods.values()} == {"Never"}

    await cluster.report("j-worker-1", exited(137))
    await cluster.report("j-master-0", exited(1))

    status = await all_replaced(cluster, pods)
    assert (status["restarts"], status["countedRestarts"]) == (1, 1)
    assert (status["lastFailure"]["pod"], await cluster.services()) == ("j-worker-1", services)


async def test_a_lost_worker_restarts_a_fixed_job_whole(cluster):
    pods = await cluster.launch(pytorch_job(failurePolicy=GANG))

    await cluster.delete_pod("j-worker-0")

    status = await all_replaced(cluster, pods)
    assert (status["restarts"], status["countedRestarts"]) == (1, 0)


async def test_a_lost_worker_of_an_elastic_job_is_replaced_alone(cluster):
    elastic = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3}}
    pods = await cluster.launch(pytorch_job(master=False, spec=elastic))

    await cluster.delete_pod("j-worker-1")

    await cluster.wait_replaced(pods["j-worker-1"])
    assert (await cluster.uids())["j-worker-0"] == pods["j-worker-0"]["metadata"]["uid"]


async def test_a_rule_gets_a_fresh_pod_for_a_code_that_would_be_permanent(cluster):
    rules = [{"action": "Count", "onExitCodes": {"operator": "In", "values": [1]}}]
    pods = await cluster.launch(pytorch_job(restart="ExitCode", failurePolicy={"rules": rules}))

    await cluster.report("j-worker-0", exited(1))

    await cluster.wait_replaced(pods["j-worker-0"])
    assert (await cluster.wait_state("Restarting"))["countedRestarts"] == 1


async def test_a_pod_stuck_on_a_dead_node_is_forced_out(cluster):
    job = pytorch_job(failurePolicy={"forceDeleteAfterSeconds": 1})
    pods = await cluster.launch(job, await cluster.node(ready=False))

    await cluster.delete_pod("j-worker-0", grace=1)

    await cluster.wait_replaced(pods["j-worker-0"])
    assert (await cluster.wait_event("ForceDeletedPod"))["type"] == "Warning"


async def test_an_eviction_is_free_and_its_reason_outlives_the_pod(cluster):
    job = pytorch_job(restart="Never", backoffLimit=0, failurePolicy=FREE_DISRUPTIONS)
    pods = await cluster.launch(job, await cluster.node())

    await cluster.evict("j-worker-0")
    await cluster.delete_pod("j-worker-0", grace=0)

    await cluster.wait_replaced(pods["j-worker-0"])
    status = await cluster.status()
    assert (states(status)[-1], status["countedRestarts"]) == ("Restarting", 0)
    assert status["lastFailure"]["reason"] == "EvictionByEvictionAPI"


async def test_a_failure_on_a_node_that_is_not_ready_is_a_disruption(cluster):
    await cluster.launch(pytorch_job(backoffLimit=0, failurePolicy=GANG), await cluster.node())
    await cluster.node(ready=False)

    await cluster.report("j-worker-0", exited(1))

    status = await cluster.wait_state("Restarting")
    assert (status["countedRestarts"], status["lastFailure"]["reason"]) == (0, "NodeNotReady")


async def test_new_pods_keep_off_a_node_that_broke_the_job(cluster):
    node = await cluster.node()
    pods = await cluster.launch(pytorch_job(failurePolicy={"avoidNodeAfterFailures": 1}), node)

    await cluster.report("j-worker-0", exited(1))

    affinity = (await cluster.wait_replaced(pods["j-worker-0"]))["spec"]["affinity"]["nodeAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term == {
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [node]}]
    }
