"""Children: read-your-writes, guards against namesakes, and apply."""

import asyncio

import pytest

from kubeloop import AlreadyExists, Conflict, Manager, Requeue, Resource
from kubeloop._controller.workers import Workers
from kubeloop._util.timers import Timers
from kubeloop.envtest import Answer, Delay, Hang, LoseReply, eventually
from tests.support.widgets import PART, ConfigMap, Widget, WidgetStatus, named, names, watching


class Slim(Resource, plural="configmaps", kind="ConfigMap"):
    pass


class Counter:
    """Keeps `size` children with random names, so that any stale read leaves a duplicate."""

    def __init__(self, manager):
        self.widgets = manager.controller(Widget, workers=1)
        self.parts = self.widgets.owns(ConfigMap, labels=PART)
        self.seen = []
        self.widgets.reconciler(self.reconcile)

    async def reconcile(self, widget):
        parts = self.parts.of(widget)
        self.seen.append((widget.key.name, len(parts)))
        body = {"metadata": {"generateName": "part-", "labels": PART}}
        missing = range(len(parts), widget.spec.size)
        await asyncio.gather(*(self.parts.create(body, owner=widget) for _ in missing))
        for part in parts[widget.spec.size :]:
            await self.parts.delete(part)
        return None if len(parts) == widget.spec.size else Requeue()


@pytest.fixture
async def widget(client, namespace):
    return await client.create(Widget, named("a", spec={"size": 3}), namespace)


def writes_of(proxy):
    return [request for request in proxy.requests if request.is_write]


@pytest.mark.parametrize("holding", [True, False], ids=["as built", "with the hold removed"])
async def test_a_lagging_watch_causes_no_duplicate_and_blocks_no_other_key(
    manager, proxy, client, widget, namespace, monkeypatch, holding
):
    if not holding:
        monkeypatch.setattr(Workers, "_must_hold", lambda *_: False)
    counter = Counter(manager)
    with proxy.holding_watches(watching("configmaps")):
        async with manager.running():
            await eventually(lambda: len(writes_of(proxy)) >= (3 if holding else 6))
            await client.create(Widget, named("b", spec={"size": 0}), namespace)
            await eventually(lambda: ("b", 0) in counter.seen)
    assert (len(await client.list(ConfigMap, namespace)) == 3) is holding


async def test_creates_and_deletes_are_seen_whole(manager, proxy, client, widget, namespace):
    proxy.watch_lag = 0.2
    counter = Counter(manager)
    async with manager.running():
        await eventually(lambda: ("a", 3) in counter.seen)
        await client.patch(Widget, "a", {"spec": {"size": 1}}, namespace)
        await eventually(lambda: ("a", 1) in counter.seen)
    assert {count for _, count in counter.seen} == {0, 3, 1}
    assert [r.method for r in writes_of(proxy)] == ["POST"] * 3 + ["DELETE"] * 2


async def test_a_create_whose_reply_is_lost_is_not_repeated(manager, proxy, client, namespace):
    await client.create(Widget, named("a"), namespace)
    proxy.watch_lag = 0.5
    lost = proxy.inject(LoseReply(), lambda r: r.method == "POST")
    counter = Counter(manager)
    async with manager.running():
        await eventually(lambda: ("a", 1) in counter.seen)
    assert (lost.hits, len(await client.list(ConfigMap, namespace))) == (1, 1)


async def test_a_write_that_outlives_a_failed_reconcile_is_waited_for(manager, proxy, widget):
    proxy.inject(Answer(422), lambda r: r.method == "POST")
    proxy.inject(Delay(1), lambda r: r.method == "POST")
    counter = Counter(manager)  # Its `gather` raises while the other creates go on.
    async with manager.running():
        await eventually(lambda: ("a", 3) in counter.seen)
    assert [r.status for r in writes_of(proxy) if r.resource != "events"] == [422, 201, 201, 201]


@pytest.mark.parametrize("timers", [Timers(own_write=0.3)])
async def test_a_silent_watch_that_owes_a_write_is_reopened(manager, proxy, client, namespace):
    counter = Counter(manager)
    async with manager.running():
        assert proxy.interrupt_watches(Hang(), watching("configmaps")) == 1
        await client.create(Widget, named("a"), namespace)
        await eventually(lambda: ("a", 1) in counter.seen)
    assert len(writes_of(proxy)) == 1


async def test_a_reconcile_sees_its_own_status(manager, proxy, widget):
    proxy.watch_lag = 0.1
    widgets, seen = manager.controller(Widget), []

    @widgets.reconciler
    async def reconcile(widget):
        seen.append(count := widget.status.parts or 0)
        if count < 3:
            await widgets.set_status(widget, WidgetStatus(parts=count + 1))
            return Requeue()
        return None

    async with manager.running():
        await eventually(lambda: 3 in seen)
    assert seen[:4] == [0, 1, 2, 3]


@pytest.mark.parametrize("timers", [Timers(own_write=3600)])
async def test_a_write_that_no_cache_selects_holds_nothing(manager, proxy, widget, namespace):
    manager.cache(ConfigMap, labels=PART)
    manager.cache(ConfigMap, fields={"metadata.name": "another"})
    runs = []

    @manager.controller(Widget).reconciler
    async def reconcile(_):
        runs.append(len(runs))
        if len(runs) == 1:
            await manager.client.create(ConfigMap, named("unselected"), namespace)
            return Requeue()
        return None

    with proxy.holding_watches():
        async with manager.running():
            await eventually(lambda: runs == [0, 1])


async def test_a_namesake_is_neither_patched_nor_deleted(manager, client, widget, namespace):
    parts = manager.controller(Widget).owns(ConfigMap)
    part = await parts.create(named("part"), owner=widget)
    assert [await parts.delete(part), await parts.delete(part)] == [True, False]
    namesake = await client.create(ConfigMap, named("part"), namespace)
    assert await parts.delete(part) is False
    with pytest.raises(Conflict):
        await parts.patch(part, {"data": {"k": "v"}})
    assert await client.list(ConfigMap, namespace) == [namesake]


async def test_a_child_that_the_cache_would_never_show_is_refused(manager, proxy, widget):
    parts = manager.controller(Widget).owns(ConfigMap, labels=PART)
    with pytest.raises(ValueError, match="part=yes"):
        await parts.create(named("part"), owner=widget)
    assert proxy.requests == []


def applying(client, namespace, model):
    """Return a manager whose children are applied by the test."""
    manager = Manager(client, namespaces=[namespace])
    widgets = manager.controller(Widget)
    widgets.reconciler(lambda _: asyncio.sleep(0))
    return manager, widgets.owns(model)


@pytest.mark.parametrize(("model", "after_restart"), [(ConfigMap, 0), (Slim, 1)])
async def test_apply_makes_a_request_only_when_something_differs(
    proxied, proxy, client, widget, namespace, model, after_restart
):
    async def requests_to_apply(**data):
        before = len(writes_of(proxy))
        part = await parts.apply(named("part", data=data), owner=widget)
        await eventually(lambda: parts.of(widget) == [part])
        assert (await client.get(ConfigMap, "part", namespace)).data == data
        return len(writes_of(proxy)) - before

    manager, parts = applying(proxied, namespace, model)
    async with manager.running():
        assert await requests_to_apply(a="1", b="2") == 1
        assert await requests_to_apply(a="1", b="2") == 0
        drifted = await client.patch(model, "part", {"data": {"a": "drift"}}, namespace)
        await eventually(lambda: parts.of(widget) == [drifted])
        assert await requests_to_apply(a="1", b="2") == 1
    manager, parts = applying(proxied, namespace, model)
    async with manager.running():
        assert await requests_to_apply(a="1", b="2") == after_restart
        assert await requests_to_apply(a="1", b="2") == 0
        assert await requests_to_apply(a="1") == 1


async def test_apply_does_not_take_over_a_foreign_object(client, widget, namespace):
    foreign = await client.create(ConfigMap, named("part"), namespace)
    manager, parts = applying(client, namespace, ConfigMap)
    async with manager.running():
        with pytest.raises(AlreadyExists):
            await parts.apply(named("part", data={"k": "v"}), owner=widget)
        assert names(parts.cache.all()) == ["part"]
    assert await client.list(ConfigMap, namespace) == [foreign]


@pytest.mark.parametrize("owners", [0, 1])
async def test_apply_leaves_alone_a_stranger_that_the_selector_hides(
    manager, client, widget, namespace, owners
):
    other = await client.create(Widget, named("other"), namespace)
    metadata = {"name": "part", "ownerReferences": [other.owner_reference()] * owners}
    stranger = await client.create(ConfigMap, {"metadata": metadata, "data": {"k": "a"}}, namespace)
    parts = manager.controller(Widget).owns(ConfigMap, labels=PART)
    with pytest.raises(AlreadyExists, match=f"ConfigMap {namespace}/part exists and belongs to"):
        await parts.apply(named("part", PART, data={"k": "b"}), owner=widget)
    assert await client.list(ConfigMap, namespace) == [stranger]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("v1/Service", {"spec": {"ports": [{"port": 80}]}}),
        ("v1/Pod", {"spec": {"containers": [{"name": "main", "image": "app:1"}]}}),
        ("coordination.k8s.io/v1/Lease", {}),
        ("rbac.authorization.k8s.io/v1/Role", {}),
        ("test.example.com/v1/Widget", {}),
    ],
)
async def test_apply_creates_any_kind_but_never_over_a_stranger(
    manager, client, widget, namespace, kind, fields
):
    model = await client.discover(*kind.rsplit("/", 1))
    parts = manager.controller(Widget).owns(model, labels=PART)
    stranger = await client.create(model, named("taken", **fields), namespace)
    with pytest.raises(AlreadyExists):
        await parts.apply(named("taken", PART, **fields), owner=widget)
    assert await client.get(model, "taken", namespace) == stranger
    assert widget.controls(await parts.apply(named("free", PART, **fields), owner=widget))


@pytest.mark.parametrize("replaced", [False, True])
async def test_apply_is_safe_when_the_cache_still_shows_a_deleted_child(
    proxied, proxy, client, widget, namespace, replaced
):
    manager, parts = applying(proxied, namespace, ConfigMap)
    await parts.apply(named("part"), owner=widget)
    changed = named("part", data={"k": "v"})
    with proxy.holding_watches():
        async with manager.running():
            await client.delete(ConfigMap, "part", namespace)
            if replaced:
                expected = await client.create(ConfigMap, named("part"), namespace)
                with pytest.raises(AlreadyExists):
                    await parts.apply(changed, owner=widget)
            else:
                expected = await parts.apply(changed, owner=widget)
    assert await client.list(ConfigMap, namespace) == [expected]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [("v1/Service", {"spec": {"ports": [{"port": 80}]}}), ("test.example.com/v1/Widget", {})],
)
async def test_apply_creates_in_one_request_and_restores_the_labels_of_its_own_child(
    manager, proxy, client, widget, namespace, kind, fields
):
    model = await client.discover(*kind.rsplit("/", 1))
    parts = manager.controller(Widget).owns(model, labels=PART)
    part = await parts.apply(named("part", PART, **fields), owner=widget)
    assert len(proxy.requests) == 1
    await client.patch(model, "part", {"metadata": {"labels": None}}, namespace)
    again = await parts.apply(named("part", PART, **fields), owner=widget)
    assert (again.metadata.uid, again.metadata.labels) == (part.metadata.uid, PART)


async def test_create_or_patch_writes_only_what_differs(proxied, proxy, client, widget, namespace):
    async def ensure(value):
        part = await parts.create_or_patch(
            named("part", data={"ours": value}),
            owner=widget,
            changes=lambda live: {} if live.data["ours"] == value else {"data": {"ours": value}},
        )
        await eventually(lambda: parts.of(widget) == [part])
        return part

    manager, parts = applying(proxied, namespace, ConfigMap)
    async with manager.running():
        assert widget.controls(await ensure("1"))
        shared = await client.patch(ConfigMap, "part", {"data": {"theirs": "x"}}, namespace)
        await eventually(lambda: parts.of(widget) == [shared])
        assert await ensure("1") == shared
        assert (await ensure("2")).data == {"ours": "2", "theirs": "x"}
    assert [request.method for request in writes_of(proxy)] == ["POST", "PATCH"]


async def test_create_or_patch_leaves_foreign_and_terminating_objects_alone(
    proxied, proxy, client, widget, namespace
):
    def ensure(body):
        return parts.create_or_patch(body, owner=widget, changes=lambda _: {"data": {"k": "v"}})

    await client.create(ConfigMap, named("foreign"), namespace)
    held = {"finalizers": ["example.com/hold"], "ownerReferences": [widget.owner_reference()]}
    await client.create(ConfigMap, {"metadata": {"name": "going", **held}}, namespace)
    await client.delete(ConfigMap, "going", namespace)
    manager, parts = applying(proxied, namespace, ConfigMap)
    async with manager.running():
        with pytest.raises(AlreadyExists, match="belongs to something else"):
            await ensure(named("foreign"))
        with pytest.raises(ValueError, match=r"needs metadata\.name"):
            await ensure({"metadata": {"generateName": "part-"}})
        assert (await ensure(named("going"))).terminating
    assert writes_of(proxy) == []
