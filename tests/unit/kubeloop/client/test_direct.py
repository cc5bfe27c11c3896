"""The direct pool, against a server on loopback that answers with the bytes that it is given."""

import asyncio
import contextlib
import gc
import ssl
import weakref

import pytest

from kubeloop._client.credentials import Access
from kubeloop._client.direct import DirectPool
from kubeloop.envtest import eventually

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CLOSE = b""
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Server:
    def __init__(self, replies):
        self.replies, self.heads, self.opened, self.closed = list(replies), [], 0, 0

    async def serve(self, reader, writer):
        self.opened += 1
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                self.heads.append(await reader.readuntil(b"\r\n\r\n"))
                if self.replies:
                    writer.write(self.replies.pop(0))
                if self.replies[:1] == [CLOSE]:
                    self.replies.pop(0)
                    break
        writer.close()
        self.closed += 1

    async def get(self, target="/x", headers=(), before_sending=lambda: None):
        reply = await self.pool.request(self.access, "GET", target, headers, b"", before_sending)
        return reply.status, await reply.read()


@contextlib.asynccontextmanager
async def answering(*replies, idle_seconds=60):
    server = Server(replies)
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0) as listening:
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/prefix"
        server.access = Access(url, "default", "", TLS, None, None)
        server.pool = DirectPool("test", idle_seconds)
        try:
            yield server
        finally:
            await server.pool.close()


@pytest.mark.parametrize(
    ("replies", "connections"),
    [
        ([OK], 1),
        (
            [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"],
            1,
        ),
        ([b"HTTP/1.1 100 Continue\r\n\r\n" + OK], 1),
        ([OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")], 2),
        ([b"HTTP/1.0 200 OK\r\n\r\nok", CLOSE], 2),
        ([OK + OK.replace(b"200", b"408")], 2),
    ],
)
async def test_each_way_to_end_a_reply(replies, connections):
    async with answering(*replies, OK) as server:
        assert [await server.get(), await server.get()] == [(200, b"ok")] * 2
        assert server.opened == connections
        assert server.heads[0].startswith(b"GET /prefix/x HTTP/1.1\r\nHost: 127.0.0.1:")


@pytest.mark.parametrize(
    "reply",
    [
        OK[:-1],
        OK[:20],
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n",
        b"SSH-2\n",
    ],
)
async def test_a_broken_reply_is_an_error_and_spoils_no_other(reply):
    async with answering(reply, CLOSE, OK) as server:
        with pytest.raises(ConnectionError):
            await server.get()
        assert await server.get() == (200, b"ok")


async def test_a_cancelled_request_gives_its_reply_to_no_other():
    async with answering() as server:
        waiting = asyncio.create_task(server.get())
        await eventually(lambda: server.heads)
        waiting.cancel()
        await eventually(lambda: server.closed)
        server.replies.append(OK)
        assert await server.get() == (200, b"ok")


async def test_an_idle_connection_is_closed_and_freed_with_no_garbage_collection():
    async with answering(OK, idle_seconds=0.05) as server:
        gc.disable()
        try:
            await server.get()
            connection = weakref.ref(server.pool._idle[0])
            await eventually(lambda: server.closed and connection() is None)
        finally:
            gc.enable()


@pytest.mark.parametrize(
    "given",
    [
        {"target": "/x HTTP/1.1"},
        {"target": "/x\r\nEvil:1"},
        {"headers": [("Authorization", "Bearer a\r\nEvil: 1")]},
        {"before_sending": lambda: int("refused")},
    ],
)
async def test_nothing_is_sent_that_could_be_read_as_more_than_it_is(given):
    async with answering(OK) as server:
        with pytest.raises(ValueError):
            await server.get(**given)
        await server.get()
        assert len(server.heads) == 1
