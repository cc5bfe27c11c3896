"""A reconcile writes through a client that is not its manager's."""

import asyncio
import contextlib

import pytest

from kubeloop import Client, NotFound
from kubeloop._util.timers import Timers
from kubeloop.envtest import ControlPlane, eventually
from tests.support.widgets import ConfigMap, Widget, named, names, watching


@pytest.fixture(scope="module")
async def other_cluster():
    async with ControlPlane() as started:
        yield started


@pytest.fixture
def timers():
    """A key that waits for a write that no cache will show is then held for good."""
    return Timers(own_write=3600)


@pytest.mark.parametrize("shared_ca", [False, True])
async def test_a_write_to_another_cluster_does_not_hold_the_key(
    client, manager, proxy, namespace, other_cluster, control_plane, shared_ca
):
    await other_cluster.client.request("POST", "/api/v1/namespaces", body=named(namespace))
    widget = await client.create(Widget, named("a"), namespace)
    for name in ("deleted", "missing"):
        await client.create(ConfigMap, named(name), namespace)
    await other_cluster.client.create(ConfigMap, named("deleted"), namespace)
    if shared_ca:
        with other_cluster.certificates.authority.open("a") as bundle:
            bundle.write(control_plane.certificates.authority.read_text())
    manager.cache(ConfigMap)
    widgets, runs = manager.controller(Widget), []

    @widgets.reconciler
    async def reconcile(_):
        if not runs:
            proxy.requests.clear()
            await remote.create(ConfigMap, named("created"), namespace)
            await remote.delete(ConfigMap, "deleted", namespace)
            with pytest.raises(NotFound):
                await remote.delete(ConfigMap, "missing", namespace)
            widgets.enqueue(widget.key)
        runs.append(True)

    async with Client.connect(other_cluster.kubeconfig) as remote, manager.running():
        await eventually(lambda: len(runs) == 2)
    look_ups = [request for request in proxy.requests if "fieldSelector" in request.query]
    assert len(look_ups) == (3 if shared_ca else 0)


@pytest.mark.parametrize("same_address", [False, True])
async def test_a_write_through_another_client_of_the_same_cluster_still_holds_it(
    client, manager, proxy, namespace, control_plane, same_address
):
    widget = await client.create(Widget, named("a"), namespace)
    parts, widgets, seen = manager.cache(ConfigMap), manager.controller(Widget), []
    written = asyncio.Event()

    @widgets.reconciler
    async def reconcile(reconciled):
        if reconciled.key != widget.key:
            return
        seen.append(names(parts.all()))
        if len(seen) == 1:
            await second.create(ConfigMap, named("part"), namespace)
            widgets.enqueue(widget.key)
            written.set()

    kubeconfig = proxy.kubeconfig if same_address else control_plane.kubeconfig
    async with Client.connect(kubeconfig) as second, contextlib.AsyncExitStack() as stack:
        with proxy.holding_watches(watching("configmaps")):
            await stack.enter_async_context(manager.running())
            await written.wait()
            await client.create(Widget, named("later"), namespace)
            await eventually(lambda: len(widgets.cache.all()) == 2)
        await eventually(lambda: len(seen) == 2)
    assert seen == [[], ["part"]]
