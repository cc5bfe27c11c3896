import asyncio
import time

import pytest

from kubeloop import Client, Forbidden, LeaderElection, Manager, NotLeader
from kubeloop._client.context import write_fence
from kubeloop._manager.leader_election import Lease
from kubeloop.envtest import Answer, Hang, LoseReply, eventually
from tests.support.widgets import ConfigMap, Widget, named, names, watching

PATIENT = {"duration": 600, "renew_deadline": 300, "retry": 0.2}
HASTY = {"duration": 4, "renew_deadline": 3, "retry": 0.2}


def candidate(client, namespace, identity, timing=PATIENT):
    election = LeaderElection(name="lock", namespace=namespace, identity=identity, **timing)
    return Manager(client, namespaces=[namespace], election=election)


def on_leases(request):
    return request.resource == "leases"


@pytest.fixture
def lease(client, namespace):
    async def read():
        return (await client.get(Lease, "lock", namespace)).spec

    return read


def test_timings_that_could_give_two_leaders_are_refused():
    with pytest.raises(ValueError, match="duration > renew_deadline"):
        LeaderElection(name="lock", duration=10)


async def test_a_standby_is_warm_but_idle_until_the_leader_releases(
    client, proxied, proxy, namespace, lease
):
    await client.create(Widget, named("a"), namespace)
    first, second = candidate(client, namespace, "first"), candidate(proxied, namespace, "second")
    widgets, ran = second.controller(Widget), []

    async def note(what):
        ran.append(what)

    widgets.reconciler(lambda _: note("reconciler"))
    second.task(lambda: note("leader's task"))
    second.task(lambda: note("everybody's task"), leader_only=False)
    stop = asyncio.Event()
    leading = asyncio.create_task(first.run(stop))
    before = await eventually(lease)
    async with second.running():
        await eventually(lambda: sum(map(on_leases, proxy.requests)) > 2)
        widgets.enqueue(widgets.cache.all()[0].key)
        assert (names(widgets.cache.all()), ran) == (["a"], ["everybody's task"])
        assert not widgets.queue.remembered()
        stop.set()
        await leading
        await eventually(lambda: len(ran) == 3)
        after = await lease()
    assert (before.holder_identity, before.lease_transitions) == ("first", 0)
    assert (after.holder_identity, after.lease_transitions) == ("second", 1)
    assert after.acquire_time > before.acquire_time


async def test_a_new_leader_starts_from_all_that_the_old_one_wrote(
    client, proxied, proxy, namespace
):
    await client.create(Widget, named("a"), namespace)
    second = candidate(proxied, namespace, "second")
    parts, seen = second.cache(ConfigMap), []

    @second.controller(Widget).reconciler
    async def reconcile(_):
        seen.append(names(parts.all()))

    first, stop = candidate(client, namespace, "first"), asyncio.Event()
    leading = asyncio.create_task(first.run(stop))
    await eventually(lambda: first.is_leader)
    with proxy.holding_watches(watching("configmaps")):
        async with second.running():
            await client.create(ConfigMap, named("last-write"), namespace)
            stop.set()
            await leading
            assert await eventually(lambda: seen) == [["last-write"]]


async def test_a_newcomer_waits_a_full_term_whatever_the_other_clock_says(client, namespace):
    long_ago = "2001-01-01T00:00:00.000000Z"
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 2, "renewTime": long_ago}
    await client.create(Lease, named("lock", spec=spec), namespace)
    start = time.monotonic()
    async with candidate(client, namespace, "new").running() as manager:
        await eventually(lambda: manager.is_leader)
        assert time.monotonic() - start >= 2


async def test_a_leader_that_is_cut_off_ends_before_another_begins(
    client, proxied, proxy, namespace
):
    first, second = candidate(proxied, namespace, "a", HASTY), candidate(client, namespace, "b")
    leading = asyncio.create_task(first.run())
    await eventually(lambda: first.is_leader)
    async with second.running():
        proxy.inject(Hang(), times=None)
        await eventually(lambda: second.is_leader)
        assert isinstance(leading.exception(), NotLeader)


async def test_a_leader_that_was_frozen_starts_no_further_write(proxied, proxy, namespace):
    manager = candidate(proxied, namespace, "a", HASTY)

    async def freeze_then_write():
        time.sleep(HASTY["renew_deadline"])
        with pytest.raises(NotLeader):
            await proxied.create(ConfigMap, named("late"), namespace)
        refused.append(True)

    refused = []
    manager.task(freeze_then_write)
    with pytest.raises(NotLeader):
        await manager.run()
    assert refused
    assert not [r for r in proxy.requests if r.resource == "configmaps"]


async def test_a_leader_whose_lease_is_taken_stops_at_once(client, namespace, lease):
    manager = candidate(client, namespace, "a")
    leading = asyncio.create_task(manager.run())
    await eventually(lambda: manager.is_leader)
    await client.patch(Lease, "lock", {"spec": {"holderIdentity": "usurper"}}, namespace)
    with pytest.raises(NotLeader):
        await asyncio.wait_for(leading, 30)
    assert (await lease()).holder_identity == "usurper"


async def test_a_deposed_leader_stops_though_its_work_loses_the_cancellation(client, namespace):
    await client.create(Widget, named("a"), namespace)
    manager, waiting = candidate(client, namespace, "a"), []

    async def stubborn(*_):
        waiting.append(asyncio.Future())
        try:
            await waiting[-1]
        except asyncio.CancelledError:
            raise NotLeader("as from a task group whose child has just met the fence") from None

    manager.controller(Widget).reconciler(stubborn)
    manager.task(stubborn, every=600)
    leading = asyncio.create_task(manager.run())
    await eventually(lambda: len(waiting) == 2)
    await client.patch(Lease, "lock", {"spec": {"holderIdentity": "usurper"}}, namespace)

    await eventually(leading.done)
    assert isinstance(leading.exception(), NotLeader)


async def test_renewals_need_no_read_no_free_slot_and_not_every_reply(proxy, namespace, lease):
    connect = Client.connect(proxy.kubeconfig, max_in_flight=1)
    async with connect as client, candidate(client, namespace, "a").running() as manager:
        await eventually(lambda: manager.is_leader)
        proxy.inject(Hang(), lambda r: r.resource == "configmaps")
        hog = asyncio.create_task(client.list(ConfigMap, namespace))
        proxy.requests.clear()
        await eventually(lambda: sum(map(on_leases, proxy.requests)) > 2)
        assert {r.method for r in proxy.requests if on_leases(r)} == {"PUT"}
        lost = proxy.inject(LoseReply(), on_leases, times=2)
        await eventually(lambda: lost.spent and proxy.requests[-1].fault is None)
        proxy.requests.clear()
        await eventually(lambda: ("PUT", 200) in [(r.method, r.status) for r in proxy.requests])
        assert (manager.is_leader, hog.cancel()) == (True, True)
    assert ((await lease()).holder_identity, (await lease()).lease_transitions) == ("", 0)


async def test_no_right_to_the_lease_is_an_error_and_not_a_silent_standby(control_plane, namespace):
    kubeconfig = await control_plane.service_account_kubeconfig("nobody", namespace)
    async with Client.connect(kubeconfig) as client:
        with pytest.raises(Forbidden, match="get, create and update Leases"):
            await asyncio.wait_for(candidate(client, namespace, "a").run(), 30)


async def test_a_deadline_that_passes_while_connecting_still_stops_the_write(
    proxied, proxy, namespace
):
    checks = []

    def passes_only_once():
        checks.append(True)
        if len(checks) > 1:
            raise NotLeader("too late")

    fence = write_fence.set(passes_only_once)
    with pytest.raises(NotLeader):
        await proxied.create(ConfigMap, named("late"), namespace)
    write_fence.reset(fence)
    assert proxy.requests == []


async def test_a_late_kind_that_cannot_be_listed_does_not_stop_a_take_over(
    client, proxied, proxy, namespace
):
    await client.create(Widget, named("a"), namespace)
    second, ran = candidate(proxied, namespace, "second"), asyncio.Event()

    @second.controller(Widget).reconciler
    async def reconcile(_):
        ran.set()

    proxy.inject(Answer(403), lambda r: r.resource == "configmaps", times=None)
    first, stop = candidate(client, namespace, "first"), asyncio.Event()
    leading = asyncio.create_task(first.run(stop))
    await eventually(lambda: first.is_leader)
    async with second.running():
        late = second.cache(ConfigMap)
        stop.set()
        await leading
        await eventually(ran.is_set)
        assert not late.synced
