"""Shares workers or request slots among namespaces, so that none can hold up the others."""

import asyncio
from collections import Counter, OrderedDict, deque

CEILING = 3
"""How many times its size a `FairShare` can lend in all."""


class FairShare:
    """Counts what each namespace holds, and says whether it may take one more.

    While some of `size` is free, any may. A namespace can then hold everything for as long as its
    work hangs, and nothing can be taken back. So one that holds less than an equal share may
    borrow beyond `size`, until the others have given theirs back.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._held: Counter[str] = Counter()
        self._total = 0

    def allows(self, namespace: str) -> bool:
        if self._total < self.size:
            return True
        holders = len(self._held) + (namespace not in self._held)
        is_below_share = self._held[namespace] < max(self.size // holders, 1)
        return is_below_share and self._total < CEILING * self.size

    def take(self, namespace: str) -> None:
        self._held[namespace] += 1
        self._total += 1

    def give_back(self, namespace: str) -> None:
        self._held[namespace] -= 1
        self._total -= 1
        if not self._held[namespace]:
            del self._held[namespace]


class NamespaceSlots:
    """A semaphore whose slots go to namespaces in turn, as far as a `FairShare` allows."""

    def __init__(self, size: int) -> None:
        self._share = FairShare(size)
        self._waiting: OrderedDict[str, deque[asyncio.Future[None]]] = OrderedDict()

    async def acquire(self, namespace: str) -> None:
        if namespace not in self._waiting and self._share.allows(namespace):
            self._share.take(namespace)
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(namespace, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(namespace)
            raise

    def release(self, namespace: str) -> None:
        self._share.give_back(namespace)
        while (chosen := next(filter(self._share.allows, self._waiting), None)) is not None:
            turns = self._waiting.pop(chosen)
            turn = turns.popleft()
            if turns:
                self._waiting[chosen] = turns
            if not turn.cancelled():
                self._share.take(chosen)
                turn.set_result(None)
