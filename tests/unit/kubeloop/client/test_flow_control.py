"""The windows, against a model of a server with a number of seats and a queue."""

import asyncio
import contextlib

from kubeloop._client.flow_control import LeasePriority, Ticket, WriteLimiter
from tests.support.fake_clock import now, on_fake_clock


class Server:
    def __init__(self, seats):
        self.limiter, self.seats, self.waits = WriteLimiter(64), asyncio.Semaphore(seats), []
        self.pool = asyncio.Semaphore(64)

    async def write(self, kind, seconds, namespace="a"):
        ticket = Ticket()
        await self.limiter.enter(ticket, kind, namespace, None)
        async with self.pool:
            sent = self.limiter.sending(ticket)
            async with self.seats:
                self.waits.append(now() - sent)
                await asyncio.sleep(seconds)
        self.limiter.answered(ticket, sent)
        self.limiter.leave(ticket)

    def burst(self, kind, count, seconds, namespace="a"):
        return asyncio.gather(*(self.write(kind, seconds, namespace) for _ in range(count)))


@on_fake_clock
async def test_few_seats_stay_busy_behind_a_short_queue():
    server = Server(seats=5)
    await server.burst("services", 500, 0.002)
    await server.burst("pods", 500, 1)
    assert max(server.waits) < 3.1
    assert now() < 102


@on_fake_clock
async def test_a_window_that_was_wide_open_starts_small_after_a_pause():
    server = Server(seats=5)
    await server.burst("pods", 500, 0.002)
    await asyncio.sleep(3)
    await server.burst("pods", 100, 1)
    assert max(server.waits) < 3.1


@on_fake_clock
async def test_a_server_that_is_short_of_cpu_is_never_idle():
    server = Server(seats=2)
    await server.burst("pods", 2000, 0.01)
    assert now() < 10.001
    assert max(server.waits) > 0.3  # All 64 were in flight.


@on_fake_clock
async def test_a_distant_server_gets_every_slot_within_four_round_trips():
    server = Server(seats=1000)
    await server.burst("pods", 4 + 8 + 16 + 32 + 64 * 10, 0.1)
    assert now() < 1.401


@on_fake_clock
async def test_hung_writes_hold_back_others_only_until_a_reply_overtakes_them():
    server = Server(seats=1000)
    hung = server.burst("pods", 4, 30)
    await asyncio.sleep(1)
    healthy = server.burst("pods", 4, 0.01)
    await asyncio.sleep(1)
    assert not healthy.done()
    await server.write("services", 0.01)
    await healthy
    assert now() < 3
    await hung


@on_fake_clock
async def test_many_namespaces_share_one_short_queue():
    server = Server(seats=5)
    await asyncio.gather(*(server.burst("pods", 8, 1, str(number)) for number in range(40)))
    assert max(server.waits) < 3.1
    assert now() < 65


@on_fake_clock
async def test_a_namespace_whose_writes_hang_leaves_room_for_another():
    server = Server(seats=1000)
    hung = server.burst("pods", 40, 30, "hung")
    await asyncio.sleep(1)
    await server.burst("pods", 8, 0.01, "healthy")
    assert now() < 1.1
    await hung


@on_fake_clock
async def test_the_windows_of_idle_namespaces_are_dropped():
    server = Server(seats=1000)
    hung = server.burst("pods", 1, 300, "hung")
    for number in range(100):
        await server.write("pods", 1, str(number))
    kept = {namespace for _, namespace in server.limiter._windows}
    assert {None, "hung", "99"} <= kept
    assert len(kept) < 10
    await hung


@on_fake_clock
async def test_a_late_renewal_holds_back_new_requests_and_then_abandons_old_ones():
    priority = LeasePriority()

    async def old_request():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(30) as limit:
                priority.in_flight.add(limit)
                await asyncio.Future()
        return now()

    old = asyncio.create_task(old_request())
    with priority.renewing(hold_after=1, abandon_after=4):
        await asyncio.sleep(0.5)
    await asyncio.sleep(9.5)
    assert priority.may_send.is_set() and not old.done()
    with priority.renewing(hold_after=1, abandon_after=4):
        await asyncio.sleep(2)
        assert not priority.may_send.is_set()
        assert await old == 14
    assert priority.may_send.is_set()
