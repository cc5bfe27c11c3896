"""Edits a job's list of incidents, which stays small enough to store in its status."""

import json
from datetime import datetime

from trainop_api import Failure, IncidentRecord

History = tuple[IncidentRecord, ...]

NEWEST_KEPT = 9
MESSAGE_BYTES = 280
"""With the longest names of a pod and a node, ten records then take under 8 KiB of JSON."""


def appended(history: History, failure: Failure, attempt: int) -> History:
    """Return the list with one more incident. Of the older ones it keeps the first."""
    number = history[-1].number + 1 if history else 1
    first, *later = (*history, _record(failure, number, attempt))
    return (first, *later[-NEWEST_KEPT:])


def corrected(history: History, failure: Failure) -> History:
    """Return the list with `failure` as the cause of its newest incident."""
    if not history:
        return history
    *older, newest = history
    record = _record(failure, newest.number, newest.attempt)
    return (*older, record)


def recovered(history: History, now: datetime) -> History:
    """Return the list with every incident over."""
    if not history or history[-1].recovered_at:
        return history
    update = {"recovered_at": now}
    return tuple(each if each.recovered_at else each.model_copy(update=update) for each in history)


def _record(failure: Failure, number: int, attempt: int) -> IncidentRecord:
    return IncidentRecord(
        number=number,
        attempt=attempt,
        failed_at=failure.time,
        pod=failure.pod,
        node=failure.node,
        category=failure.category or "",
        message=_shortened(failure.summary or failure.reason),
    )


def _shortened(text: str) -> str:
    """Cut a text to `MESSAGE_BYTES` as the API server stores it, which escapes HTML too."""
    size = 0
    for position, character in enumerate(text):
        size += 6 if character in "<>&" else len(json.dumps(character)) - 2
        if size > MESSAGE_BYTES:
            return f"{text[:position]}..."
    return text
