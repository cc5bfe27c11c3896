"""What holds when the operator is killed, lacks a right or is given flags."""

import pytest

from kubeloop.envtest import Hang, eventually
from tests.support.jobs import exited, pytorch_job, restarted, role, stuck
from tests.support.operator import generated_roles

GANG = {"restartScope": "Gang"}


async def test_a_settled_job_causes_no_request_even_after_a_restart(cluster, start_operator, proxy):
    operator = await start_operator(proxy=proxy)
    await cluster.launch(pytorch_job("busy"))
    await cluster.launch(pytorch_job("done", restart="Never"), await cluster.node())
    await cluster.report("done-worker-0", exited(1))
    await cluster.submit(pytorch_job("held", suspend=True))
    await cluster.submit(pytorch_job("stuck", workers=0))
    await cluster.wait_pods(1, "stuck")
    await cluster.report("stuck-master-0", stuck("ImagePullBackOff", "no such image"))
    await cluster.wait_event("ImagePullBackOff", "stuck")
    await cluster.wait_event("PyTorchJobSuspended", "held")

    async def stopped():
        return (
            sum("activeDeadlineSeconds" in p["spec"] for p in (await cluster.pods("done")).values())
            == 2
        )

    await eventually(stopped)
    await operator.kill()
    proxy.requests.clear()

    await operator.start()

    async def passes():
        return (await operator.metrics()).value("controller_runtime_reconcile_total")

    async def passed(count):
        return await passes() >= count

    await eventually(lambda: passed(4))
    before = len(proxy.requests)
    await cluster.call(
        "PATCH", f"{cluster.core}/pods/busy-worker-0", {"metadata": {"labels": {"a": "b"}}}
    )
    await eventually(lambda: passed(5))
    assert [r.path for r in proxy.requests if r.is_write] == []
    assert [r.path for r in proxy.requests[before:] if not r.is_watch] == []


@pytest.mark.parametrize("policy", [None, GANG], ids=["pod", "gang"])
async def test_a_failure_is_counted_once_wherever_the_operator_is_killed(
    cluster, start_operator, proxy, policy
):
    """Each life gets one write further than the last, and is killed during the next."""
    operator = await start_operator(proxy=proxy)
    pods = await cluster.launch(pytorch_job(workers=1, failurePolicy=policy))
    await operator.kill()
    await cluster.report("j-worker-0", exited(1))

    async def recovered():
        now = await cluster.uids()
        return len(now) == 2 and now["j-worker-0"] != pods["j-worker-0"]["metadata"]["uid"]

    lives = 0
    while not await recovered():
        writes = []

        def after_the_first(request, writes=writes):
            if request.is_write and request.resource != "events":
                writes.append(request)
                return len(writes) > 1
            return False

        async def cut_off(writes=writes):
            return (len(writes) > 1 and writes[0].status) or await recovered()

        with proxy.inject(Hang(), after_the_first, times=None):
            await operator.start()
            await eventually(cut_off, 60)
            await operator.kill()
        lives += 1
        assert lives < 12

    status = await cluster.status()
    assert lives >= 4
    assert (status["restarts"], status["countedRestarts"]) == (1, 1)


async def test_limits_and_timers_hold_across_a_kill(cluster, start_operator):
    operator = await start_operator()
    await cluster.launch(pytorch_job(backoffLimit=3))
    await cluster.report("j-worker-0", restarted(2))
    await cluster.until(lambda status: status["countedRestarts"] == 2)
    await cluster.submit(pytorch_job("timed", activeDeadlineSeconds=3, ttlSecondsAfterFinished=1))
    await cluster.wait_pods(3, "timed")
    await operator.kill()
    await cluster.delete_pod("j-worker-0")
    await cluster.report("j-worker-1", restarted(1))

    await operator.start()

    assert (await cluster.wait_state("Failed"))["countedRestarts"] == 3
    await cluster.wait_event("SuccessfulDeleteJob", "timed")


async def test_a_suspension_and_resume_that_arrive_together_replace_the_pods(
    cluster, start_operator, proxy
):
    await start_operator(proxy=proxy)
    await cluster.submit(pytorch_job(workers=0))
    pods = await cluster.wait_pods(1)
    await cluster.wait_state("Created")

    with proxy.holding_watches(lambda request: request.resource == "pytorchjobs"):
        await cluster.edit({"runPolicy": {"suspend": True}})
        await cluster.edit({"runPolicy": {"suspend": False}})

    await cluster.wait_replaced(pods["j-master-0"])
    await cluster.wait_state("Suspended=False")


async def test_flags_shape_new_jobs(cluster, start_operator, tmp_path):
    (tmp_path / "init.yaml").write_text(
        "- {name: wait, image: '{{.InitContainerImage}}', args: ['{{.MaxTries}}']}"
    )
    (tmp_path / "policy.yaml").write_text("backoffLimit: 5\nfailurePolicy: {restartScope: Gang}\n")
    await start_operator(
        "--autoclean",
        "--failure-logs=false",
        f"--default-run-policy={tmp_path}/policy.yaml",
        f"--pytorch-init-container-template-file={tmp_path}/init.yaml",
        "--pytorch-init-container-image=mirror/alpine",
        "--pytorch-init-container-max-tries=7",
    )

    spec = (await cluster.launch(pytorch_job()))["j-worker-0"]["spec"]
    await cluster.launch(pytorch_job("kept", cleanPodPolicy="None"))

    assert [(c["image"], c["args"]) for c in spec["initContainers"]] == [("mirror/alpine", ["7"])]
    assert (spec["restartPolicy"], spec["containers"][0]["terminationMessagePolicy"]) == (
        "Never",
        "File",
    )
    defaults = {"backoffLimit": 5, "cleanPodPolicy": "All", "failurePolicy": GANG}
    assert (await cluster.status())["defaults"] == defaults
    for name in ("kept", "j"):
        await cluster.report(f"{name}-master-0", exited(0))
        await cluster.wait_event("PyTorchJobSucceeded", name)
    await cluster.wait_pods(0)
    assert len(await cluster.pods("kept")) == 3


async def test_without_the_right_to_read_nodes_incidents_are_still_judged(cluster, start_operator):
    rights = [
        each | {"rules": [rule for rule in each["rules"] if "nodes" not in rule["resources"]]}
        for each in await generated_roles()
    ]
    await start_operator(rights=rights)
    job = pytorch_job(roles={"Master": role()}, failurePolicy=GANG)
    await cluster.launch(job, await cluster.node(ready=False))

    await cluster.report("j-master-0", exited(1))

    assert (await cluster.wait_state("Restarting"))["countedRestarts"] == 1
    await cluster.wait_event("NodesUnreadable")
