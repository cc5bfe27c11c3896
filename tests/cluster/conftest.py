"""Tests on a cluster with real nodes, which `make test-cluster` names along with two images.

They install the operator, and uninstall it as the docs say: the CRDs and the namespace stay.
"""

import json
import os
import secrets

import pytest

from kubeloop import Client
from tests.cluster.cluster import HOME, HOSTNAME, Cluster
from tests.support.docs import ROOT


def setting(name):
    if not os.environ.get(name):
        pytest.exit(f"{name} is not set: run these tests with make test-cluster", returncode=2)
    return os.environ[name]


@pytest.fixture(scope="session")
async def cluster(tmp_path_factory):
    kubeconfig = setting("TEST_KUBECONFIG")
    async with Client.connect(kubeconfig) as client:
        cluster = Cluster(client, kubeconfig, setting("TRAINING_IMAGE"))
        names = ("deployment", "trainop", "training-operator")
        if found := await cluster.kubectl(
            "get", *names, "-n", HOME, "--ignore-not-found", "-oname"
        ):
            pytest.exit(f"these tests need a cluster without {found.split()[0]}", returncode=2)

        folder = tmp_path_factory.mktemp("install")
        image = "/spec/template/spec/containers/0/image"
        patch = [{"op": "replace", "path": image, "value": setting("OPERATOR_IMAGE")}]
        if os.environ.get("NODE_COMMAND"):  # Keep the operator off the node that tests take down.
            selector = {HOSTNAME: (await cluster.nodes())[0].metadata.labels[HOSTNAME]}
            patch += [{"op": "add", "path": "/spec/template/spec/nodeSelector", "value": selector}]
        kustomization = {
            "resources": [os.path.relpath(ROOT / "config/default", folder)],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
        }
        (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
        try:
            await cluster.kubectl("apply", "-k", folder)
            await cluster.operator_is_ready()
            yield cluster
        finally:
            await cluster.kubectl("delete", "-k", ROOT / "config/operator", "--ignore-not-found")


@pytest.fixture
async def namespace(cluster):
    """A namespace for one test. What it holds is printed at the end, for a test that failed."""
    name = f"trainop-test-{secrets.token_hex(3)}"
    await cluster.kubectl("create", "namespace", name)
    yield name
    print(await cluster.kubectl("get", "pytorchjobs,pods,events", "-n", name))
    print(await cluster.kubectl("logs", *cluster.OPERATOR_PODS, "--tail=30", check=False))
    await cluster.kubectl("delete", "namespace", name, "--wait=false")
