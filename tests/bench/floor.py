"""The floor: a bare aiohttp client, in a process of its own, that sends ready-made requests."""

import asyncio
import ssl
import time
from typing import NamedTuple

import aiohttp
import uvloop

AT_A_TIME = 32


class Call(NamedTuple):
    method: str
    path: str
    body: bytes = b""


async def at_a_time(items, act):
    """Await `act` for every item, `AT_A_TIME` at once."""
    pending = iter(items)

    async def work():
        for item in pending:
            await act(item)

    await asyncio.gather(*(work() for _ in range(AT_A_TIME)))


def send(url, authority, token, *steps):
    """Send each list of calls once the one before is answered. Return the start, and CPU seconds.

    Connections are opened before the clock starts, which an operator does not get to do.
    """
    return uvloop.run(_send(url, authority, token, steps))


async def _send(url, authority, token, steps):
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept-Encoding": "identity",
    }
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority))
    async with aiohttp.ClientSession(url, connector=connector, headers=headers) as session:

        async def call(each):
            async with session.request(each.method, each.path, data=each.body) as reply:
                answer = await reply.read()
                assert reply.ok, answer

        await at_a_time([Call("GET", "/version")] * AT_A_TIME, call)
        await asyncio.sleep(0.2)
        start, cpu = time.monotonic(), time.process_time()
        for step in steps:
            await at_a_time(step, call)
        return start, time.process_time() - cpu
