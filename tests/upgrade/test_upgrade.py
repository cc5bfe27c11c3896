"""Upgrades from the first release, with running jobs, on a real cluster: `make test-upgrade`."""

import asyncio
import json
import os
import subprocess

import pytest

from kubeloop import Client
from kubeloop.envtest import eventually
from tests.cluster.cluster import HOME, PATIENCE, Cluster
from tests.cluster.install import setting
from tests.support.conda import find_helm
from tests.support.docs import ROOT
from tests.support.jobs import pytorch_job

pytestmark = pytest.mark.timeout(4 * PATIENCE)

RELEASE = "4554f7a"
DEVICE = "example.com/accelerator"
UNTIL_TOLD = "import os, time\nwhile not os.path.exists('/tmp/done'): time.sleep(0.2)"


@pytest.fixture
async def cluster():
    """A cluster with no CRD of ours, whose first node has some stand-in accelerators."""
    kubeconfig = setting("TEST_KUBECONFIG")
    async with Client.connect(kubeconfig) as client:
        cluster = Cluster(client, kubeconfig, setting("TRAINING_IMAGE"))
        crds = ("-k", ROOT / "config/crd", "--ignore-not-found")
        if found := await cluster.kubectl("get", *crds, "-oname"):
            pytest.exit(f"this needs a cluster without {found.split()[0]}", returncode=2)
        node = (await cluster.nodes())[0].metadata.name

        async def offer(amount):
            patch = json.dumps({"status": {"capacity": {DEVICE: amount}}})
            await cluster.kubectl("patch", "node", node, "--subresource=status", "-p", patch)

        await offer("16")
        try:
            yield cluster
        finally:
            await offer(None)
            await cluster.kubectl("delete", *crds)


async def run(*words):
    env = os.environ | {"KUBECONFIG": setting("TEST_KUBECONFIG")}
    done = await asyncio.to_thread(subprocess.run, words, env=env, capture_output=True, text=True)
    assert not done.returncode, done.stderr


class Helm:
    def __init__(self, cluster, folder):
        self._is_installed = False

    async def deploy(self, checkout, image):
        """The upgrade reuses the old values, so the chart gets none that it has added since."""
        repository, _, tag = image.rpartition(":")
        how = ("upgrade", "--reuse-values") if self._is_installed else ("install",)
        values = ("--set-string", f"image.repository={repository},image.tag={tag}")
        await self._helm(*how, "trainop", checkout / "config/chart", "--create-namespace", *values)
        self._is_installed = True

    async def remove(self):
        await self._helm("uninstall", "trainop", "--ignore-not-found")

    async def _helm(self, *words):
        await run(await find_helm(), *words, "--namespace", HOME)


class Kustomize:
    def __init__(self, cluster, folder):
        self._cluster, self._folder = cluster, folder

    async def deploy(self, checkout, image):
        repository, _, tag = image.rpartition(":")
        kustomization = {
            "resources": [os.path.relpath(checkout / "config/default", self._folder)],
            "images": [{"name": "trainop", "newName": repository, "newTag": tag}],
        }
        (self._folder / "kustomization.yaml").write_text(json.dumps(kustomization))
        await self._cluster.kubectl("apply", "-k", self._folder)

    async def remove(self):
        await self._cluster.kubectl("delete", "-k", ROOT / "config/operator", "--ignore-not-found")


def jobs_to_carry_over(cluster):
    def role(replicas):
        made = cluster.role(UNTIL_TOLD, replicas, "OnFailure")
        made["template"]["spec"]["containers"][0]["resources"] = {"limits": {DEVICE: 2}}
        return made

    roles = {"Master": role(1), "Worker": role(1)}
    return [
        pytorch_job("plain", roles=roles),
        pytorch_job("gang", roles=roles, failurePolicy={"restartScope": "Gang"}),
    ]


async def running_containers(cluster, namespace):
    return {
        (pod.metadata.uid, each["containerID"], each["restartCount"], *each["state"])
        for pod in (await cluster.pods(namespace)).values()
        for each in pod["status"].get("containerStatuses", ())
    }


@pytest.mark.parametrize("tool", [Helm, Kustomize])
async def test_an_upgrade_restarts_no_pod(cluster, tmp_path, tool):
    old, names = tmp_path / "old", ("plain", "gang")
    old.mkdir()
    await run("git", "-C", ROOT, "archive", f"--output={old}.tar", RELEASE, "config")
    await run("tar", "-xf", f"{old}.tar", "-C", old)
    (tmp_path / "overlay").mkdir()
    installer = tool(cluster, tmp_path / "overlay")
    try:
        await installer.deploy(old, setting("RELEASED_IMAGE"))
        await cluster.operator_is_ready()
        async with cluster.namespace() as namespace:

            async def statuses():
                return [await cluster.status(namespace, name) for name in names]

            async def all_run():
                return all(status.ready_replicas == 2 for status in await statuses())

            async def all_are_accounted_for():
                records = [status.accelerators for status in await statuses()]
                return all(each and each.held == {DEVICE: 4} for each in records)

            await cluster.submit(namespace, *jobs_to_carry_over(cluster))
            await eventually(all_run, PATIENCE)
            before = await running_containers(cluster, namespace)
            assert [each[2:] for each in before] == [(0, "running")] * 4
            assert not any(status.goodput for status in await statuses()), "the old one runs them"

            await installer.deploy(ROOT, setting("OPERATOR_IMAGE"))
            await cluster.operator_is_ready()
            await eventually(all_are_accounted_for, PATIENCE)
            assert await running_containers(cluster, namespace) == before
            assert f"4 {DEVICE}" in await cluster.kubectl("get", "pytorchjobs", "-n", namespace)

            for pod in await cluster.pods(namespace):
                touch = ("python", "-c", "open('/tmp/done', 'w')")
                await cluster.kubectl("exec", "-n", namespace, pod, "--", *touch, check=False)
            for name in names:
                status = await cluster.reaches(namespace, name, "Succeeded")
                assert not status.restarts
                assert status.accelerators.resources[DEVICE].training_seconds > 0
            after = await running_containers(cluster, namespace)
            assert {each[:3] for each in after} == {each[:3] for each in before}
    finally:
        await installer.remove()
        await cluster.kubectl("wait", "pod", *cluster.OPERATOR_PODS, "--for=delete", "--timeout=2m")
