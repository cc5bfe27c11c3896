"""A proxy in front of the real API server that records requests and injects faults."""

import asyncio
import contextlib
import dataclasses
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import aiohttp
from aiohttp import web
from yarl import URL

from kubeloop._util.exception_groups import sole_cause
from kubeloop._util.lines import LineSplitter

from .control_plane import ControlPlane
from .faults import Answer, Delay, Drop, Expire, Fault, FaultRule, Hang, LoseReply, Match, Request
from .ports import LOOPBACK

_REQUEST_HEADERS = re.compile("Accept|Authorization|Content-Type|Impersonate-.*|User-Agent", re.I)
_REPLY_HEADERS = ("Content-Type", "Retry-After", "Warning")
_EXPIRED_EVENT = b'{"type":"ERROR","object":%s}\n' % Answer(410).status()


def _any(_: Request) -> bool:
    return True


@dataclasses.dataclass(eq=False)
class _Stream:
    """An open reply. `pending` holds when each piece arrived; an empty piece is the end."""

    request: Request
    pending: asyncio.Queue[tuple[float, bytes]] = dataclasses.field(default_factory=asyncio.Queue)
    interruption: asyncio.Future[Fault] = dataclasses.field(default_factory=asyncio.Future)


class FaultProxy:
    """Point a client at `kubeconfig`, then break its requests by rule.

        async with FaultProxy(control_plane) as proxy:
            proxy.inject(Answer(429, retry_after=1), lambda r: r.resource == "pods", times=3)
            proxy.inject(Expire(), lambda r: "continue" in r.query)
            proxy.interrupt_watches(Hang())

    The caller's own token is forwarded, so RBAC applies. For a user other than the admin, call
    `control_plane.write_kubeconfig(user=..., server=proxy.url)`.
    """

    url: str
    kubeconfig: Path

    def __init__(self, control_plane: ControlPlane) -> None:
        self.requests: list[Request] = []
        """Every request so far, oldest first. Clear it when you like."""
        self.watch_lag = 0.0
        """Watch events arrive this many seconds late."""
        self._control_plane = control_plane
        self._rules: list[FaultRule] = []
        self._streams: set[_Stream] = set()
        self._holds: dict[asyncio.Event, Match] = {}

    async def __aenter__(self) -> Self:
        certificates = self._control_plane.certificates
        async with contextlib.AsyncExitStack() as stack:
            self._session = await stack.enter_async_context(
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(ssl=certificates.client_context(), limit=0),
                    timeout=aiohttp.ClientTimeout(),
                    skip_auto_headers=("Accept-Encoding", "Content-Type", "User-Agent"),
                )
            )
            server = web.Server(self._handle, handler_cancellation=True, access_log=None)
            runner = web.ServerRunner(server, shutdown_timeout=0.01)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(
                runner, LOOPBACK, 0, ssl_context=certificates.server_context()
            ).start()
            self.url = f"https://{LOOPBACK}:{runner.addresses[0][1]}"
            self.kubeconfig = self._control_plane.write_kubeconfig(server=self.url)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def inject(self, fault: Fault, when: Match = _any, *, times: int | None = 1) -> FaultRule:
        """Apply `fault` to the next `times` requests that match, or with None to all of them.

        If several rules match a request, only the oldest applies.
        """
        rule = FaultRule(fault, when, times)
        self._rules.append(rule)
        return rule

    def watches(self, when: Match = _any) -> list[Request]:
        """Return the watches that are open and have not been interrupted."""
        return [stream.request for stream in self._open_watches(when)]

    def interrupt_watches(self, fault: Drop | Hang | Expire, when: Match = _any) -> int:
        """Break the open watches that match, and return how many. Held events are lost."""
        return _interrupt(self._open_watches(when), fault)

    def drop_followed_logs(self) -> int:
        """Cut the connections that follow a pod's log, and return how many."""
        return _interrupt(self._open(lambda request: not request.is_watch), Drop())

    @contextlib.contextmanager
    def holding_watches(self, when: Match = _any) -> Iterator[None]:
        """Hold back the events of matching watches, open or new, until the block ends."""
        released = asyncio.Event()
        self._holds[released] = when
        try:
            yield
        finally:
            del self._holds[released]
            released.set()

    def _open_watches(self, when: Match) -> list[_Stream]:
        return self._open(lambda request: request.is_watch and when(request))

    def _open(self, when: Match) -> list[_Stream]:
        return [s for s in self._streams if not s.interruption.done() and when(s.request)]

    def _fault_for(self, request: Request) -> Fault | None:
        self._rules = [rule for rule in self._rules if not rule.spent]
        for rule in self._rules:
            if rule.when(request):
                rule.hits += 1
                return rule.fault
        return None

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        agent = incoming.headers.get("User-Agent", "")
        body = await incoming.content.read()
        request = Request(incoming.method, incoming.path, dict(incoming.query), agent, body)
        self.requests.append(request)
        request.fault = self._fault_for(request)
        match request.fault:
            case Drop():
                return _drop_connection(incoming)
            case Hang():
                await asyncio.Future()
            case Expire() if request.is_watch:
                request.status = 200
                return web.Response(body=_EXPIRED_EVENT, content_type="application/json")
            case Expire():
                return _reject(request, Answer(410))
            case Answer() as answer:
                return _reject(request, answer)
            case Delay(seconds):
                await asyncio.sleep(seconds)
        try:
            return await self._forward(incoming, request)
        except (aiohttp.ClientError, ConnectionError):
            return _drop_connection(incoming)

    async def _forward(self, incoming: web.BaseRequest, request: Request) -> web.StreamResponse:
        async with self._session.request(
            request.method,
            URL(self._control_plane.url + incoming.raw_path, encoded=True),
            headers=[(k, v) for k, v in incoming.headers.items() if _REQUEST_HEADERS.fullmatch(k)],
            data=request.body or None,
        ) as reply:
            request.status = reply.status
            if isinstance(request.fault, LoseReply):
                return _drop_connection(incoming)
            headers = [(k, v) for k in _REPLY_HEADERS for v in reply.headers.getall(k, ())]
            if not request.is_watch and "follow" not in request.query:
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
            outgoing = web.StreamResponse(status=reply.status, headers=headers)
            await outgoing.prepare(incoming)
            match await self._relay(_Stream(request), reply, outgoing):
                case Drop():
                    return _drop_connection(incoming)
                case Hang():
                    reply.close()
                    await asyncio.Future()
                case Expire():
                    await outgoing.write(_EXPIRED_EVENT)
            return outgoing

    async def _relay(
        self, stream: _Stream, reply: aiohttp.ClientResponse, outgoing: web.StreamResponse
    ) -> Fault | None:
        """Copy a reply until it ends, or return the fault that interrupts it."""
        self._streams.add(stream)
        try:
            async with asyncio.TaskGroup() as tasks:
                reader = tasks.create_task(_read(stream, reply))
                writer = tasks.create_task(self._write(stream, outgoing))
                ends: list[asyncio.Future[Fault] | asyncio.Task[None]] = [
                    stream.interruption,
                    writer,
                ]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                reader.cancel()
                writer.cancel()
        except ExceptionGroup as group:
            raise sole_cause(group, or_first=True) from None
        finally:
            self._streams.discard(stream)
        return stream.interruption.result() if stream.interruption.done() else None

    async def _write(self, stream: _Stream, outgoing: web.StreamResponse) -> None:
        request = stream.request
        while True:
            arrived, piece = await stream.pending.get()
            if request.is_watch:
                await asyncio.sleep(max(0, arrived + self.watch_lag - time.monotonic()))
                while holds := [hold for hold, when in self._holds.items() if when(request)]:
                    await holds[0].wait()
            if not piece or stream.interruption.done():
                return
            await outgoing.write(piece)


def _interrupt(streams: list[_Stream], fault: Fault) -> int:
    for stream in streams:
        stream.request.fault = fault
        stream.interruption.set_result(fault)
    return len(streams)


async def _read(stream: _Stream, reply: aiohttp.ClientResponse) -> None:
    """Queue a reply. A watch is queued as whole events, so that a fault never splits one."""
    splitter = LineSplitter()
    async for chunk in reply.content.iter_any():
        if piece := b"".join(splitter.feed(chunk)) if stream.request.is_watch else chunk:
            stream.pending.put_nowait((time.monotonic(), piece))
    if rest := splitter.flush():
        stream.pending.put_nowait((time.monotonic(), rest))
    stream.pending.put_nowait((time.monotonic(), b""))


def _reject(request: Request, answer: Answer) -> web.Response:
    request.status = answer.code
    headers = {} if answer.retry_after is None else {"Retry-After": str(answer.retry_after)}
    return web.Response(
        status=answer.code, headers=headers, body=answer.status(), content_type="application/json"
    )


def _drop_connection(incoming: web.BaseRequest) -> web.Response:
    if incoming.transport is not None:
        incoming.transport.abort()
    return web.Response()
