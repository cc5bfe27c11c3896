"""The operator on a cluster that has another CRD than ours, or that is OpenShift."""

import hashlib
from types import SimpleNamespace

import pytest

from kubeloop.envtest import ControlPlane, eventually
from tests.support.cluster import Cluster
from tests.support.crds import needs_upstream, root_schema, training_operators_crd
from tests.support.jobs import exited, pytorch_job, role, states
from tests.support.operator import run_operator
from trainop.crds import definition
from trainop.jobs.reconcile.status_schemas import StatusSchemas
from trainop_api import PyTorchJob

OURS = definition(PyTorchJob)
NAME = OURS["metadata"]["name"]


def without_the_restart_count():
    crd = definition(PyTorchJob)
    del root_schema(crd)["properties"]["status"]["properties"]["countedRestarts"]
    return crd


@pytest.fixture(scope="module")
async def own_cluster():
    async with ControlPlane() as started:
        yield started


@pytest.fixture
async def cluster(own_cluster, namespace):
    body = {"metadata": {"name": namespace}}
    await own_cluster.client.request("POST", "/api/v1/namespaces", body=body)
    played = Cluster(own_cluster.client, namespace)
    yield played
    await played.clear()


async def is_outdated(operator):
    return (await operator.metrics()).value("trainop_crd_outdated", crd=NAME) == 1


async def publish(own_cluster, crd):
    """Install a CRD, and wait until the OpenAPI schema has its status."""
    await own_cluster.install_crds(crd)
    counts = "countedRestarts" in root_schema(crd)["properties"]["status"]["properties"]

    async def is_published():
        schema = await own_cluster.client.request("GET", "/openapi/v3/apis/kubeflow.org/v1")
        return (b'"countedRestarts":' in schema) == counts

    await eventually(is_published)


@pytest.mark.parametrize(
    "other", [without_the_restart_count, pytest.param(training_operators_crd, marks=needs_upstream)]
)
async def test_no_job_starts_on_a_crd_that_drops_status_fields(own_cluster, cluster, other):
    await publish(own_cluster, other())
    await cluster.submit(pytorch_job())

    async with run_operator(own_cluster) as operator:
        event = await cluster.wait_event("CrdOutdated")

        assert (event["type"], "kubectl apply" in event["message"]) == ("Warning", True)
        assert event["message"] in [each["msg"] for each in operator.records]
        assert await is_outdated(operator)
        assert (await cluster.pods(), await cluster.status()) == ({}, {})

        await own_cluster.install_crds(OURS)

        await cluster.wait_pods(3)
        assert not await is_outdated(operator)


async def test_a_schema_that_is_newer_than_the_openapi_index_is_not_kept_for_ever(own_cluster):
    """The index lags by up to a second, so it never shows a CRD that is put back within one."""
    request = own_cluster.client.request
    await publish(own_cluster, OURS)
    ours = await request("GET", "/openapi/v3/apis/kubeflow.org/v1")

    async def index_with_ours():
        index = await request("GET", "/openapi/v3")
        return hashlib.sha512(ours).hexdigest().upper().encode() in index and index

    index, downloads = await eventually(index_with_ours), []

    async def request_with_a_lagging_index(method, path):
        if path == "/openapi/v3":
            return index
        downloads.append(path)
        return await request(method, path)

    schemas = StatusSchemas(SimpleNamespace(request=request_with_a_lagging_index))
    seen = []
    for crd in (without_the_restart_count(), OURS, OURS):
        await publish(own_cluster, crd)
        await schemas.read(PyTorchJob)
        seen.append((schemas.prunes_status(PyTorchJob), len(downloads)))

    assert seen == [(True, 1), (False, 2), (False, 2)]


@needs_upstream
async def test_a_job_keeps_its_pods_and_its_count_through_a_revert_of_the_crd(own_cluster, cluster):
    await publish(own_cluster, OURS)
    async with run_operator(own_cluster) as operator:
        first = await cluster.launch(pytorch_job(workers=0, restart="ExitCode", backoffLimit=1))
        await cluster.report("j-master-0", exited(137))
        await cluster.wait_replaced(first["j-master-0"])
        await cluster.run_all(1)
        await cluster.wait_state("Running")
        before = await cluster.uids()

        await own_cluster.install_crds(training_operators_crd())
        await eventually(lambda: is_outdated(operator))
        await cluster.report("j-master-0", exited(137))
        await cluster.wait_event("CrdOutdated")
        await own_cluster.install_crds(OURS)

        status = await cluster.wait_state("Failed")
        assert (status["countedRestarts"], await cluster.uids()) == (1, before)
        assert states(status)[0] == "Created"


async def test_on_openshift_the_wait_for_the_master_names_no_uid(own_cluster, cluster):
    names = {"kind": "SecurityContextConstraints", "plural": "securitycontextconstraints"}
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    constraints = {
        "apiVersion": OURS["apiVersion"],
        "kind": OURS["kind"],
        "metadata": {"name": f"{names['plural']}.security.openshift.io"},
        "spec": {
            "group": "security.openshift.io",
            "scope": "Cluster",
            "names": names,
            "versions": [version],
        },
    }
    await own_cluster.install_crds(constraints)
    await publish(own_cluster, OURS)
    non_root = role(container={"securityContext": {"runAsNonRoot": True}})

    async with run_operator(own_cluster):
        await cluster.submit(pytorch_job(roles={"Master": non_root, "Worker": non_root}))

        [wait] = (await cluster.wait_pods(2))["j-worker-0"]["spec"]["initContainers"]
        assert wait["securityContext"] == {"runAsNonRoot": True}
