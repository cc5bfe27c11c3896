from datetime import UTC, datetime, timedelta

import pytest

from kubeloop import Manager, Requeue
from kubeloop.envtest import FakeClock, eventually
from tests.support.widgets import Widget, named

START, DAY = datetime(2040, 1, 1, tzinfo=UTC), timedelta(days=1)


@pytest.fixture
def clock():
    return FakeClock(START)


@pytest.fixture
async def manager(client, namespace, clock):
    await client.create(Widget, named("a"), namespace)
    return Manager(client, namespaces=[namespace], clock=clock)


async def test_a_requeue_waits_for_the_clock_but_a_retry_does_not(manager, clock):
    widgets, times = manager.controller(Widget), []

    @widgets.reconciler
    async def reconcile(widget):
        times.append(manager.now())
        if len(times) == 1:
            raise KeyError
        return Requeue(after=DAY)

    async with manager.running():
        await eventually(lambda: len(times) == 2 and widgets.load == 0)
        clock.advance(DAY - timedelta(seconds=1))
        assert widgets.load == 0
        clock.advance(1)
        await eventually(lambda: times == [START, START, START + DAY])


async def test_time_that_passes_before_the_timer_is_set_is_not_lost(manager, clock):
    widgets, reconciles, runs = manager.controller(Widget), [], []

    @widgets.reconciler
    async def reconcile(widget):
        reconciles.append(manager.now())
        if len(reconciles) == 1:
            clock.advance(DAY)
            return Requeue(after=DAY)
        return None

    async def task():
        runs.append(manager.now())
        if len(runs) == 1:
            clock.advance(DAY)

    async with manager.running():
        await eventually(lambda: reconciles == [START, START + DAY])
        manager.task(task, every=DAY)
        await eventually(lambda: len(runs) == 2)
        clock.advance(DAY)
        await eventually(lambda: runs == [START + n * DAY for n in (1, 2, 3)])


def test_a_fake_clock_refuses_what_makes_no_sense(clock):
    with pytest.raises(ValueError, match="cannot go back"):
        clock.advance(-1)
    with pytest.raises(ValueError, match="time zone"):
        FakeClock(datetime(2040, 1, 1))
