import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop import Key
from kubeloop._controller.workqueue import BACKLOG, NORMAL, WorkQueue
from tests.support.fake_clock import now, on_fake_clock

A, B, C = (Key("n", name) for name in "abc")


async def drain(queue, seconds=5000):
    """Return each key that is handed out within `seconds`, with the time."""
    served = []
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(seconds):
            while work := await queue.get():
                served.append((work.key, now()))
                queue.done(work.key)
    return served


@on_fake_clock
async def test_a_key_added_many_times_is_handed_out_once_in_its_first_place():
    queue = WorkQueue()
    for key in (A, B, A, C, A):
        queue.add(key)
    assert await drain(queue) == [(A, 0), (B, 0), (C, 0)]


@on_fake_clock
async def test_adds_while_a_key_is_held_give_one_more_run_after_it():
    queue = WorkQueue()
    queue.add(A)
    await queue.get()
    queue.add(A)
    queue.add(A)
    assert await drain(queue, 1) == []
    queue.done(A)
    assert await drain(queue) == [(A, 1)]


@on_fake_clock
async def test_a_change_overtakes_the_backlog_and_is_never_demoted():
    queue = WorkQueue()
    for key in (A, B, C):
        queue.add(key, priority=BACKLOG)
    queue.add(C)
    queue.add(C, priority=BACKLOG)
    assert queue.depths() == {NORMAL: 1, BACKLOG: 2}
    assert [key for key, _ in await drain(queue)] == [C, A, B]


@pytest.mark.parametrize("delays", [(10, 3), (3, 10), (10, 0), (0, 10)])
@on_fake_clock
async def test_the_earlier_due_time_wins_and_the_later_is_dropped(delays):
    queue = WorkQueue()
    for delay in delays:
        queue.add(A, after=delay)
    assert await drain(queue) == [(A, min(delays))]


@on_fake_clock
async def test_a_timer_keeps_the_higher_priority_and_is_not_counted_as_depth():
    queue = WorkQueue()
    queue.add(A, after=1, priority=BACKLOG)
    queue.add(A, after=5)
    assert sum(queue.depths().values()) == 0
    work = await queue.get()
    assert (work.priority, now()) == (NORMAL, 1)


@on_fake_clock
async def test_a_timer_that_rings_while_its_key_is_held_waits_for_done():
    queue = WorkQueue()
    queue.add(A)
    await queue.get()
    queue.add(A, after=1)
    assert await drain(queue, 2) == []
    queue.done(A)
    assert await drain(queue) == [(A, 2)]


@on_fake_clock
async def test_back_off_doubles_up_to_a_cap_and_success_resets_it():
    queue, delays = WorkQueue(), []

    async def fail():
        start = now()
        queue.retry(A)
        queue.done((await queue.get()).key)
        delays.append(now() - start)

    for _ in range(1100):
        await fail()
    queue.forget(A)
    await fail()
    assert delays[:3] == pytest.approx([0.005, 0.01, 0.02])
    assert delays[-2:] == pytest.approx([1000, 0.005])


@on_fake_clock
async def test_a_discarded_key_leaves_nothing_behind():
    queue = WorkQueue()
    queue.retry(A)
    assert queue.remembered() == {A}
    queue.discard(A)
    assert (await drain(queue), queue.remembered()) == ([], set())


@on_fake_clock
async def test_closing_ends_idle_workers_and_hands_out_nothing_more():
    queue = WorkQueue()
    workers = asyncio.gather(queue.get(), queue.get())
    await asyncio.sleep(1)
    queue.add(A)
    queue.close()
    assert await workers == [None, None]


@on_fake_clock
async def test_a_cancelled_worker_passes_its_turn_on():
    queue = WorkQueue()
    first, second = asyncio.create_task(queue.get()), asyncio.create_task(queue.get())
    await asyncio.sleep(1)
    queue.add(A)
    first.cancel()
    assert (await second).key == A


ADDS = st.tuples(
    st.sampled_from([A, B, C]),
    st.sampled_from([0, 0, 1, 7]),
    st.sampled_from([NORMAL, BACKLOG]),
    st.sampled_from([0, 0.5, 3]),
)


@given(st.lists(ADDS, max_size=30), st.integers(1, 4))
@on_fake_clock
async def test_no_add_is_lost_and_no_key_has_two_workers(adds, workers):
    queue, held, owed = WorkQueue(), set(), set()

    async def work():
        while item := await queue.get():
            assert item.key not in held
            held.add(item.key)
            owed.discard(item.key)
            await asyncio.sleep(2)
            held.remove(item.key)
            queue.done(item.key)

    running = asyncio.gather(*(work() for _ in range(workers)))
    for key, after, priority, pause in adds:
        owed.add(key)
        queue.add(key, after=after, priority=priority)
        await asyncio.sleep(pause)
    await asyncio.sleep(100)
    assert (owed, queue.remembered()) == (set(), set())
    queue.close()
    await running
