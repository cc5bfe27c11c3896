"""Each test starts from a cluster with no CRD."""

import asyncio

import pytest

from kubeloop.envtest import eventually
from tests.support.cluster import Cluster
from tests.support.jobs import pytorch_job, role
from tests.support.operator import run_operator
from trainop.cli.register import CustomResourceDefinition
from trainop.crds import REVISION, REVISION_ANNOTATION, definition
from trainop_api import JAXJob, PyTorchJob, TFJob


@pytest.fixture(autouse=True)
async def _no_crds(own_cluster):
    await own_cluster.kubectl("delete", "crds", "--all")


def revised(model, revision):
    crd = definition(model)
    crd["metadata"]["annotations"] = {} if revision is None else {REVISION_ANNOTATION: revision}
    del crd["spec"]["versions"][0]["additionalPrinterColumns"]
    return crd


async def stored(own_cluster):
    found = await own_cluster.client.list(CustomResourceDefinition)
    return {crd["spec"]["names"]["kind"]: crd for crd in found}


async def refusal(own_cluster, *flags):
    async with run_operator(own_cluster, *flags, wait=False) as operator:
        return await operator.sole_error()


async def test_no_crd_gives_one_line_and_so_does_a_missing_one_that_is_named(own_cluster):
    assert "`python -m operator crd | kubectl apply -f -`" in await refusal(own_cluster)

    await own_cluster.install_crds(definition(PyTorchJob))
    named = await refusal(own_cluster, "--enable-scheme=pytorchjob", "--enable-scheme=tfjob")
    assert "has no CRD for TFJob:" in named
    assert "does not serve PodGroup" in await refusal(own_cluster, "--gang-scheduler-name=volcano")


async def test_a_crd_that_is_installed_later_is_picked_up(own_cluster):
    await own_cluster.install_crds(definition(PyTorchJob))
    async with run_operator(own_cluster) as operator:
        await own_cluster.install_crds(definition(JAXJob))
        job = pytorch_job() | {"kind": "JAXJob"}
        job["spec"] = {"jaxReplicaSpecs": {"Worker": role(2, container={"name": "jax"})}}
        cluster = Cluster(own_cluster.client, "default", "jaxjobs")
        await cluster.launch(job)

        async def counted():
            return (await operator.metrics()).value("trainop_jobs", framework="jax")

        assert await eventually(counted) == 1
        assert "Serving JAXJob" in operator.log
        assert "Serving TFJob" not in operator.log


async def test_replicas_register_missing_and_older_crds_but_keep_a_newer_one(own_cluster):
    older = revised(PyTorchJob, None)
    older["metadata"]["labels"] = {"added-by": "somebody"}
    await own_cluster.install_crds(older, revised(TFJob, str(REVISION + 1)))
    newer = (await stored(own_cluster))["TFJob"]
    flags = [
        "--register-crds",
        *(f"--enable-scheme={k}" for k in ("pytorchjob", "tfjob", "jaxjob")),
    ]

    async with (
        run_operator(own_cluster, *flags, wait=False) as one,
        run_operator(own_cluster, *flags, wait=False) as other,
    ):
        await asyncio.gather(one.ready(), other.ready())

    crds = await stored(own_cluster)
    assert crds.pop("TFJob") == newer
    assert crds["PyTorchJob"].metadata.labels == {"added-by": "somebody"}
    assert crds.keys() == {"PyTorchJob", "JAXJob"}
    for crd in crds.values():
        assert crd.metadata.annotations[REVISION_ANNOTATION] == str(REVISION)
        assert crd["spec"]["versions"][0]["additionalPrinterColumns"]
