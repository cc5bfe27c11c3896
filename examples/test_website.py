import subprocess
import sys
from pathlib import Path

import pytest
from website import ConfigMap, Deployment, Website, setup

from kubeloop import Forbidden, Invalid, Manager
from kubeloop.envtest import eventually, running_with_webhooks


@pytest.fixture
async def site(control_plane, client, namespace):
    await control_plane.install_crds(Website)
    manager = Manager(client, namespaces=[namespace])
    setup(manager)
    async with running_with_webhooks(manager, control_plane):
        yield await client.create(Website, website("home"), namespace)


def website(name, **spec):
    return {"metadata": {"name": name}, "spec": {"host": "a.example", "html": "Hello", **spec}}


async def test_a_deleted_page_comes_back(site, client, namespace):
    page = await eventually(lambda: client.get(ConfigMap, "home", namespace))
    await client.delete(ConfigMap, "home", namespace)
    again = await eventually(lambda: client.get(ConfigMap, "home", namespace))
    assert again.data == page.data == {"index.html": "Hello"}
    assert again.metadata.controller.uid == site.metadata.uid


async def test_it_is_ready_when_its_deployment_is(site, client, namespace):
    async def ready_is(status):
        conditions = (await client.get(Website, "home", namespace)).status.conditions
        return [condition.status for condition in conditions] == [status]

    await eventually(lambda: ready_is("False"))
    up = {"status": {"replicas": 1, "readyReplicas": 1}}
    await client.patch(Deployment, "home", up, namespace, subresource="status")
    await eventually(lambda: ready_is("True"))


async def test_a_taken_host_and_no_replicas_are_rejected(site, client, namespace):
    await eventually(lambda: client.get(ConfigMap, "home", namespace))
    with pytest.raises(Forbidden, match="is taken"):
        await client.create(Website, website("copy"), namespace)
    with pytest.raises(Invalid, match="at least 1"):
        await client.create(Website, website("none", host="b.example", replicas=0), namespace)


async def test_it_is_archived_before_it_is_deleted(site, control_plane, client, namespace):
    await eventually(lambda: client.get(ConfigMap, "home", namespace))
    await control_plane.kubectl("delete", "website", "home", "-n", namespace, "--timeout=30s")
    archive = await client.get(ConfigMap, f"archive-{site.metadata.uid}", namespace)
    assert (archive.data, archive.metadata.controller) == ({"index.html": "Hello"}, None)


async def test_it_does_not_hold_up_the_deletion_of_its_namespace(site, control_plane, namespace):
    await eventually(lambda: control_plane.client.get(Deployment, "home", namespace))
    await control_plane.kubectl("delete", "namespace", namespace, "--wait=false")
    await control_plane.kubectl("delete", "website", "home", "-n", namespace, "--timeout=30s")
    assert await control_plane.client.list(Website, namespace) == []


async def test_the_manifests_are_accepted(control_plane):
    script = Path(__file__).with_name("manifests.py")
    manifests = subprocess.check_output([sys.executable, script], text=True)
    applied = await control_plane.kubectl(
        "apply", "--server-side", "--dry-run=server", "-f", "-", input=manifests
    )
    assert len(applied.stdout.splitlines()) == 3
