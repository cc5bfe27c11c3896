import asyncio

import pytest

from kubeloop._util.ratelimit import ExpiringSemaphore, FairSlots, TokenBucket
from tests.support.fake_clock import now, on_fake_clock


async def use(slots, flow):
    await slots.acquire(flow)
    try:
        await asyncio.sleep(1)
    finally:
        slots.release()
    return now()


@on_fake_clock
async def test_a_small_flow_is_not_stuck_behind_a_huge_one():
    slots = FairSlots(8)
    huge = asyncio.gather(*(use(slots, "huge") for _ in range(2000)))
    await asyncio.sleep(0.5)
    assert await asyncio.gather(*(use(slots, "small") for _ in range(4))) == [2, 2, 2, 2]
    assert max(await huge) == 251


@on_fake_clock
async def test_cancelled_waiters_lose_no_slot():
    slots = FairSlots(1)
    await slots.acquire(None)
    waiters = [asyncio.create_task(slots.acquire(flow)) for flow in "abc"]
    await asyncio.sleep(1)
    waiters[0].cancel()
    slots.release()  # The slot goes to the second, which is cancelled before it can run.
    waiters[1].cancel()
    await waiters[2]
    slots.release()
    assert await asyncio.gather(use(slots, "a"), use(slots, "b")) == [2, 3]


@on_fake_clock
async def test_a_bucket_allows_its_burst_and_then_its_rate():
    bucket = TokenBucket(rate=10, burst=3)

    async def take():
        await bucket.take()
        return now()

    times = await asyncio.gather(*(take() for _ in range(6)))
    assert times == pytest.approx([0, 0, 0, 0.1, 0.2, 0.3])
    await asyncio.sleep(100)
    assert [bucket.try_take() for _ in range(4)] == [True, True, True, False]


async def enter(semaphore, seconds):
    async with semaphore.slot():
        entered = now()
        await asyncio.sleep(seconds)
    return entered


@on_fake_clock
async def test_a_semaphore_admits_the_next_when_one_is_through_or_has_taken_too_long():
    semaphore = ExpiringSemaphore(size=2, seconds=3)
    stays = [60, 1, 60, 60, 60]
    assert await asyncio.gather(*(enter(semaphore, each) for each in stays)) == [0, 0, 1, 3, 4]
    assert await asyncio.gather(*(enter(semaphore, 1) for _ in range(3))) == [64, 64, 65]


@on_fake_clock
async def test_a_cancelled_task_leaves_the_semaphore_at_once():
    semaphore = ExpiringSemaphore(size=1, seconds=30)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.gather(enter(semaphore, 60), enter(semaphore, 60)), 1)
    assert await enter(semaphore, 0) == 1


@on_fake_clock
async def test_slots_can_be_added_and_taken_away_while_in_use():
    slots = FairSlots(1)
    users = asyncio.gather(*(use(slots, "a") for _ in range(5)))
    await asyncio.sleep(0.5)
    slots.resize(3)
    slots.resize(1)
    assert await users == [1, 1.5, 1.5, 2.5, 3.5]
