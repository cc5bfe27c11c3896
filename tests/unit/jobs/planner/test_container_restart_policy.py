"""A container's own `restartPolicy` and `restartPolicyRules`."""

import pytest

from tests.support import jobs
from tests.support.jobs import container, pytorch_job, role, running
from tests.support.world import START, World
from trainop.jobs import Settings
from trainop.jobs.planner.container_policy import kubelet_restarts
from trainop_api import RunPolicyDefaults

ON_42 = {
    "restartPolicy": "Never",
    "restartPolicyRules": [{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}],
}
BUT_42 = {
    "restartPolicy": "Never",
    "restartPolicyRules": [
        {"action": "Restart", "exitCodes": {"operator": "NotIn", "values": [0, 42]}}
    ],
}
FAIL_ON_ANY = [{"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}]


def launched(own, restart="Never", settings=None, **policy):
    manifest = pytorch_job(roles={"Master": role(1, restart, container=own)}, **policy)
    return World(manifest, settings).launch()


@pytest.mark.parametrize(
    ("own", "pod_policy", "code", "restarts"),
    [
        ({}, "OnFailure", 1, True),
        ({}, "OnFailure", 0, False),
        ({"restartPolicy": "Never"}, "Always", 1, False),
        ({"restartPolicy": "Always"}, "Never", 0, True),
        (ON_42, "OnFailure", 42, True),
        (ON_42, "OnFailure", 1, False),
        (BUT_42, "Never", 1, True),
        (BUT_42, "Never", 42, False),
    ],
)
def test_rules_go_before_the_containers_policy_and_that_before_the_pods(
    own, pod_policy, code, restarts
):
    assert kubelet_restarts(own, pod_policy, code) is restarts


@pytest.mark.parametrize("restart", ["Never", "ExitCode"])
@pytest.mark.parametrize("own", [{"restartPolicy": "OnFailure"}, ON_42])
def test_its_restarts_spend_the_backoff_limit(own, restart):
    world = launched(own, restart, backoffLimit=2)
    world.report("j-master-0", jobs.restarted(2, 42))

    world.settle()

    assert (world.states[-1], world.counts) == ("Failed", (2, 2))


def test_a_sidecars_restarts_in_a_never_pod_stay_free():
    sidecar = {"name": "proxy", "image": "p", "restartPolicy": "Always"}
    master = role(1, "Never", container=ON_42, initContainers=[sidecar])
    world = World(pytorch_job(roles={"Master": master}, backoffLimit=1)).launch()
    crashed = container("proxy", restarts=5) | {"lastState": container(code=1)["state"]}
    world.report("j-master-0", running() | {"initContainerStatuses": [crashed]})

    world.settle()

    assert (world.states[-1], world.counts) == ("Running", (5, 0))


@pytest.mark.parametrize(("code", "state"), [(42, "Running"), (1, "Failed")])
def test_a_stored_job_with_rules_is_not_judged_on_an_exit_that_the_kubelet_restarts(code, state):
    world = launched(ON_42, failurePolicy={"rules": FAIL_ON_ANY})
    world.report("j-master-0", running(container(code=code, at=START)))
    world.settle()

    world.wait(600)

    assert world.states[-1] == state


def test_a_default_gang_scope_and_rules_skip_such_a_job():
    offered = {"failurePolicy": {"restartScope": "Gang", "rules": FAIL_ON_ANY}, "backoffLimit": 3}

    world = launched(ON_42, settings=Settings(RunPolicyDefaults.model_validate(offered)))

    assert world.status["defaults"] == {"backoffLimit": 3}
