"""Turns `Event`s into core/v1 Events, the way client-go's recorder does.

Recording only appends to a bounded queue. One task sends, one request at a time, so events
cannot use up the client's capacity for other writes.
"""

import asyncio
import logging
import re
import time
import uuid
from collections import OrderedDict, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeAlias

from kubeloop._client.client import Client
from kubeloop._controller.events import Event
from kubeloop._model.errors import AlreadyExists, KubeError, NotFound, is_outage
from kubeloop._model.resource import ObjectMeta, Resource, ResourceType
from kubeloop._util.backoff import backoff
from kubeloop._util.ratelimit import TokenBucket

log = logging.getLogger("kubeloop.recorder")

_QUEUE_SIZE = 1000
_OBJECTS_REMEMBERED = 4096
_TRIES = 12
_MESSAGE_LENGTH = 1024
_SIMILAR_MESSAGES, _SIMILAR_SECONDS = 10, 600
_COMBINED = "(combined from similar events): "
_OBJECT_NAME = re.compile(r"(?=.{1,236}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]+(-+[a-z0-9]+)*)*")


class CoreEvent(Resource, plural="events", kind="Event"):
    """A core/v1 Event. It declares no fields, because events are only written."""


@dataclass(slots=True)
class _Series:
    """One stored event and its repeats."""

    name: str
    first: float
    last: float = 0.0
    count: int = 0
    stored: bool = False


@dataclass(slots=True)
class _ReasonHistory:
    """The recent events of one object that have the same source and reason.

    Each reason has its own rate limit. client-go has one for all reasons, so frequent events there
    can suppress an important one.
    """

    rate_limit: TokenBucket = field(default_factory=lambda: TokenBucket(1 / 300, 25))
    last: float = 0.0
    series: dict[str, _Series] = field(default_factory=dict)


_History: TypeAlias = defaultdict[tuple[str, str, bool], _ReasonHistory]


@dataclass(frozen=True, slots=True)
class _QueuedEvent:
    resource: ResourceType
    about: ObjectMeta
    source: str
    event: Event
    series: _Series
    at: float


class Recorder:
    """Counts repeats, combines similar events, and drops those over the rate limit."""

    def __init__(self, client: Client) -> None:
        self.histories: OrderedDict[str, _History] = OrderedDict()
        self._client = client
        self._queue: asyncio.Queue[_QueuedEvent] = asyncio.Queue(_QUEUE_SIZE)

    def record(
        self,
        resource: ResourceType,
        about: ObjectMeta,
        source: str,
        event: Event,
        *,
        repeat_after: float = 0.0,
    ) -> None:
        """Queue an event, or drop it. This never blocks or fails.

        It is also dropped if it was recorded less than `repeat_after` seconds ago.
        """
        history = self._histories_of(about.uid)[source, event.reason, event.warning]
        now, message = time.time(), event.message[:_MESSAGE_LENGTH]
        if (
            repeat_after
            and (same := history.series.get(message))
            and now - same.last < repeat_after
        ):
            return
        if self._queue.full() or not history.rate_limit.try_take():
            return
        if now - history.last > _SIMILAR_SECONDS and _COMBINED in history.series:
            history.series.clear()
        history.last = now
        identity = message
        if message not in history.series and len(history.series) >= _SIMILAR_MESSAGES - 1:
            message, identity = _COMBINED + message, _COMBINED
        if identity not in history.series:
            history.series[identity] = _Series(_event_name(about.name), now)
        series = history.series[identity]
        series.count, series.last = series.count + 1, now
        event = Event(event.reason, message, event.warning)
        self._queue.put_nowait(_QueuedEvent(resource, about, source, event, series, now))

    def forget(self, uid: str) -> None:
        """Drop what is remembered about an object that is gone."""
        self.histories.pop(uid, None)

    async def run(self) -> None:
        """Send queued events until cancelled."""
        while True:
            await self._deliver(await self._queue.get())
            self._queue.task_done()

    async def flush(self, seconds: float) -> None:
        """Wait until the queued events are sent, for at most this many seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._queue.join()

    def _histories_of(self, uid: str) -> _History:
        history = self.histories.setdefault(uid, defaultdict(_ReasonHistory))
        self.histories.move_to_end(uid)
        if len(self.histories) > _OBJECTS_REMEMBERED:
            self.histories.popitem(last=False)
        return history

    async def _deliver(self, queued: _QueuedEvent) -> None:
        for failures in range(_TRIES):
            try:
                await self._send(queued)
            except (KubeError, ValueError) as error:
                if is_outage(error):
                    await asyncio.sleep(backoff(failures, first=0.5, longest=10))
                    continue
                log.info("The event %s was rejected: %s", queued.event.reason, error)
            except Exception:
                log.exception("The event %r cannot be sent", queued.event.reason)
            return

    async def _send(self, queued: _QueuedEvent) -> None:
        series, body = queued.series, _body(queued)
        if series.stored:
            repeat = {name: body[name] for name in ("count", "lastTimestamp", "message")}
            with suppress(NotFound):  # Events expire after an hour.
                await self._client.patch(
                    CoreEvent, series.name, repeat, body["metadata"]["namespace"]
                )
                return
        with suppress(AlreadyExists):  # The reply to an earlier try was lost.
            await self._client.create(CoreEvent, body)
        series.stored = True


def _event_name(about: str) -> str:
    return f"{about}.{time.time_ns():x}" if _OBJECT_NAME.fullmatch(about) else str(uuid.uuid4())


def _body(queued: _QueuedEvent) -> dict[str, Any]:
    about, event = queued.about, queued.event
    return {
        "metadata": {"name": queued.series.name, "namespace": about.namespace or "default"},
        "involvedObject": {
            "apiVersion": queued.resource.api_version,
            "kind": queued.resource.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
            "resourceVersion": about.resource_version,
        },
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message,
        "source": {"component": queued.source},
        "reportingComponent": queued.source,
        "count": queued.series.count,
        "firstTimestamp": datetime.fromtimestamp(int(queued.series.first), UTC),
        "lastTimestamp": datetime.fromtimestamp(int(queued.at), UTC),
    }
