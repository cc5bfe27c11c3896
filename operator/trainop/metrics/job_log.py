"""Logs each change of a job's state, and a summary that lasts after the job is deleted."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from kubeloop import Manager
from trainop.jobs import Kind
from trainop_api import Job

log = logging.getLogger("trainop")


def log_change(manager: Manager, kind: Kind, old: Job | None, new: Job | None) -> None:
    """Listen to the job cache. A job gets its summary when it ends, or is deleted before that."""
    if old is None or not manager.is_leader:
        return
    about = {"controller": kind.controller_name, "key": str(old.key)}
    if new and new.status.state not in ("", old.status.state):
        log.info("%s is %s", kind.name, new.status.state, extra=about)
    if (new is None or new.status.ending) and not old.status.ending and kind.is_ours(old):
        log.info("Job summary", extra=about | summary(kind, new or old, manager.now()))


def summary(kind: Kind, job: Job, now: datetime) -> dict[str, Any]:
    """Return the fields of a job's summary. None has text from a pod's log."""
    status, meta = job.status, job.metadata
    ended = status.completion_time or now
    failure = status.last_failure
    held = status.accelerators.seconds(ended) if status.accelerators else {}
    fields = {
        "kind": kind.name,
        "namespace": meta.namespace,
        "job": meta.name,
        "uid": meta.uid,
        "labels": dict(meta.labels),
        "outcome": status.ending.type if status.ending else "Deleted",
        "reason": status.current_reason,
        "createdAt": _timestamp(meta.creation_timestamp),
        "startedAt": _timestamp(status.start_time),
        "endedAt": _timestamp(ended),
        "replicas": status.wanted_replicas,
        "restarts": status.restarts or 0,
        "incidents": status.history[-1].number if status.history else 0,
        "lastFailureCategory": failure and failure.category,
        "lastFailureNode": failure and failure.node,
        "seconds": _by_activity(status.goodput.seconds(ended)) if status.goodput else None,
        "acceleratorSeconds": {name: _by_activity(each) for name, each in held.items()},
        "acceleratorsStillHeld": status.accelerators.held if status.accelerators else {},
    }
    return {name: value for name, value in fields.items() if value not in (None, {})}


def _by_activity(seconds: Mapping[Any, int]) -> dict[str, int]:
    return {activity.lower(): each for activity, each in seconds.items()}


def _timestamp(time: datetime | None) -> str | None:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if time else None
