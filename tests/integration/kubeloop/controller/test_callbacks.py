"""No result or exception of a user's function stops the manager, or is ignored in silence."""

import asyncio
import math
from datetime import timedelta

import pytest
from pydantic import model_validator

from kubeloop import ApiError, Denied, Event, Forbidden, Key, Requeue
from kubeloop.envtest import Drop, eventually, running_with_webhooks
from tests.support.widgets import ConfigMap, StoredEvent, Widget, named, names


class Abort(BaseException):
    pass


ERRORS = [KeyError("bug"), SystemExit(3), asyncio.CancelledError(), Abort()]


def perform(step):
    if isinstance(step, BaseException):
        raise step
    return step


def results(manager, result):
    labels = {"controller": "widget-controller", "result": result}
    return manager.registry.get_sample_value("controller_runtime_reconcile_total", labels)


def logged(caplog, message):
    return [record.exc_info[1] for record in caplog.records if record.message == message]


@pytest.fixture
async def widget(client, namespace):
    return await client.create(Widget, named("a"), namespace)


async def test_a_wrong_result_or_any_exception_is_that_keys_error(manager, widget, caplog):
    delays = [math.nan, "5", None, 10**400]
    wrong = [True, False, 5, widget, Requeue, *map(Requeue, delays)]
    script = [*wrong, *ERRORS, None]

    @manager.controller(Widget, max_retry_seconds=0.01).reconciler
    async def reconcile(_):
        return perform(script.pop(0))

    async with manager.running():
        await eventually(lambda: results(manager, "success"))
    assert results(manager, "error") == len(wrong) + len(ERRORS)
    assert "must return None or a Requeue, not Widget" in caplog.text
    assert "Requeue's after must be seconds or a timedelta, not str" in caplog.text


async def test_a_reconcile_whose_task_is_cancelled_is_retried(manager, widget):
    @manager.controller(Widget).reconciler
    async def reconcile(_):
        if not results(manager, "error"):
            asyncio.current_task().cancel()
            await asyncio.Future()

    async with manager.running():
        await eventually(lambda: results(manager, "success"))


async def test_every_duration_can_be_a_timedelta(manager, widget):
    soon, ticks = timedelta(milliseconds=10), []
    widgets = manager.controller(Widget, timeout=timedelta(hours=1), max_retry_seconds=soon)
    script = [Requeue(after=soon), Requeue(after=math.inf), None]
    widgets.reconciler(lambda _: asyncio.sleep(0, script.pop(0)))
    manager.task(lambda: ticks.append(None), every=soon)
    async with manager.running():
        await eventually(lambda: results(manager, "requeue_after") == 2 and len(ticks) > 1)
        await eventually(lambda: not widgets.queue.remembered())
        widgets.enqueue(widget.key, after=soon)
        await eventually(lambda: results(manager, "success"))


@pytest.mark.parametrize("requeue", [Requeue(), Requeue(after=-1)])
async def test_a_requeue_with_no_delay_backs_off(manager, widget, requeue, monkeypatch):
    widgets, delays = manager.controller(Widget), []
    widgets.reconciler(lambda _: asyncio.sleep(0, requeue))
    add = widgets.queue.add

    def note_delay(key, *, after=0, **options):
        delays.extend([after] if after else [])
        add(key, after=after, **options)

    monkeypatch.setattr(widgets.queue, "add", note_delay)
    async with manager.running():
        await eventually(lambda: results(manager, "requeue") >= 4)
    assert delays[:4] == [0.005, 0.01, 0.02, 0.04]
    assert results(manager, "error") == 0


async def test_a_finalizer_stays_until_its_function_returns_none(manager, client, widget):
    widgets = manager.controller(Widget, max_retry_seconds=0.01)
    script = [True, False, *ERRORS, None]
    widgets.reconciler(lambda _: None)
    widgets.finalizer("example.com/ours")(lambda _: perform(script.pop(0)))
    async with manager.running():
        await eventually(lambda: results(manager, "success"))
        await client.delete(Widget, "a", widget.metadata.namespace)
        await eventually(lambda: not widgets.cache.all())
    assert script == []


async def test_an_undecodable_handler_is_retried_after_any_exception(manager, widget):
    class Strict(Widget):
        missing: int

    widgets, script = manager.controller(Strict), [*ERRORS, "any result"]
    widgets.reconciler(lambda _: None)
    widgets.undecodable(lambda *_: perform(script.pop(0)))
    async with manager.running():
        await eventually(lambda: results(manager, "success"))
    assert results(manager, "error") == len(ERRORS)


async def test_a_predicate_that_raises_at_the_start_skips_only_that_object(
    manager, client, namespace, caplog
):
    class Ambiguous:
        def __bool__(self):
            raise ValueError("neither true nor false")

    script = {f"bad-{n}": step for n, step in enumerate([*ERRORS, Ambiguous()])} | {"good": True}
    for name in script:
        await client.create(Widget, named(name), namespace)
    widgets = manager.controller(Widget, when=lambda _, new: perform(script[new.key.name]))
    seen = []
    widgets.reconciler(seen.append)
    async with manager.running():
        await eventually(lambda: seen)
    assert names(seen) == ["good"]
    assert len(set(map(type, logged(caplog, "A when= predicate failed")))) == len(ERRORS) + 1


async def test_a_predicate_that_raises_does_not_block_a_deletion(manager, client, widget):
    widgets = manager.controller(Widget, when=lambda _, new: not new.terminating or 1 / 0)
    widgets.reconciler(lambda _: None)
    widgets.finalizer("example.com/ours")(lambda _: None)
    async with manager.running():
        await eventually(lambda: results(manager, "success") and not widgets.load)
        await client.delete(Widget, "a", widget.metadata.namespace)
        await eventually(lambda: not widgets.cache.all())


async def test_mappers_indexes_and_listeners_cannot_stop_a_watch(
    manager, client, widget, namespace, caplog
):
    script = {f"bad-{n}": step for n, step in enumerate([*ERRORS, None, 5, [["a"]]])}
    widgets = manager.controller(Widget)
    widgets.reconciler(lambda _: None)

    def callback(default):
        return lambda *objects: perform(script.get(objects[-1].key.name, default))

    cache = widgets.watches(ConfigMap, to=callback(Key(namespace, "a")))
    index = cache.index(callback("one value"))
    cache.on_change(callback(None))
    async with manager.running():
        await eventually(lambda: results(manager, "success"))
        for name in [*script, "good"]:
            await client.create(ConfigMap, named(name), namespace)
        await eventually(lambda: results(manager, "success") == 2)
    assert names(index.get("one value")) == ["good"]
    assert len(logged(caplog, "A to= mapper failed")) == len(script)
    assert len(logged(caplog, "An index function failed")) == len(script)
    assert logged(caplog, "A change handler failed") == ERRORS


async def test_an_index_function_can_return_one_key(manager, widget):
    index = manager.cache(Widget).index(lambda each: each.key)
    async with manager.running():
        assert names(index.get(widget.key)) == ["a"]


async def test_a_reconnect_listener_cannot_stop_a_watch(manager, proxy, client, namespace, caplog):
    cache = manager.cache(Widget)
    for error in ERRORS:
        cache.on_reconnect(lambda error=error: perform(error))
    async with manager.running():
        await eventually(lambda: proxy.interrupt_watches(Drop()))
        await client.create(Widget, named("a"), namespace)
        await eventually(lambda: cache.all() and logged(caplog, "A reconnect listener failed"))
    assert logged(caplog, "A reconnect listener failed") == ERRORS


async def test_a_validator_that_raises_anything_spoils_only_that_object(manager, client, namespace):
    script = {f"bad-{n}": error for n, error in enumerate(ERRORS)} | {"good": None}

    class Fussy(Widget):
        @model_validator(mode="after")
        def check(self):
            perform(script.get(self.key.name.partition(".")[0]))
            return self

    async def create_all(suffix):
        for name in script:
            await client.create(Widget, named(f"{name}.{suffix}"), namespace)

    cache = manager.cache(Fussy)
    await create_all("listed")
    async with manager.running():
        await create_all("watched")
        await eventually(lambda: names(cache.all()) == ["good.listed", "good.watched"])


async def test_a_periodic_task_runs_again_after_any_exception(manager, caplog):
    script = list(ERRORS)
    manager.task(lambda: perform(script.pop(0)) if script else None, every=0.01)
    async with manager.running():
        await eventually(lambda: logged(caplog, "A periodic task failed") == ERRORS)


async def test_an_event_that_cannot_be_encoded_is_dropped(manager, client, widget, namespace):
    widgets = manager.controller(Widget)
    widgets.reconciler(lambda _: None)
    for event in (Event(object(), "text"), Event("Odd", "\ud800"), Event("Fine", "text")):
        widgets.record(widget, event)
    async with manager.running():
        (stored,) = await eventually(lambda: client.list(StoredEvent, namespace))
    assert stored.reason == "Fine"


async def test_a_webhook_that_fails_or_returns_a_denial_rejects_the_write(
    manager, control_plane, client, namespace
):
    steps = [*ERRORS, False]
    script = [*(lambda step=step: perform(step) for step in steps), lambda: Denied("returned")]
    failures = len(script)
    script += [lambda: perform(Denied("raised")), lambda: None]
    manager.webhooks.validate(Widget)(lambda _: script.pop(0)())
    async with running_with_webhooks(manager, control_plane):
        for _ in range(failures):
            with pytest.raises(ApiError, match="failed calling webhook"):
                await client.create(Widget, named("a"), namespace)
        with pytest.raises(Forbidden, match="raised"):
            await client.create(Widget, named("a"), namespace)
        await client.create(Widget, named("a"), namespace)


async def test_a_mutator_that_returns_false_changes_nothing(
    manager, control_plane, client, namespace
):
    manager.webhooks.mutate(Widget)(lambda review: review.dry_run and {"spec": {"size": 9}})
    async with running_with_webhooks(manager, control_plane):
        assert (await client.create(Widget, named("a"), namespace)).spec == Widget().spec


async def never_awaited(*_):
    pass


@pytest.mark.parametrize(
    "declare",
    [
        lambda manager: manager.controller(Widget, when=never_awaited),
        lambda manager: manager.controller(Widget).owns(ConfigMap, when=never_awaited),
        lambda manager: manager.controller(Widget).watches(ConfigMap, to=never_awaited),
        lambda manager: manager.cache(Widget).index(never_awaited),
        lambda manager: manager.cache(Widget).on_change(never_awaited),
        lambda manager: manager.cache(Widget).on_reconnect(never_awaited),
        lambda manager: manager.when_served(Widget, never_awaited),
    ],
)
async def test_an_async_def_where_nothing_is_awaited_is_rejected(manager, declare):
    with pytest.raises(TypeError, match="write it with def instead of async def"):
        declare(manager)


async def test_a_coroutine_returned_where_nothing_is_awaited_is_an_error(manager, widget, caplog):
    widgets = manager.controller(Widget, when=lambda *_: never_awaited())
    widgets.reconciler(lambda _: None)
    widgets.cache.on_change(lambda *_: never_awaited())
    manager.when_served(Widget, lambda: never_awaited())
    async with manager.running():
        for role in ("A when= predicate", "A change handler", "A when_served setup"):
            errors = await eventually(lambda role=role: logged(caplog, f"{role} failed"))
            assert "never awaited" in str(errors[0])
    assert results(manager, "success") == 0


async def test_a_finalizer_without_a_name_is_rejected(manager):
    with pytest.raises(TypeError, match="a finalizer needs a name"):
        manager.controller(Widget).finalizer(never_awaited)
