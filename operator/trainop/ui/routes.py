"""The pages' handlers. Each takes what it needs from the caches, and renders on a thread."""

import asyncio
import functools
import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import yaml
from aiohttp import web

from kubeloop import Key, KubeError
from trainop.jobs import Kind, resolve_job
from trainop.ui.cluster import WatchedCluster
from trainop.ui.job_page import job_page, replicas_to_follow
from trainop.ui.log_stream import LogStream
from trainop.ui.overview import Filters, Rows, overview
from trainop.ui.rendering import render
from trainop.views.last_lines import Limits
from trainop.views.report import report
from trainop.views.stack_reader import StackReader
from trainop_api import Job

_JOB = "/jobs/{namespace}/{kind}/{name}"
_READ_SECONDS = 5
_STACK_READERS_KEPT = 16


class Routes:
    def __init__(self, cluster: WatchedCluster) -> None:
        self._cluster, self._rows = cluster, Rows()
        self._stack_reader = functools.lru_cache(_STACK_READERS_KEPT)(
            lambda uid: StackReader(cluster.client, Limits(seconds=2))
        )

    def table(self) -> list[web.AbstractRouteDef]:
        """Return every route. None takes a method that writes."""
        return [
            web.get("/", self._overview),
            web.get(_JOB, self._job),
            web.get(f"{_JOB}/yaml", self._yaml),
            web.get(f"{_JOB}/logs", self._logs),
            web.static("/static", Path(__file__).with_name("static")),
        ]

    async def _overview(self, request: web.Request) -> web.Response:
        jobs, filters = self._cluster.jobs(), Filters.parse(request.query)
        return await self._page(
            "overview.html", lambda now: overview(self._rows.of(jobs), filters, now)
        )

    async def _job(self, request: web.Request) -> web.Response:
        if (found := self._find(request)) is None:
            return await self._not_found(request)
        job, rank = resolve_job(*found), _rank(request)
        pods, events = self._cluster.pods_of(job.stored), self._cluster.events_of(job.stored)
        reader = self._stack_reader(job.stored.metadata.uid)
        if not self._cluster.outage:
            await reader.read(job, pods or ())
        stacks = dict(reader.stacks(job))
        return await self._page(
            "job.html",
            lambda now: job_page(job, report(job, pods, events, stacks=stacks), rank, now),
        )

    async def _yaml(self, request: web.Request) -> web.Response:
        """Read the job afresh, since the cache has only the fields that our models declare."""
        if (found := self._find(request)) is None:
            return await self._not_found(request)
        kind, job = found
        resource, (namespace, name) = job.resource_type, job.key
        path = f"/apis/{resource.api_version}/namespaces/{namespace}/{resource.plural}/{name}"
        stored, problem = b"", ""
        try:
            async with asyncio.timeout(_READ_SECONDS):
                stored = await self._cluster.client.request("GET", path)
        except (KubeError, TimeoutError) as error:
            problem = str(error) or "the API server did not answer"
        page = {"kind": kind.name, "namespace": namespace, "name": name, "problem": problem}
        return await self._page("yaml.html", lambda _: page | {"text": _as_yaml(stored)})

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        """Use a WebSocket, since a browser allows all its tabs only six open HTTP requests."""
        if (found := self._find(request)) is None:
            return await self._not_found(request)
        replicas = replicas_to_follow(resolve_job(*found), _rank(request))
        socket = web.WebSocketResponse(heartbeat=30, compress=False)
        await socket.prepare(request)
        try:
            async with asyncio.TaskGroup() as tasks:
                stream = LogStream(self._cluster, found[1], replicas)
                sending = tasks.create_task(stream.run(socket.send_json))
                async for _ in socket:  # This ends when the page goes. Nothing it sends is used.
                    pass
                sending.cancel()
        except* ConnectionError:
            pass
        return socket

    def _find(self, request: web.Request) -> tuple[Kind, Job] | None:
        parts = request.match_info
        for kind in self._cluster.kinds:
            if kind.name.lower() == parts["kind"]:
                job = self._cluster.job(kind, Key(parts["namespace"], parts["name"]))
                return (kind, job) if job else None
        return None

    async def _not_found(self, request: web.Request) -> web.Response:
        return await self._page("missing.html", lambda _: request.match_info, status=404)

    async def _page(
        self, template: str, build: Callable[[datetime], object], status: int = 200
    ) -> web.Response:
        cluster, now = self._cluster, datetime.now(UTC)
        frame = {
            "server": cluster.client.server,
            "scope": cluster.namespace,
            "outage": cluster.outage,
            "forbidden": cluster.forbidden,
            "errors": cluster.errors,
        }
        html = await asyncio.to_thread(lambda: render(template, page=build(now), now=now, **frame))
        return web.Response(text=html, status=status, content_type="text/html")


def _rank(request: web.Request) -> int | None:
    text = request.query.get("rank", "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _as_yaml(stored: bytes) -> str:
    if not stored:
        return ""
    document = json.loads(stored)
    document["metadata"].pop("managedFields", None)
    return yaml.dump(document, Dumper=_BlockDumper, allow_unicode=True, width=120)


class _BlockDumper(yaml.SafeDumper):
    """Writes a script or a traceback as a block of lines, as kubectl does."""

    def represent_scalar(
        self, tag: str, value: object, style: str | None = None
    ) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in str(value) else style)
