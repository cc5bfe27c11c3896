"""Jobs that were stored under an earlier CRD, once the current one is applied over it."""

import json

import pytest

from kubeloop.envtest import eventually
from tests.support.cluster import Cluster
from tests.support.crds import needs_upstream, nodes, root_schema, training_operators_crd
from tests.support.jobs import pytorch_job, role
from trainop.crds import definition
from trainop_api import PyTorchJob

RELIES_ON_DEFAULTS = {
    "ports": [{"containerPort": 23456}],
    "readinessProbe": {"grpc": {"port": 50051}},
}


def without_template_defaults():
    """Return the CRD as revision 1 had its pod templates."""
    crd = definition(PyTorchJob)
    for path, node in nodes(root_schema(crd)):
        if ".template." in path:
            node.pop("default", None)
    return crd


def in_group(crd, group):
    """Give a CRD a group and names of its own, so that the session's CRD is left alone."""
    spec = crd["spec"] | {"group": group, "names": {"kind": "StoredJob", "plural": "storedjobs"}}
    return crd | {"metadata": {"name": f"storedjobs.{group}"}, "spec": spec}


@pytest.mark.parametrize(
    "earlier",
    [without_template_defaults, pytest.param(training_operators_crd, marks=needs_upstream)],
)
async def test_a_stored_job_gains_the_defaults_stays_writable_and_keeps_its_generation(
    control_plane, client, namespace, earlier
):
    group = f"{earlier.__name__.replace('_', '-')}.example.com"
    cluster = Cluster(client, namespace, "storedjobs", f"{group}/v1")
    manifest = pytorch_job(roles={"Worker": role(container=RELIES_ON_DEFAULTS)})
    # Stored under a CRD that had no such rule, it breaks one of ours.
    manifest["spec"]["runPolicy"]["backoffLimit"] = -1
    manifest |= {"apiVersion": f"{group}/v1", "kind": "StoredJob"}
    before = in_group(earlier(), group)
    for _, node in nodes(root_schema(before)["properties"]["spec"]["properties"]["runPolicy"]):
        node.pop("x-kubernetes-validations", None)

    async def kubectl(*arguments):
        await control_plane.kubectl(*arguments, "-n", namespace, "-f-", input=json.dumps(manifest))

    await control_plane.install_crds(before)
    await kubectl("apply")
    await control_plane.install_crds(in_group(definition(PyTorchJob), group))

    async def is_upgraded():
        spec = (await cluster.job())["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]
        assert spec["containers"][0]["ports"] == [{"containerPort": 23456, "protocol": "TCP"}]
        assert spec["containers"][0]["readinessProbe"] == {"grpc": {"port": 50051, "service": ""}}
        status = {"status": {"restarts": 1}}  # Training Operator's CRD prunes it.
        return (await cluster.call("PATCH", f"{cluster.jobs}/j/status", status)).get("status")

    await eventually(is_upgraded)
    await cluster.call("PATCH", f"{cluster.jobs}/j", {"metadata": {"labels": {"a": "b"}}})
    await kubectl("apply")
    await kubectl("apply", "--server-side", "--force-conflicts")
    await kubectl("replace")
    assert (await cluster.job())["metadata"]["generation"] == 1
    assert (await cluster.edit({"runPolicy": {"suspend": True}}))["metadata"]["generation"] == 2
