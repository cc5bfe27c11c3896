import asyncio

import pytest

from kubeloop.limits import FairSlots, TokenBucket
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
