"""The rules of list and watch, seen from a cache."""

import gc

import pydantic
import pytest

from kubeloop import Client, Key, Manager, Resource
from kubeloop._client.reflector import ReflectorState
from kubeloop._util.timers import Timers
from kubeloop.envtest import Answer, ControlPlane, Delay, Drop, Expire, Hang, eventually
from tests.support.widgets import ConfigMap, Gadget, Widget, lists, named, names, watching


class Numbers(ConfigMap):
    data: dict[str, int] = {}


def changes_of(cache):
    changes = []
    cache.on_change(lambda old, new: changes.append((old, new)))
    return changes


def full_lists(proxy):
    return [r for r in proxy.requests if lists(r) and r.query["limit"] != "1"]


async def holds(cache, expected):
    await eventually(lambda: names(cache.all()) == list(expected))


@pytest.fixture
def create(client, namespace):
    return lambda name, labels=None, **data: client.create(
        ConfigMap, named(name, labels, data=data), namespace
    )


async def test_the_watch_starts_at_the_version_of_the_list_not_of_an_item(
    manager, proxy, client, create, namespace
):
    await create("a")
    later = await client.create(Widget, named("of-another-kind"), namespace)
    cache = manager.cache(ConfigMap)
    while_listing = []
    cache.on_change(lambda *_: while_listing.append(not cache.synced))
    async with manager.running():
        (opened,) = proxy.watches()
        assert int(opened.query["resourceVersion"]) >= int(later.metadata.resource_version)
        assert opened.query["allowWatchBookmarks"] == "true"
        assert 300 <= int(opened.query["timeoutSeconds"]) <= 600
        await create("b")
        await holds(cache, "ab")
    assert while_listing == [True, False]


@pytest.mark.parametrize("timers", [Timers(watch_lifetime=(4, 4))])
async def test_a_bookmark_moves_the_version_and_a_clean_close_resumes_there(manager, proxy, create):
    """The server sends a bookmark shortly before it closes a watch."""
    cache = manager.cache(ConfigMap, labels={"wanted": None})
    changes = changes_of(cache)
    async with manager.running():
        version = int((await create("unwanted")).metadata.resource_version)
        await eventually(lambda: int(proxy.requests[-1].query["resourceVersion"]) >= version)
    assert (changes, len(full_lists(proxy))) == ([], 1)


@pytest.mark.parametrize("fault", [Drop(), Hang()], ids=["cut", "silent"])
@pytest.mark.parametrize("timers", [Timers(watch_silence=1.5)])
async def test_a_lost_connection_resumes_without_a_relist(manager, proxy, create, fault):
    cache = manager.cache(ConfigMap)
    changes = changes_of(cache)
    async with manager.running():
        await create("a")
        await holds(cache, "a")
        await eventually(lambda: proxy.interrupt_watches(fault))
        await create("b")
        await holds(cache, "ab")
    assert (len(changes), len(full_lists(proxy))) == (2, 1)


async def test_listeners_hear_of_each_reconnect_even_if_one_fails(manager, proxy, create):
    cache, heard = manager.cache(ConfigMap), []
    cache.on_reconnect(lambda: 1 / 0)
    cache.on_reconnect(lambda: heard.append(names(cache.all())))
    async with manager.running():
        await create("a")
        await holds(cache, "a")
        await eventually(lambda: proxy.interrupt_watches(Drop()))
        await create("b")
        await holds(cache, "ab")
    assert heard == [["a"]]


@pytest.mark.parametrize("form", ["event", "status"])
async def test_a_410_relists_and_reports_exactly_what_was_missed(
    manager, proxy, client, create, namespace, form
):
    before = {name: await create(name) for name in ("changed", "deleted", "reborn", "same")}
    cache = manager.cache(ConfigMap)
    async with manager.running():
        changes = changes_of(cache)
        with proxy.holding_watches():
            changed = await client.patch(ConfigMap, "changed", {"data": {"k": "v"}}, namespace)
            await client.delete(ConfigMap, "deleted", namespace)
            await client.delete(ConfigMap, "reborn", namespace)
            reborn, new = await create("reborn"), await create("new")
            if form == "status":
                proxy.inject(Answer(410), watching("configmaps"))
            proxy.interrupt_watches(Expire() if form == "event" else Drop())
        await eventually(lambda: len(full_lists(proxy)) == 2 and proxy.watches())
        assert names(cache.all()) == ["changed", "new", "reborn", "same"]
    assert changes == [
        (before["deleted"], None),
        (before["changed"], changed),
        (None, new),
        (before["reborn"], None),
        (None, reborn),
    ]


async def test_a_server_whose_history_went_back_is_listed_anew(manager, proxy, create, namespace):
    cache = manager.cache(ConfigMap)
    async with manager.running():
        cache.watches[namespace].version = str(10**12)  # As if etcd had been restored since.
        proxy.interrupt_watches(Drop())
        await create("a")
        await holds(cache, "a")


async def test_an_object_that_does_not_decode_stops_nothing(manager, client, create, namespace):
    await create("bad-in-list", k="x")
    await create("turns-bad", k="1")
    cache = manager.cache(Numbers)
    async with manager.running():
        assert names(cache.all()) == ["turns-bad"]
        await create("bad-in-watch", k="x")
        await client.patch(ConfigMap, "turns-bad", {"data": {"k": "x"}}, namespace)
        await client.patch(ConfigMap, "bad-in-list", {"data": {"k": "2"}}, namespace)
        await client.delete(ConfigMap, "bad-in-watch", namespace)
        await create("good", k="3")
        await holds(cache, ["bad-in-list", "good"])
        assert list(cache.store.undecodable) == [Key(namespace, "turns-bad")]


async def test_a_list_requested_during_the_version_check_is_not_lost(
    manager, proxy, create, namespace
):
    cache = manager.cache(ConfigMap)
    reflector = cache.watches[namespace]
    async with manager.running():
        assert reflector.state is ReflectorState.WATCHING
        proxy.inject(Delay(1), lambda r: r.query.get("limit") == "1")
        proxy.interrupt_watches(Drop())
        await eventually(lambda: reflector.state is ReflectorState.CHECKING_VERSION)
        reflector.request_list()
        await eventually(lambda: reflector.caught_up)
    assert len(full_lists(proxy)) == 2


async def test_the_garbage_collector_tracks_cached_objects_by_default(manager, create):
    await create("listed", k="1")
    cache = manager.cache(Numbers)
    async with manager.running():
        await create("watched", k="2")
        await holds(cache, ["listed", "watched"])
        assert all(map(gc.is_tracked, cache.all()))


async def test_the_garbage_collector_skips_what_was_listed_or_watched(client, create, namespace):
    manager = Manager(client, namespaces=[namespace], untrack_cached_objects=True)
    await create("broken", k="x")
    await create("listed", k="1")
    cache = manager.cache(Numbers)
    async with manager.running():
        await create("watched", k="2")
        await holds(cache, ["listed", "watched"])
        assert not any(map(gc.is_tracked, [*cache.all(), *cache.store.objects]))


async def test_an_event_of_six_megabytes_arrives(manager, create, namespace):
    cache = manager.cache(ConfigMap)
    async with manager.running():
        await create("a", k="<" * 1_000_000)
        assert len((await eventually(lambda: cache.get(Key(namespace, "a")))).data["k"]) == 10**6


async def test_indexes_follow_changes_and_leaving_the_selector_is_a_deletion(
    manager, client, create, namespace
):
    await create("a", {"wanted": "1"}, colour="red")
    await create("unwanted", colour="red")
    cache = manager.cache(ConfigMap, labels={"wanted": "1"})
    by_colour = cache.index(lambda obj: [obj.data["colour"]])
    async with manager.running():
        assert names(by_colour.get("red")) == ["a"]
        await client.patch(ConfigMap, "a", {"data": {"colour": "blue"}}, namespace)
        await eventually(lambda: by_colour.get("blue") and not by_colour.get("red"))
        await client.patch(ConfigMap, "a", {"metadata": {"labels": None}}, namespace)
        await eventually(lambda: not by_colour.get("blue") and not cache.all())


async def test_equal_caches_share_a_watch_and_watches_take_no_request_slot(proxy, namespace):
    async with Client.connect(proxy.kubeconfig, max_in_flight=1) as client:
        manager = Manager(client, namespaces=[namespace])
        assert manager.cache(Widget, labels={"a": "1"}) is manager.cache(
            Widget, labels={"a": ["1"]}
        )
        manager.cache(ConfigMap)
        async with manager.running():
            assert len(proxy.watches()) == 2
            assert await client.list(Widget, namespace) == []


async def test_a_set_of_namespaces_and_a_cluster_scoped_kind(client, namespace):
    spaces = [f"{namespace}-{n}" for n in range(3)]
    for space in spaces:
        await client.create(await client.discover("v1", "Namespace"), named(space))
        await client.create(ConfigMap, named(space, {"of": namespace}), space)
    await client.create(Gadget, named(namespace))
    manager = Manager(client, namespaces=spaces[:2])
    some, gadgets = manager.cache(ConfigMap), manager.cache(Gadget)
    every = manager.cache(ConfigMap, labels={"of": namespace}, all_namespaces=True)
    async with manager.running():
        assert (names(some.all()), names(every.all())) == (spaces[:2], spaces)
        assert gadgets.get(Key("", namespace))


async def test_a_model_of_metadata_alone_is_sent_nothing_else(manager, create):
    received = []

    class Slim(Resource, plural="configmaps", kind="ConfigMap"):
        @pydantic.model_validator(mode="before")
        @classmethod
        def note(cls, fields):
            received.append(set(fields))
            return fields

    await create("listed", k="v")
    cache = manager.cache(Slim)
    async with manager.running():
        await create("watched", k="v")
        await holds(cache, ["listed", "watched"])
    assert len(received) >= 2
    assert all(fields == {"apiVersion", "kind", "metadata"} for fields in received)


async def test_an_outage_is_ridden_out_with_back_off(manager, proxy, create):
    cache = manager.cache(ConfigMap)
    async with manager.running():
        with proxy.inject(Answer(503), times=None) as outage:
            proxy.interrupt_watches(Drop())
            await create("a")
            await eventually(lambda: outage.hits)
        await holds(cache, "a")
    assert outage.hits <= 3


async def test_a_restart_of_the_api_server_is_ridden_out():
    async with ControlPlane() as own:
        await own.client.create(ConfigMap, named("a"))
        manager = Manager(own.client, namespaces=["default"])
        cache = manager.cache(ConfigMap)
        async with manager.running():
            await own.restart_api_server()
            await own.kubectl("delete", "configmap", "a")
            await own.kubectl("create", "configmap", "b")
            await eventually(lambda: names(cache.all()) == ["b"], timeout=90)
