import asyncio
import contextlib
import http.client
import signal
import sys
import weakref

import aiohttp
import pytest

from kubeloop import (
    Client,
    ConfigError,
    Event,
    Expired,
    Forbidden,
    LeaderElection,
    Manager,
    NotServed,
    Resource,
    Unauthorized,
    Unreachable,
)
from kubeloop._util.timers import Timers
from kubeloop.envtest import Answer, Drop, Expire, Process, eventually, reserved_port
from tests.support.operator import wait_allowed
from tests.support.widgets import ConfigMap, Gadget, StoredEvent, Widget, WidgetStatus, lists, named


async def fetch(port, path):
    async with aiohttp.ClientSession() as http, http.get(f"http://127.0.0.1:{port}{path}") as reply:
        return reply.status, await reply.text()


async def grant(client, namespace, rules):
    """Give the service account `app` these rules."""
    group = "rbac.authorization.k8s.io"
    role, binding = [await client.discover(f"{group}/v1", kind) for kind in ("Role", "RoleBinding")]
    await client.create(role, named("app", rules=rules), namespace)
    subject = {"kind": "ServiceAccount", "name": "app", "namespace": namespace}
    reference = {"apiGroup": group, "kind": "Role", "name": "app"}
    await client.create(binding, named("app", subjects=[subject], roleRef=reference), namespace)
    await wait_allowed(client, f"{namespace}:app", rules[0], namespace)


async def start_up_error(kubeconfig, model, expected, **options):
    async with Client.connect(kubeconfig) as client:
        manager = Manager(client, namespaces=[client.namespace], **options)
        manager.cache(model)
        with pytest.raises(expected) as raised:
            await asyncio.wait_for(manager.run(), 30)
    assert "\n" not in str(raised.value)
    return str(raised.value)


class TestStartUp:
    async def test_no_cluster(self, control_plane):
        with reserved_port() as port:
            kubeconfig = control_plane.write_kubeconfig(server=f"https://127.0.0.1:{port}")
            line = await start_up_error(kubeconfig, Widget, Unreachable)
        assert f"127.0.0.1:{port}" in line
        assert "check that the cluster is up" in line

    async def test_no_crd(self, control_plane):
        class Absent(Resource, group="absent.example.com", plural="absents"):
            pass

        line = await start_up_error(control_plane.kubeconfig, Absent, NotServed)
        assert line.endswith("Absent in absent.example.com/v1: install its CRD")

    async def test_bad_credentials(self, control_plane):
        kubeconfig = control_plane.write_kubeconfig(user={"token": "expired"})
        assert "log in again" in await start_up_error(kubeconfig, Widget, Unauthorized)

    @pytest.mark.parametrize("verbs", [["get"], ["list"]])
    async def test_no_permission(self, control_plane, client, namespace, verbs):
        kubeconfig = await control_plane.service_account_kubeconfig("app", namespace)
        await grant(client, namespace, [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}])
        line = await start_up_error(kubeconfig, Widget, Forbidden)
        assert line.endswith(f"may list and watch widgets.test.example.com in {namespace}")

    async def test_a_port_in_use(self, control_plane):
        taken = control_plane.url.removeprefix("https://")
        line = await start_up_error(
            control_plane.kubeconfig, Widget, ConfigError, health_address=taken
        )
        assert f"cannot listen on {taken}" in line


async def test_a_private_cache_needs_no_permission_until_it_is_opened(
    control_plane, client, namespace
):
    kubeconfig = await control_plane.service_account_kubeconfig("app", namespace)
    await client.create(ConfigMap, named("first"), namespace)
    async with (
        Client.connect(kubeconfig) as limited,
        Manager(limited, namespaces=[namespace]).running() as manager,
    ):

        async def open_and_follow():
            async with manager.private_cache(ConfigMap) as cache:
                listed = [each.metadata.name for each in cache.all()]
                await client.create(ConfigMap, named("second"), namespace)
                await eventually(lambda: len(cache.all()) == 2)
            return listed

        with pytest.raises(Forbidden):
            await open_and_follow()

        rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}
        await grant(client, namespace, [rule])
        assert await open_and_follow() == ["first"]
        assert manager.rules() == []


async def test_the_generated_rules_are_enough_and_no_more(control_plane, client, namespace):
    election, cleaned = LeaderElection(name="lock"), asyncio.Event()

    def build(client):
        manager = Manager(client, namespaces=[namespace], election=election)
        widgets = manager.controller(Widget)
        parts = widgets.owns(ConfigMap, verbs=["create", "patch"])

        @widgets.reconciler
        async def reconcile(widget):
            await parts.apply(named("part"), owner=widget)
            await widgets.set_status(widget, WidgetStatus(parts=1), [Event("Made", "a part")])

        @widgets.finalizer("example.com/clean-up")
        async def clean_up(_):
            cleaned.set()

        return manager

    offline = build(Client.offline())
    offline.when_served(Gadget, lambda: offline.cache(Gadget))
    assert [rule["resources"] for rule in offline.rules(cluster_wide=True)] == [["gadgets"]]
    rules = offline.rules(cluster_wide=False)
    assert {name: rule["verbs"] for rule in rules for name in rule["resources"]} == {
        "configmaps": ["create", "get", "list", "patch", "watch"],
        "events": ["create", "patch"],
        "widgets": ["get", "list", "patch", "watch"],
        "widgets/finalizers": ["update"],
        "widgets/status": ["patch"],
    }
    await grant(client, namespace, rules + election.rules())
    kubeconfig = await control_plane.service_account_kubeconfig("app", namespace)
    async with Client.connect(kubeconfig) as confined, build(confined).running():
        await client.create(Widget, named("a"), namespace)
        await eventually(lambda: client.list(StoredEvent, namespace))
        await client.delete(Widget, "a", namespace)
        await eventually(cleaned.is_set)
    assert await client.list(Widget, namespace) == []


async def test_a_stop_lets_the_running_reconcile_end_and_starts_no_other(
    manager, client, namespace
):
    for name in "ab":
        await client.create(Widget, named(name), namespace)
    stop, widgets = asyncio.Event(), manager.controller(Widget, workers=1)

    @widgets.reconciler
    async def reconcile(widget):
        stop.set()
        await widgets.set_status(widget, WidgetStatus(parts=1), [Event("Last", "words")])

    before = asyncio.all_tasks()
    await manager.run(stop)
    assert [widget.status.parts for widget in await client.list(Widget, namespace)] == [1, None]
    left = {task.get_coro().cr_code.co_filename for task in asyncio.all_tasks() - before}
    assert not [name for name in left if "kubeloop" in name and "envtest" not in name]


async def test_a_reconcile_that_outlasts_the_drain_is_cancelled(client, namespace):
    await client.create(Widget, named("a"), namespace)
    manager, stop = Manager(client, namespaces=[namespace], drain_seconds=0.1), asyncio.Event()
    never = asyncio.Future()

    @manager.controller(Widget).reconciler
    async def reconcile(_):
        stop.set()
        await never

    await manager.run(stop)
    assert never.cancelled()


async def test_a_task_that_dies_stops_the_manager_but_a_periodic_one_runs_again(manager):
    runs = []

    async def periodic():
        runs.append(manager.is_leader)
        raise OSError("logged")

    async def once():
        await eventually(lambda: len(runs) > 1)
        raise LookupError("fatal")

    manager.task(periodic, every=0.01)
    manager.task(once)
    with pytest.raises(LookupError, match="fatal"):
        await manager.run()
    assert (set(runs), manager.is_leader) == ({True}, False)


@pytest.mark.parametrize("timers", [Timers(discovery_interval=0.1)])
async def test_a_kind_is_picked_up_when_its_crd_arrives(manager, control_plane, client, namespace):
    class Latecomer(Resource, group=f"{namespace}.example.com", plural="latecomers"):
        pass

    seen = []

    def setup():
        @manager.controller(Latecomer).reconciler
        async def reconcile(obj):
            seen.append(obj.key.name)

    manager.when_served(Latecomer, setup)
    async with manager.running():
        assert not manager.caches_of(Latecomer.resource_type)
        await control_plane.install_crds(Latecomer)
        await client.create(Latecomer, named("a"), namespace)
        await eventually(lambda: seen == ["a"])


async def test_an_exception_group_from_the_block_is_raised_whole(manager):
    group = ExceptionGroup("from the block", [OSError("a"), OSError("b")])
    with pytest.raises(ExceptionGroup) as raised:
        async with manager.running():
            raise group
    assert raised.value is group


async def test_a_standby_keeps_nothing_of_deleted_objects(client, namespace):
    def candidate():
        election = LeaderElection(name="lock", namespace=namespace)
        return Manager(client, namespaces=[namespace], election=election)

    standby, decoded = candidate(), []
    widgets = standby.controller(Widget)
    parts = widgets.owns(ConfigMap)
    widgets.reconciler(lambda _: asyncio.sleep(0))
    for cache in (widgets.cache, parts.cache):
        cache.on_change(lambda *states: decoded.extend(map(weakref.ref, filter(None, states))))
    async with candidate().running() as leader:
        await eventually(lambda: leader.is_leader)
        async with standby.running():
            await parts.apply(named("a"), owner=await client.create(Widget, named("a"), namespace))
            for model in (ConfigMap, Widget):
                await client.delete(model, "a", namespace)
            await eventually(lambda: len(decoded) == 4 and not any(each() for each in decoded))
            assert not (widgets.queue.remembered() or widgets._deleted or parts._applied)


async def test_readiness_follows_the_caches(proxied, proxy, namespace):
    manager = Manager(proxied, namespaces=[namespace], health_address="127.0.0.1:0")
    manager.cache(Widget)
    manager.cache(ConfigMap)
    await proxied.list(Widget, namespace)
    slow = proxy.inject(Answer(503), lambda r: r.resource == "widgets" and lists(r), times=None)
    stop = asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(manager.run(stop))
        await eventually(lambda: slow.hits)
        status, text = await fetch(manager.ports["health"], "/readyz")
        assert (status, "widgets" in text) == (500, True)
        assert await fetch(manager.ports["health"], "/healthz") == (200, "ok")
        slow.cancel()
        await manager.ready.wait()
        assert await fetch(manager.ports["health"], "/readyz") == (200, "ok")
        stop.set()


@pytest.mark.parametrize(("fault", "expected"), [(Drop(), 200), (Answer(403), 500)])
async def test_liveness_fails_for_a_stuck_watch_but_not_for_an_outage(
    proxied, proxy, namespace, fault, expected
):
    manager = Manager(proxied, namespaces=[namespace], health_address="127.0.0.1:0")
    stream = manager.cache(Widget).watches[namespace]
    async with manager.running():
        stream._last_healthy_at -= 2 * Timers().watch_stuck  # As if it had made no progress since.
        rule = proxy.inject(fault, times=None)
        proxy.interrupt_watches(Expire())
        await eventually(lambda: rule.hits and not isinstance(stream.error, Expired))
        assert (await fetch(manager.ports["health"], "/healthz"))[0] == expected


async def test_liveness_gets_no_answer_while_the_loop_is_stuck(client):
    async with Manager(client, health_address="127.0.0.1:0").running() as manager:
        port = manager.ports["health"]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=1)) as probe:
            probe.request("GET", "/healthz")
            with pytest.raises(TimeoutError):
                probe.getresponse()  # This call is itself what blocks the loop.
        assert await fetch(port, "/healthz") == (200, "ok")


async def test_metrics_have_the_names_of_controller_runtime(client, namespace):
    await client.create(Widget, named("a"), namespace)
    election = LeaderElection(name="lock", namespace=namespace)
    manager = Manager(
        client, namespaces=[namespace], election=election, metrics_address="127.0.0.1:0"
    )
    manager.controller(Widget, name="w", workers=3).reconciler(lambda _: asyncio.sleep(0))

    async def scrape():
        _, text = await fetch(manager.ports["metrics"], "/metrics")
        assert 'controller_runtime_reconcile_total{controller="w",result="success"} 1.0' in text
        return text

    async with manager.running():
        text = await eventually(scrape)
    for series in (
        'controller_runtime_max_concurrent_reconciles{controller="w"} 3.0',
        'controller_runtime_active_workers{controller="w"} 0.0',
        'controller_runtime_reconcile_time_seconds_count{controller="w"} 1.0',
        'workqueue_depth{controller="w",name="w",priority="0"} 0.0',
        'workqueue_adds_total{controller="w",name="w"} 1.0',
        'workqueue_queue_duration_seconds_count{controller="w",name="w"} 1.0',
        'workqueue_unfinished_work_seconds{controller="w",name="w"} 0.0',
        'leader_election_master_status{name="lock"} 1.0',
        'rest_client_requests_total{code="200",host="127.0.0.1:',
        "kubeloop_event_loop_lag_seconds_bucket",
        "process_resident_memory_bytes",
    ):
        assert f"\n{series}" in text


PROGRAM = """
import sys, kubeloop

async def main(stop):
    async with kubeloop.Client.connect(sys.argv[1]) as client:
        manager = kubeloop.Manager(client)
        async def announce():
            print("up", flush=True)
        manager.task(announce)
        await manager.run(stop)

sys.exit(kubeloop.run(main))
"""


async def test_a_process_exits_with_0_on_sigterm_and_with_1_and_a_line_on_an_error(control_plane):
    async with Process.start([sys.executable, "-c", PROGRAM, control_plane.kubeconfig]) as good:
        assert await good.output.readline() == b"up\n"
        good.send_signal(signal.SIGTERM)
        assert (await good.output.read(), await good.wait()) == (b"", 0)
    async with Process.start([sys.executable, "-c", PROGRAM, "/nowhere"]) as bad:
        (line,) = (await bad.output.read()).splitlines()
        assert (b"/nowhere" in line, await bad.wait()) == (True, 1)
