import asyncio

import pytest

from kubeloop import Conflict, Event, Forbidden, Terminal
from kubeloop.envtest import eventually
from tests.support.widgets import StoredEvent, Widget, named


async def warnings_after(manager, client, namespace, errors, **options):
    """Raise each error in one reconcile, and return the Warnings that there are in the end."""
    widgets, remaining = manager.controller(Widget, **options), list(errors)

    @widgets.reconciler
    async def reconcile(widget):
        if not remaining:
            return widgets.record(widget, Event("Done", "all were raised"))
        widgets.enqueue(widget.key)
        if (error := remaining.pop(0)) is None:
            await asyncio.Future()
        raise error

    async def events():
        found = await client.list(StoredEvent, namespace)
        return any(event.reason == "Done" for event in found) and found

    await client.create(Widget, named("a"), namespace)
    async with manager.running():
        return [
            (e.reason, e.message, e.count) for e in await eventually(events) if e.type == "Warning"
        ]


async def test_each_failure_is_told_once_and_an_unknown_ones_text_is_not(
    manager, client, namespace
):
    errors = [*[KeyError("a password")] * 5, Conflict("stale"), Forbidden("quota"), Terminal("bad")]
    assert await warnings_after(manager, client, namespace, [*errors, None], timeout=0.05) == [
        ("ReconcileFailed", "KeyError, whose traceback is in the controller's log", 1),
        ("ReconcileFailed", "quota", 1),
        ("ReconcileFailed", "bad", 1),
        ("ReconcileFailed", "The reconcile was cancelled after 0.05 s", 1),
    ]


async def test_failures_that_all_differ_are_limited_too(manager, client, namespace):
    found = await warnings_after(manager, client, namespace, [Terminal(n) for n in range(100)])
    assert sum(count for *_, count in found) == 25


async def test_the_warning_can_be_turned_off(manager, client, namespace):
    assert (
        await warnings_after(manager, client, namespace, [KeyError()], warn_on_failure=False) == []
    )


async def test_eventually_shows_the_last_exception_until_it_is_over(manager, client, namespace):
    widgets, sizes = manager.controller(Widget), []

    @widgets.reconciler
    async def divide_by_size(widget):
        sizes.append(widget.spec.size)
        assert 1 / widget.spec.size

    async def notes():
        with pytest.raises(AssertionError) as raised:
            await eventually(lambda: False, timeout=0)
        return "".join(getattr(raised.value, "__notes__", ()))

    await client.create(Widget, named("a", spec={"size": 0}), namespace)
    async with manager.running():
        await eventually(lambda: sizes)
        assert f"widget-controller last failed on {namespace}/a" in await notes()
        assert "in divide_by_size" in await notes() and "ZeroDivisionError" in await notes()
        await client.patch(Widget, "a", {"spec": {"size": 1}}, namespace)
        await eventually(lambda: sizes[-1] == 1)
        assert await notes() == ""
