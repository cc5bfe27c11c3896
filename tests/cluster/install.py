"""Installs the operator into the cluster that the Makefile names, for the length of a block."""

import contextlib
import json
import os
import tempfile
from pathlib import Path

from kubeloop import Client
from tests.cluster.cluster import HOME, HOSTNAME, Cluster
from tests.support.docs import ROOT


class CannotInstall(Exception):
    """A variable is missing, or the cluster already has an operator."""


def setting(name):
    if not os.environ.get(name):
        raise CannotInstall(f"{name} is not set: use make test-cluster or make bench-recovery")
    return os.environ[name]


@contextlib.asynccontextmanager
async def installed():
    """Yield the cluster. Then uninstall as the docs say: the CRDs and the namespace stay."""
    kubeconfig = setting("TEST_KUBECONFIG")
    async with Client.connect(kubeconfig) as client:
        cluster = Cluster(client, kubeconfig, setting("TRAINING_IMAGE"))
        names = ("deployment", "trainop", "training-operator")
        if found := await cluster.kubectl(
            "get", *names, "-n", HOME, "--ignore-not-found", "-oname"
        ):
            raise CannotInstall(f"this needs a cluster without {found.split()[0]}")

        try:
            await apply(cluster, "default")
            yield cluster
        finally:
            await cluster.kubectl("delete", "-k", ROOT / "config/operator", "--ignore-not-found")


async def apply(cluster, config, *flags):
    """Apply a folder of `config`, with the image under test and more flags, and wait."""
    container = "/spec/template/spec/containers/0"
    patch = [{"op": "replace", "path": f"{container}/image", "value": setting("OPERATOR_IMAGE")}]
    patch += [{"op": "add", "path": f"{container}/args/-", "value": flag} for flag in flags]
    if os.environ.get("NODE_COMMAND"):  # Keep the operator off the node that tests take down.
        selector = {HOSTNAME: (await cluster.nodes())[0].metadata.labels[HOSTNAME]}
        patch += [{"op": "add", "path": "/spec/template/spec/nodeSelector", "value": selector}]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        kustomization = {
            "resources": [os.path.relpath(ROOT / "config" / config, folder)],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
        }
        (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
        await cluster.kubectl("apply", "-k", folder)
    await cluster.operator_is_ready()
