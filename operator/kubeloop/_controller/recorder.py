"""Turns `Event`s into core/v1 Events, the way client-go's recorder does.

Recording only appends to a bounded queue. One task sends, one request at a time, so events
never crowd out the writes that they describe.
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
    """A stored event, of which nothing is read."""


@dataclass(slots=True)
class _Series:
    """One stored event and its repeats."""

    name: str
    first: float
    count: int = 0
    stored: bool = False


@dataclass(slots=True)
class _Topic:
    """The recent messages that one source gave one object for one reason.

    client-go has one budget for all reasons, which lets chatter hide that a job has ended.
    """

    budget: TokenBucket = field(default_factory=lambda: TokenBucket(1 / 300, 25))
    last: float = 0.0
    series: dict[str, _Series] = field(default_factory=dict)


_History: TypeAlias = defaultdict[tuple[str, str, bool], _Topic]


@dataclass(frozen=True, slots=True)
class _Notice:
    resource: ResourceType
    about: ObjectMeta
    source: str
    event: Event
    series: _Series
    at: float


class Recorder:
    """Counts repeats, combines similar events, and drops what exceeds a budget."""

    def __init__(self, client: Client) -> None:
        self.histories: OrderedDict[str, _History] = OrderedDict()
        self._client = client
        self._queue: asyncio.Queue[_Notice] = asyncio.Queue(_QUEUE_SIZE)

    def record(self, resource: ResourceType, about: ObjectMeta, source: str, event: Event) -> None:
        """Queue an event, or drop it. This never blocks or fails."""
        topic, now = self._history(about.uid)[source, event.reason, event.warning], time.time()
        if self._queue.full() or not topic.budget.try_take():
            return
        if now - topic.last > _SIMILAR_SECONDS and _COMBINED in topic.series:
            topic.series.clear()
        topic.last = now
        message = identity = event.message[:_MESSAGE_LENGTH]
        if message not in topic.series and len(topic.series) >= _SIMILAR_MESSAGES - 1:
            message, identity = _COMBINED + message, _COMBINED
        if identity not in topic.series:
            topic.series[identity] = _Series(_event_name(about.name), now)
        series = topic.series[identity]
        series.count += 1
        event = Event(event.reason, message, event.warning)
        self._queue.put_nowait(_Notice(resource, about, source, event, series, now))

    def forget(self, uid: str) -> None:
        """Drop what is remembered about an object that is gone."""
        self.histories.pop(uid, None)

    async def run(self) -> None:
        """Send queued events until cancelled."""
        while True:
            await self._deliver(await self._queue.get())
            self._queue.task_done()

    async def flush(self, seconds: float) -> None:
        """Give the queued events this long to go out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._queue.join()

    def _history(self, uid: str) -> _History:
        history = self.histories.setdefault(uid, defaultdict(_Topic))
        self.histories.move_to_end(uid)
        if len(self.histories) > _OBJECTS_REMEMBERED:
            self.histories.popitem(last=False)
        return history

    async def _deliver(self, notice: _Notice) -> None:
        for failures in range(_TRIES):
            try:
                await self._send(notice)
            except (KubeError, ValueError) as error:
                if is_outage(error):
                    await asyncio.sleep(backoff(failures, first=0.5, longest=10))
                    continue
                log.info("The event %s was rejected: %s", notice.event.reason, error)
            except Exception:
                log.exception("The event %r cannot be sent", notice.event.reason)
            return

    async def _send(self, notice: _Notice) -> None:
        series, body = notice.series, _body(notice)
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


def _body(notice: _Notice) -> dict[str, Any]:
    about, event = notice.about, notice.event
    return {
        "metadata": {"name": notice.series.name, "namespace": about.namespace or "default"},
        "involvedObject": {
            "apiVersion": notice.resource.api_version,
            "kind": notice.resource.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
            "resourceVersion": about.resource_version,
        },
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message,
        "source": {"component": notice.source},
        "reportingComponent": notice.source,
        "count": notice.series.count,
        "firstTimestamp": datetime.fromtimestamp(int(notice.series.first), UTC),
        "lastTimestamp": datetime.fromtimestamp(int(notice.at), UTC),
    }
