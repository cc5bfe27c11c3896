import asyncio
import io
import json
import logging

import pytest

from kubeloop import (
    Client,
    Conflict,
    Controller,
    Event,
    Key,
    Manager,
    Model,
    Requeue,
    Terminal,
    configure_logging,
    generation_changed,
)
from kubeloop._controller.workqueue import BACKLOG, NORMAL
from kubeloop.envtest import Hang, eventually
from tests.support.widgets import (
    PART,
    ConfigMap,
    Gadget,
    StoredEvent,
    Widget,
    WidgetStatus,
    named,
    names,
)


def counting(controller):
    """Give a controller a reconciler that only notes the names that it is called for."""
    calls = []

    @controller.reconciler
    async def reconcile(obj):
        calls.append(obj.metadata.name)

    return calls


def metric(manager, name, **labels):
    labels["controller"] = "widget-controller"
    return manager.registry.get_sample_value(f"controller_runtime_{name}_total", labels)


@pytest.fixture
def create(client, namespace):
    return lambda name, labels=None, **spec: client.create(
        Widget, named(name, labels, spec=spec), namespace
    )


async def test_a_child_wakes_the_owner_that_it_had_and_the_one_that_it_has(
    manager, client, create, namespace
):
    a, b = await create("a"), await create("b")
    widgets = manager.controller(Widget)
    parts, calls = widgets.owns(ConfigMap), counting(widgets)
    async with manager.running():
        await eventually(lambda: len(calls) == 2)
        namesake = a.owner_reference() | {"apiVersion": "other.example.com/v1", "uid": "other"}
        body = {"metadata": {"name": "foreign", "ownerReferences": [namesake]}}
        await client.create(ConfigMap, body, namespace)
        part = await parts.create(named("part"), owner=a)
        await eventually(lambda: parts.of(a) == [part] and calls[2:] == ["a"])
        moved = b.owner_reference() | {"apiVersion": "test.example.com/v2"}
        await parts.patch(part, {"metadata": {"ownerReferences": [moved]}})
        await eventually(lambda: sorted(calls[3:]) == ["a", "b"])
        assert (parts.of(a), names(parts.of(b))) == ([], ["part"])


async def test_a_controller_can_be_built_from_a_manager_by_keyword():
    manager = Manager(Client.offline())
    widgets = Controller(
        manager=manager, cache=manager.cache(Widget), name="w", workers=1, when=None, timeout=None
    )
    assert widgets.owns(ConfigMap).cache is manager.cache(ConfigMap)


async def test_an_owner_is_found_by_its_uid_and_not_by_its_name(manager, client, create, namespace):
    owner = await create("a")
    widgets = manager.controller(Widget)
    parts = widgets.owns(ConfigMap)
    counting(widgets)
    async with manager.running():
        part = await parts.create(named("part"), owner=owner)
        assert owner.controls(part)
        assert widgets.owner_of(part) == owner

        await client.delete(Widget, "a", namespace)
        namesake = await create("a")
        await eventually(lambda: widgets.cache.get(owner.key) == namesake)
        assert not namesake.controls(part)
        assert widgets.owner_of(part) is None


async def test_an_object_in_another_namespace_cannot_pose_as_a_child(client, create, namespace):
    owner, ours = await create("a"), {"of": namespace}
    manager = Manager(client)
    widgets = manager.controller(Widget)
    parts = widgets.owns(ConfigMap, labels=ours)
    counting(widgets)
    metadata = {"name": namespace, "labels": ours, "ownerReferences": [owner.owner_reference()]}
    await client.create(ConfigMap, {"metadata": metadata}, "default")
    part = await parts.create(named("part", ours), owner=owner)
    async with manager.running():
        assert len(parts.cache.all()) == 2
        assert parts.of(owner) == [part]


@pytest.mark.parametrize("after", [0, 0.001])
@pytest.mark.parametrize(("urgent", "priority"), [(True, NORMAL), (False, BACKLOG)])
async def test_a_requeue_sets_the_priority_of_the_next_reconcile(
    manager, create, after, urgent, priority
):
    await create("a")
    widgets, priorities = manager.controller(Widget), []

    @widgets.reconciler
    async def reconcile(widget):
        priorities.append(widgets.queue.active[widget.key].priority)
        results = [Requeue(after, urgent=True), Requeue(after, urgent=urgent), None]
        return results[len(priorities) - 1]

    async with manager.running():
        await eventually(lambda: priorities == [BACKLOG, NORMAL, priority])


async def test_requeue_is_asked_once_for_each_change_and_owner(manager, create):
    a, b = await create("a"), await create("b")
    widgets, asked = manager.controller(Widget), []

    def requeue(owner, old, new):
        asked.append((owner.key.name, old is not None, new is not None))
        return Requeue(after=3600)

    parts, calls = widgets.owns(ConfigMap, requeue=requeue), counting(widgets)
    await parts.create(named("listed"), owner=a)
    async with manager.running():
        await eventually(lambda: len(calls) == 2)
        part = await parts.create(named("part"), owner=a)
        await parts.patch(part, {"data": {"k": "v"}})
        await parts.patch(part, {"metadata": {"ownerReferences": [b.owner_reference()]}})
        await parts.delete(part)
        await eventually(lambda: ("b", True, False) in asked)
        assert widgets.queue.remembered() == {a.key, b.key}
        assert (widgets.load, len(calls)) == (0, 2)
    assert asked == [
        ("a", False, True),
        ("a", True, True),
        ("a", True, True),
        ("b", True, True),
        ("b", True, False),
    ]


@pytest.mark.parametrize(
    ("result", "priority"),
    [(Requeue(), NORMAL), (Requeue(0.01, urgent=False), BACKLOG), (None, NORMAL)],
)
async def test_requeue_sets_the_owners_priority_and_a_mistake_in_it_loses_no_change(
    manager, create, caplog, result, priority
):
    owner = await create("a")
    widgets, priorities = manager.controller(Widget), []
    parts = widgets.owns(ConfigMap, requeue=lambda *_: result)

    @widgets.reconciler
    async def reconcile(widget):
        priorities.append(widgets.queue.active[widget.key].priority)

    async with manager.running():
        await eventually(lambda: priorities)
        await parts.create(named("part"), owner=owner)
        await eventually(lambda: priorities[1:] == [priority])
    assert ("must return a Requeue, not NoneType" in caplog.text) is (result is None)


async def test_work_that_is_not_urgent_lets_later_work_go_first(manager, create):
    a, b = await create("a"), await create("b")
    widgets = manager.controller(Widget, workers=1)
    calls = counting(widgets)
    async with manager.running():
        await eventually(lambda: len(calls) == 2)
        widgets.enqueue(a.key, urgent=False)
        widgets.enqueue(b.key)
        assert widgets.backlog == 2
        await eventually(lambda: calls[2:] == ["b", "a"])


async def test_the_load_counts_what_is_due_and_what_is_under_way(manager, create):
    for name in "abc":
        await create(name)
    widgets, loads = manager.controller(Widget, workers=1), []

    @widgets.reconciler
    async def reconcile(widget):
        loads.append((widgets.backlog, widgets.load))

    async with manager.running():
        await eventually(lambda: loads == [(2, 3), (1, 2), (0, 1)] and not widgets.load)


async def test_a_cluster_scoped_owner_is_woken_by_its_namespaced_child(manager, client, namespace):
    await client.create(Gadget, named(namespace, {"of": namespace}))
    gadgets = manager.controller(Gadget, labels={"of": namespace})
    parts, seen = gadgets.owns(ConfigMap), []

    @gadgets.reconciler
    async def reconcile(gadget):
        seen.append(names(parts.of(gadget)))
        await parts.apply({"metadata": {"name": "part", "namespace": namespace}}, owner=gadget)

    async with manager.running():
        await eventually(lambda: seen == [[], ["part"]])


async def test_watches_map_to_other_keys_through_an_index(manager, client, create, namespace):
    await create("a", colour="red")
    await create("b", colour="blue")
    widgets = manager.controller(Widget)
    by_colour, calls = widgets.cache.index(lambda w: [w.spec.colour]), counting(widgets)
    widgets.watches(ConfigMap, to=lambda paint: [w.key for w in by_colour.get(paint.key.name)])
    async with manager.running():
        await eventually(lambda: len(calls) == 2)
        await client.create(ConfigMap, named("blue"), namespace)
        await eventually(lambda: calls[2:] == ["b"])
        widgets.enqueue(Key(namespace, "missing"))
        widgets.enqueue(Key(namespace, "a"), after=0.01)
        await eventually(lambda: calls[3:] == ["a"])


async def test_a_predicate_filters_changes(manager, client, create, namespace):
    await create("a")
    calls = counting(manager.controller(Widget, when=generation_changed))
    async with manager.running():
        await eventually(lambda: calls)
        await client.patch(Widget, "a", {"status": {"note": "x"}}, namespace, "status")
        await create("b")
        await eventually(lambda: "b" in calls)
        assert calls == ["a", "b"]
        await client.patch(Widget, "a", {"spec": {"size": 2}}, namespace)
        await eventually(lambda: calls == ["a", "b", "a"])


async def test_a_new_object_overtakes_the_backlog_of_a_restart(manager, create, namespace):
    for name in "abc":
        await create(name)
    widgets, calls, go = manager.controller(Widget, workers=1), [], asyncio.Event()

    @widgets.reconciler
    async def reconcile(widget):
        calls.append(widget.key.name)
        await go.wait()

    async with manager.running():
        await eventually(lambda: calls)
        await create("new")
        await eventually(lambda: widgets.cache.get(Key(namespace, "new")))
        go.set()
        await eventually(lambda: calls == ["a", "new", "b", "c"])


async def test_each_outcome_is_retried_or_not_and_counted(manager, client, create, namespace):
    await create("a")
    widgets = manager.controller(Widget, timeout=0.5)
    conflicts = ExceptionGroup("from a TaskGroup", [Conflict("one"), Conflict("two")])
    script = [KeyError("bug"), asyncio.CancelledError(), conflicts, "hang", Requeue(after=0.01)]
    script += [Terminal("hopeless"), None]

    @widgets.reconciler
    async def reconcile(_):
        step = script.pop(0)
        if isinstance(step, BaseException):
            raise step
        return await asyncio.Future() if step == "hang" else step

    async with manager.running():
        await eventually(lambda: metric(manager, "terminal_reconcile_errors"))
        assert (script, widgets.queue.remembered()) == ([None], set())
        await client.patch(Widget, "a", {"spec": {"size": 2}}, namespace)
        await eventually(lambda: not script)
    results = ("success", "error", "requeue", "requeue_after")
    assert [metric(manager, "reconcile", result=result) for result in results] == [1, 4, 1, 1]
    assert [metric(manager, f"reconcile_{kind}") for kind in ("panics", "timeouts")] == [2, 1]


@pytest.mark.parametrize("error", [KeyError("bug"), Conflict("overtaken")])
async def test_the_back_off_stops_growing_at_max_retry_seconds(manager, create, error):
    await create("a")
    widgets, calls = manager.controller(Widget, max_retry_seconds=0.01), []

    @widgets.reconciler
    async def reconcile(_):
        calls.append(None)
        raise error

    async with manager.running():
        await eventually(lambda: len(calls) > 25)  # Hours, under the default cap.


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
async def test_a_cap_that_would_retry_in_a_hot_loop_is_rejected(manager, seconds):
    with pytest.raises(ValueError, match="max_retry_seconds must be"):
        manager.controller(Widget, max_retry_seconds=seconds)


async def test_a_finalizer_holds_a_deletion_until_its_clean_up_succeeds(manager, client, namespace):
    body = {"metadata": {"name": "a", "finalizers": ["example.com/other"]}}
    await client.create(Widget, body, namespace)
    widgets = manager.controller(Widget, when=lambda old, _: old is None)
    seen, script = [], [OSError("down"), Requeue(after=0.01), None]

    @widgets.reconciler
    async def reconcile(widget):
        seen.append(widget.metadata.finalizers)

    @widgets.finalizer("example.com/ours")
    async def clean_up(_):
        if isinstance(step := script.pop(0), Exception):
            raise step
        return step

    async def finalizers():
        return (await client.get(Widget, "a", namespace)).metadata.finalizers

    async with manager.running():
        await eventually(lambda: seen)
        await client.delete(Widget, "a", namespace)
        await eventually(lambda: not script)
    assert await finalizers() == ("example.com/other",)
    assert seen == [("example.com/other", "example.com/ours")]


class StrictSpec(Model):
    colour: int = 0


class Strict(Widget):
    spec: StrictSpec


async def test_an_object_that_does_not_decode_can_be_handled(manager, client, create, namespace):
    await create("bad", colour="red")
    widgets = manager.controller(Strict)
    calls = counting(widgets)

    @widgets.undecodable
    async def mend(metadata, error):
        assert "spec.colour" in str(error)
        await client.patch(Widget, metadata.name, {"spec": {"colour": None}}, metadata.namespace)

    async with manager.running():
        await eventually(lambda: calls == ["bad"])
    assert await client.list(StoredEvent, namespace) == []


async def test_an_object_that_does_not_decode_gets_a_warning(manager, client, create, namespace):
    await create("bad", colour="red")
    await create("good")
    calls = counting(manager.controller(Strict))
    async with manager.running():
        (event,) = await eventually(lambda: client.list(StoredEvent, namespace))
        assert (event.type, event.metadata.name.split(".")[0]) == ("Warning", "bad")
        assert "spec.colour" in event.message
        await client.patch(Widget, "bad", {"spec": {"colour": None}}, namespace)
        await eventually(lambda: calls == ["good", "bad"])


async def test_nothing_is_kept_of_an_object_deleted_during_its_reconcile(
    manager, client, create, namespace
):
    await create("a")
    widgets = manager.controller(Widget)

    @widgets.reconciler
    async def reconcile(widget):
        await client.delete(Widget, "a", namespace)
        await eventually(lambda: not widgets.cache.all())
        widgets.record(widget, Event("Late", "after the deletion"))
        return Requeue(after=3600)

    async with manager.running():
        await eventually(lambda: metric(manager, "reconcile", result="requeue_after"))
        await eventually(lambda: not widgets.queue.remembered())
        assert not manager.recorder.histories


async def test_logs_carry_the_controller_and_the_key(manager, create, namespace, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    configure_logging(stream=(stream := io.StringIO()))
    logging.captureWarnings(False)
    await create("a")

    @manager.controller(Widget).reconciler
    async def reconcile(_):
        logging.getLogger("mine").info("two\nlines", extra={"size": 3})

    async with manager.running():
        line = json.loads(await eventually(stream.getvalue))
    about = {"controller": "widget-controller", "key": f"{namespace}/a", "size": 3}
    assert (
        line == {"ts": line["ts"], "level": "info", "logger": "mine", "msg": "two\nlines"} | about
    )


class TestStatus:
    async def test_it_is_written_once_and_fields_can_be_removed(self, manager, proxy, create):
        widgets = manager.controller(Widget)
        widget = await widgets.set_status(await create("a"), WidgetStatus(parts=1, note="x"))
        assert await widgets.set_status(widget, WidgetStatus(parts=1, note="x")) is widget
        widget = await widgets.set_status(widget, WidgetStatus(parts=1))
        assert (widget.status, len(proxy.requests)) == (WidgetStatus(parts=1), 2)

    async def test_a_change_of_labels_is_no_obstacle(self, manager, client, create, namespace):
        stale = await create("a")
        await client.patch(Widget, "a", {"metadata": {"labels": {"k": "v"}}}, namespace)
        saved = await manager.controller(Widget).set_status(stale, WidgetStatus(parts=1))
        assert (saved.status.parts, saved.metadata.labels) == (1, {"k": "v"})

    @pytest.mark.parametrize("change", ["spec", "status", "deleted", "replaced"])
    async def test_one_worked_out_from_the_past_is_refused_and_not_announced(
        self, manager, client, create, namespace, change
    ):
        stale = await create("a")
        if change == "spec":
            await client.patch(Widget, "a", {"spec": {"size": 2}}, namespace)
        elif change == "status":
            await client.patch(Widget, "a", {"status": {"note": "x"}}, namespace, "status")
        else:
            await client.delete(Widget, "a", namespace)
        if change == "replaced":
            await create("a")
        widgets = manager.controller(Widget)
        with pytest.raises(Conflict):
            await widgets.set_status(stale, WidgetStatus(parts=1), [Event("Counted", "1 part")])
        assert not any(widget.status.parts for widget in await client.list(Widget, namespace))
        assert not manager.recorder.histories


class TestEvents:
    async def test_repeats_are_counted_and_a_flood_cannot_hide_a_new_reason(
        self, manager, client, create, namespace
    ):
        widget, widgets = await create("a"), manager.controller(Widget)
        counting(widgets)
        for _ in range(3):
            widgets.record(widget, Event("Repeated", "again", warning=True))
        for n in range(100):
            widgets.record(widget, Event("Made", f"part {n}"))
        widgets.record(widget, Event("Done", "at last"))
        async with manager.running():
            await eventually(lambda: client.list(StoredEvent, namespace, fields={"reason": "Done"}))
        events = await client.list(StoredEvent, namespace)
        assert {event.source["component"] for event in events} == {"widget-controller"}
        assert {(event.type, event.message): event.count for event in events} == {
            ("Warning", "again"): 3,
            **{("Normal", f"part {n}"): 1 for n in range(9)},
            ("Normal", "(combined from similar events): part 24"): 16,
            ("Normal", "at last"): 1,
        }

    async def test_they_go_one_at_a_time_and_never_hold_up_a_reconcile(
        self, manager, proxy, create
    ):
        hung = proxy.inject(Hang(), lambda r: r.resource == "events", times=None)
        await create("a")
        widgets = manager.controller(Widget)
        parts = widgets.owns(ConfigMap, labels=PART)

        @widgets.reconciler
        async def reconcile(widget):
            for n in range(1500):
                widgets.record(widget, Event(f"Reason{n}", "more than the queue holds"))
            await parts.apply(named("part", PART), owner=widget)

        async with manager.running():
            await eventually(lambda: parts.cache.all() and hung.hits)
        assert hung.hits == 1
