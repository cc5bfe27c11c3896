"""The watch of nodes, on a control plane whose only nodes are this module's."""

import copy

import pytest

from kubeloop.envtest import ControlPlane, eventually
from tests.support.jobs import exited, pytorch_job, states
from tests.support.operator import generated_roles
from trainop.crds import definition
from trainop.jobs.model.objects import Node
from trainop_api import PyTorchJob

NODES = ("a", "b", "c")


@pytest.fixture(scope="module")
async def control_plane():
    async with ControlPlane() as started:
        yield started


@pytest.fixture(scope="module")
async def crds(control_plane):
    await control_plane.install_crds(definition(PyTorchJob))


@pytest.fixture(autouse=True)
async def nodes(cluster):
    for name in NODES:
        await cluster.node(name=name)


def is_open_watch_of_nodes(request):
    return request.path.endswith("/nodes") and "watch" in request.query and request.status == 200


def gang(name="j", after=1):
    policy = {"restartScope": "Gang", "nodeLostAfterSeconds": after}
    return pytorch_job(name, workers=1, backoffLimit=0, failurePolicy=policy)


@pytest.mark.parametrize("fate", ["not ready", "deleted"])
async def test_a_dead_node_restarts_the_job_for_free_with_no_eviction(
    cluster, start_operator, proxy, fate
):
    await start_operator(proxy=proxy)
    job = gang(after=1 if fate == "not ready" else 3600)
    for role in job["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    await cluster.submit(job)
    await cluster.wait_pods(2)
    await cluster.bind("j-master-0", "a")
    await eventually(lambda: any(map(is_open_watch_of_nodes, proxy.requests)), 60)
    pods = await cluster.run_all(2, node="a")

    if fate == "deleted":
        await cluster.client.delete(Node, "a")
    else:
        await cluster.node(ready=False, name="a")

    for pod in pods.values():
        await cluster.wait_replaced(pod)
    status = await cluster.status()
    assert (status["restarts"], status["countedRestarts"]) == (1, 0)
    assert [(each["node"], each["category"]) for each in status["history"]] == [("a", "LostNode")]


async def test_an_outage_of_most_nodes_restarts_only_the_job_whose_node_stays_down(
    cluster, start_operator
):
    operator = await start_operator()
    await cluster.launch(gang("spared"), "a")
    await cluster.launch(gang("lost"), "b")
    await operator.kill()
    for name in NODES:
        await cluster.node(ready=False, name=name)
    await operator.start()
    # This job's timeout shows that the others' has passed too.
    await cluster.submit(pytorch_job("clock", failurePolicy={"startupTimeoutSeconds": 6}))
    await cluster.wait_state("Restarting", "clock")
    assert [(await cluster.status(name))["restarts"] for name in ("spared", "lost")] == [0, 0]

    for name in ("a", "c"):
        await cluster.node(name=name)

    await cluster.wait_state("Restarting", "lost")
    assert states(await cluster.status("spared"))[-1] == "Running"


async def test_with_permission_only_to_get_nodes_it_warns_and_judges_incidents_as_before(
    cluster, start_operator
):
    rights = copy.deepcopy(await generated_roles())
    (rule,) = [rule for rule in rights[0]["rules"] if "nodes" in rule["resources"]]
    rule["resources"].remove("nodes")
    rule["resources"].append("limitranges")
    rights[0]["rules"].append({"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]})
    operator = await start_operator(rights=rights)
    await cluster.launch(gang(), "a")
    assert "list and watch nodes" in (await cluster.wait_event("NodesUnwatched"))["message"]

    await cluster.node(ready=False, name="a")
    await cluster.report("j-worker-0", exited(1))

    assert (await cluster.wait_state("Restarting"))["lastFailure"]["category"] == "LostNode"
    assert (await operator.probe("/readyz"), await operator.probe("/healthz")) == (200, 200)
    assert operator.log.count("no permission to list and watch nodes") == 1


async def test_nodes_are_not_watched_until_a_job_needs_it(cluster, start_operator, proxy):
    await start_operator(proxy=proxy)

    await cluster.launch(pytorch_job(), "a")

    assert not [each for each in proxy.requests if "/nodes" in each.path]
