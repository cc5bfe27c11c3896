"""The faults. Each injects itself once, and returns how many requests or processes it hit."""

import asyncio
import signal

from kubeloop.envtest import Answer, Drop, Expire, Hang, LoseReply


class Faults:
    ON_THE_WIRE = (
        "dropped_requests",
        "dropped_watches",
        "hung_requests",
        "hung_watches",
        "lost_replies",
        "too_many_requests",
        "server_errors",
        "expired_versions",
        "expired_continue_tokens",
        "lagging_pods",
        "lagging_jobs_or_services",
    )
    OF_PROCESSES = ("killed_leader", "api_server_restart", "stopped_leader")
    DECKS = (ON_THE_WIRE, ON_THE_WIRE, OF_PROCESSES, ("rotated_token",))
    """One fault of each deck is under way at a time."""
    ALL = frozenset().union(*DECKS)

    def __init__(self, proxy, operators, control_plane, random):
        self._proxy, self._operators, self._control_plane = proxy, operators, control_plane
        self._random = random

    async def dropped_requests(self):
        return await self._spoil(Drop(), share=0.3)

    async def dropped_watches(self):
        return await self._interrupt(Drop())

    async def hung_requests(self):
        return await self._spoil(Hang(), share=0.1, times=4)

    async def hung_watches(self):
        return await self._interrupt(Hang())

    async def lost_replies(self):
        return await self._spoil(LoseReply(), lambda request: request.is_write, share=0.5)

    async def too_many_requests(self):
        return await self._spoil(Answer(429, self._random.choice([None, 1])), share=0.3)

    async def server_errors(self):
        return await self._spoil(Answer(self._random.choice([500, 502, 503, 504])), share=0.3)

    async def expired_versions(self):
        return await self._interrupt(Expire())

    async def expired_continue_tokens(self):
        self._proxy.interrupt_watches(Expire(), lambda request: request.resource == "pods")
        return await self._spoil(Expire(), lambda request: "continue" in request.query, times=2)

    async def lagging_pods(self):
        return await self._lag(lambda request: request.resource == "pods")

    async def lagging_jobs_or_services(self):
        return await self._lag(self._one_kind(["pytorchjobs", "services"]))

    async def rotated_token(self):
        """The API server remembers a good token for 10 s, so the refusals come later."""
        await self._operators.rotate_token()
        seen = []
        with self._proxy.inject(Drop(), seen.append):  # It matches nothing, and only looks on.
            for _ in range(12):
                await asyncio.sleep(1)
                if refused := sum(request.status == 401 for request in seen):
                    return refused
        return 0

    async def api_server_restart(self):
        await self._control_plane.restart_api_server()
        return 1

    async def killed_leader(self):
        leader = await self._operators.leader()
        leader.send_signal(signal.SIGKILL)
        await self._operators.leader(other_than=leader)
        return 1

    async def stopped_leader(self):
        """It wakes up in the middle of its work, just after another has taken over."""
        leader = await self._operators.leader()
        leader.send_signal(signal.SIGSTOP)
        try:
            await self._operators.leader(other_than=leader)
        finally:
            leader.send_signal(signal.SIGCONT)
        assert await asyncio.wait_for(leader.wait(), 60) == 1, "a deposed leader must exit with 1"
        return 1

    async def _spoil(self, fault, when=lambda _: True, share=1.0, times=40):
        def chosen(request):
            return when(request) and self._random.random() < share

        with self._proxy.inject(fault, chosen, times=times) as rule:
            await asyncio.sleep(1.5)
        return rule.hits

    async def _interrupt(self, fault):
        """The events of the last second go down with the watch."""
        chosen = self._one_kind()
        with self._proxy.holding_watches(chosen):
            await asyncio.sleep(1)
            return self._proxy.interrupt_watches(fault, chosen)

    async def _lag(self, lagging):
        """Hold back one kind, so that the caches disagree about what came first."""
        with self._proxy.holding_watches(lagging):
            await asyncio.sleep(self._random.uniform(1, 4))
        return len(self._proxy.watches(lagging))

    def _one_kind(self, among=("pods", "services", "pytorchjobs")):
        resource = self._random.choice(among)
        return lambda request: request.resource == resource
