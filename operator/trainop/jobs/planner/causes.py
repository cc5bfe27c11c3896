"""Describes a failure: its category, a summary of one line, and a message."""

import signal
from dataclasses import replace
from functools import lru_cache

from trainop.jobs.diagnosis import KILLS, LogSummary, categorise, summarise_log
from trainop.jobs.model.objects import ContainerStateTerminated, Pod
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.inputs import FailedRun
from trainop_api import Failure, FailureCategory

MESSAGE_BYTES = 1024
SUMMARY_LENGTH = 200
KILLED = tuple(128 + each for each in KILLS)
"""The exit codes of SIGBUS, SIGKILL and SIGSEGV. Losing a peer causes none of them."""

_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}
_summarise_termination_message = lru_cache(maxsize=256)(summarise_log)


def container_failure(
    builder: PlanBuilder,
    pod: Pod,
    container: str,
    exit: ContainerStateTerminated,
    *,
    previous: bool = False,
    attempt: int | None = None,
) -> Failure:
    """Describe one container's exit, by its log if that shows why, else by its termination message.

    `previous` says that the kubelet has since restarted the container. An `attempt` says that only
    its command has exited, so the end of the log stands in for the termination message.
    """
    run = FailedRun(pod.metadata.name, pod.metadata.uid, container, exit.finished_at, attempt)
    log = builder.failure_log(pod, run, previous=previous)
    if log and attempt is not None:
        exit = replace(exit, message=log.ending)
    found = log if log and log != LogSummary() else _summarise_termination_message(exit.message)
    reason = exit.reason or "Error"
    # A process that was killed printed no traceback, so one in its log is about something else.
    was_killed = exit.exit_code in KILLED or reason == "OOMKilled"
    if found.headline and not was_killed:
        summary, message = found.headline, (log and log.traceback) or exit.message
    elif name := _SIGNAL_NAMES.get(found.signal or 0):
        summary = f"A worker process was killed by {name}"
        message = summary if log else exit.message
    elif name := _SIGNAL_NAMES.get(exit.exit_code - 128):
        summary = f"The container was killed by {name}"
        message = "\n".join(filter(None, (exit.message.rstrip(), summary))) if log else exit.message
    else:
        summary, message = f"Exit code {exit.exit_code}", exit.message
    return Failure(
        pod=pod.metadata.name,
        node=pod.spec.node_name or None,
        container=container,
        exit_code=exit.exit_code,
        reason=reason,
        category=categorise(reason, exit.exit_code, found, disrupted=False).value,
        summary=summary,
        message=tail(message),
        time=exit.finished_at or builder.timestamp,
    )


def with_reason(failure: Failure, reason: str, message: str = "", *, disrupted: bool) -> Failure:
    """Return a failure for which the cluster or the operator gives the reason, and not a log."""
    category = categorise(reason, failure.exit_code, LogSummary(), disrupted=disrupted)
    return failure.model_copy(
        update={
            "reason": reason,
            "category": category.value,
            "summary": " ".join(message.split())[:SUMMARY_LENGTH] or None,
            "message": tail(message),
        }
    )


def without_culprit(failure: Failure, still_running: str) -> Failure:
    """Return a victim's failure, which says that no rank was found to have caused it."""
    others = f" Still running: {still_running}." if still_running else ""
    said = f"No culprit was found: every rank that exited had only lost a peer.{others}"
    rest = tail(failure.message or "", MESSAGE_BYTES - len(said) - 1)
    summary = f"No culprit was found. {failure.summary or ''}".strip()[:SUMMARY_LENGTH]
    message = f"{said}\n{rest}" if rest else said
    return failure.model_copy(update={"summary": summary, "message": message})


def is_victim(failure: Failure) -> bool:
    """Tell whether a rank failed only because it lost a peer."""
    return failure.category == FailureCategory.LOST_PEER


def tail(text: str, size: int = MESSAGE_BYTES) -> str | None:
    """Return the last `size` bytes of `text`, where a traceback has its exception."""
    return text.encode(errors="replace")[-size:].decode(errors="ignore") or None
