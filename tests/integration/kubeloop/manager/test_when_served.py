"""The setups of `when_served` are independent of each other."""

import asyncio

import aiohttp
import pytest

from kubeloop import Client, Denied, Forbidden, Key, LeaderElection, Manager
from kubeloop._util.timers import Timers
from kubeloop.envtest import Answer, Expire, Hang, eventually, running_with_webhooks
from tests.support.widgets import ConfigMap, Widget, named

DISCOVERY = "/apis/test.example.com/v1"


@pytest.fixture
def timers():
    return Timers(discovery_interval=0.1)


@pytest.fixture
async def manager(proxied, client, namespace, timers):
    for model in (Widget, ConfigMap):
        await client.create(model, named("a"), namespace)
    return Manager(proxied, namespaces=[namespace], health_address="127.0.0.1:0", timers=timers)


def reconcile_when_served(manager, *models):
    """Return the set of the models that have been reconciled."""
    seen = set()
    for model in models:
        manager.when_served(
            model,
            lambda model=model: manager.controller(model).reconciler(lambda _: seen.add(model)),
        )
    return seen


def is_discovery(request):
    return request.path == DISCOVERY


def is_widgets(request):
    return request.resource == "widgets"


async def readiness(manager):
    url = f"http://127.0.0.1:{manager.ports['health']}/readyz"
    async with aiohttp.request("GET", url) as reply:
        return await reply.text()


@pytest.mark.parametrize(
    ("fault", "where"),
    [(Answer(503), is_discovery), (Hang(), is_discovery), (Answer(503), is_widgets)],
    ids=["discovery fails", "discovery hangs", "the list fails"],
)
@pytest.mark.parametrize("timers", [Timers(discovery_interval=0.1, discovery_timeout=0.5)])
async def test_an_api_that_is_down_delays_only_its_own_setup(manager, proxy, fault, where):
    async def is_ready():
        return await readiness(manager) == "ok"

    outage = proxy.inject(fault, where, times=None)
    seen = reconcile_when_served(manager, Widget, ConfigMap)
    async with asyncio.timeout(60), manager.running():
        await eventually(lambda: seen == {ConfigMap})
        await eventually(is_ready)
        if not isinstance(fault, Hang):
            outage.cancel()
            await eventually(lambda: seen == {ConfigMap, Widget})


async def test_an_api_that_is_down_does_not_hide_a_crd_that_arrives_later(manager, proxy):
    absent = proxy.inject(Answer(404), lambda r: r.path == "/api/v1", times=None)
    proxy.inject(Answer(503), is_discovery, times=None)
    seen = reconcile_when_served(manager, Widget, ConfigMap)
    async with asyncio.timeout(60), manager.running():
        absent.cancel()
        await eventually(lambda: seen == {ConfigMap})


async def test_an_outage_of_the_whole_server_delays_the_start(manager, proxy):
    outage = proxy.inject(Answer(503), times=None)
    seen = reconcile_when_served(manager, Widget)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(manager.run(stop := asyncio.Event()))
        await eventually(lambda: outage.hits >= 3)
        assert not manager.ready.is_set()
        outage.cancel()
        await eventually(lambda: seen)
        stop.set()


async def test_a_standby_takes_over_while_an_optional_api_is_down(
    manager, client, proxied, proxy, namespace, timers
):
    def candidate(client):
        election = LeaderElection(name="lock", namespace=namespace, retry=0.2)
        return Manager(client, namespaces=[namespace], election=election, timers=timers)

    leader, standby = candidate(client), candidate(proxied)
    seen = reconcile_when_served(standby, Widget, ConfigMap)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(leader.run(stop := asyncio.Event()))
        await eventually(lambda: leader.is_leader)
        async with standby.running():
            outage = proxy.inject(Answer(503), is_widgets, times=None)
            proxy.interrupt_watches(Expire(), is_widgets)
            stop.set()
            await eventually(lambda: seen)
            assert seen == {ConfigMap}  # Its widgets may lack the old leader's last writes.
            outage.cancel()
            await eventually(lambda: Widget in seen)


@pytest.mark.parametrize("late", [False, True], ids=["at the start", "later"])
@pytest.mark.parametrize("mistake", ["raises", "no reconciler"])
async def test_nothing_of_a_failed_setup_runs_and_the_others_do(
    manager, proxy, caplog, late, mistake
):
    absent, ran = proxy.inject(Answer(404), is_discovery, times=None if late else 0), []

    def broken():
        manager.task(lambda: ran.append("task"))
        widgets = manager.controller(Widget, name="half-built")
        if mistake == "raises":
            widgets.reconciler(ran.append)
            raise SystemExit(1)

    manager.when_served(Widget, broken)
    seen = reconcile_when_served(manager, Widget)
    async with manager.running():
        absent.cancel()
        await eventually(lambda: seen)
        assert await readiness(manager) == (
            "ok" if late else "a when_served setup failed: see the log"
        )
    assert (ran, caplog.text.count("A when_served setup failed")) == ([], 1)


def declare_webhook(manager):
    widgets = manager.cache(Widget)

    @manager.webhooks.validate(Widget)
    async def count(_):
        raise Denied(f"{len(widgets.all())} cached")


@pytest.mark.parametrize("late", [False, True], ids=["at the start", "later"])
@pytest.mark.parametrize("first", [False, True], ids=["beside another", "the only one"])
async def test_a_webhook_of_a_setup_is_served_once_its_caches_are_synced(
    manager, control_plane, proxy, late, first
):
    absent = proxy.inject(Answer(404), is_discovery, times=None if late else 0)
    manager.webhooks.address = "127.0.0.1:0"
    manager.webhooks.certificates = control_plane.certificates.certificate.parent
    if not first:
        manager.webhooks.validate(ConfigMap)(lambda _: None)
    manager.when_served(Widget, lambda: declare_webhook(manager))
    review = {"request": {"uid": "u", "operation": "CREATE", "object": named("b", {})}}
    async with manager.running():
        absent.cancel()
        await eventually(
            lambda: "webhooks" in manager.ports and manager.caches_of(Widget.resource_type)
        )
        url = f"https://127.0.0.1:{manager.ports['webhooks']}/count.v1.widgets.test.example.com"
        tls = control_plane.certificates.client_context()
        async with aiohttp.ClientSession() as http, http.post(url, json=review, ssl=tls) as reply:
            assert (await reply.json())["response"]["status"]["message"] == "1 cached"


async def test_the_api_server_calls_a_webhook_that_only_a_setup_declares(
    manager, control_plane, client, namespace
):
    manager.when_served(Widget, lambda: declare_webhook(manager))
    async with running_with_webhooks(manager, control_plane):
        with pytest.raises(Forbidden, match="1 cached"):
            await client.create(Widget, named("b"), namespace)


async def test_offline_configurations_include_the_webhooks_of_setups():
    manager = Manager(Client.offline())
    manager.when_served(Widget, lambda: declare_webhook(manager))
    (configuration,) = manager.webhooks.configurations("hooks", Key("system", "hooks"))
    assert [hook["name"] for hook in configuration["webhooks"]] == [
        "count.v1.widgets.test.example.com"
    ]
