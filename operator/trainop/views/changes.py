"""Describes what changed between two reports as plain lines, for output that is not redrawn."""

from collections.abc import Iterator

from trainop.views.report import RankedFailure, Report
from trainop.views.screen import cause_line, failure_line
from trainop.views.text import safe_line
from trainop_api import WaitingReason

_PART_OF_ANY_START = (WaitingReason.POD_TERMINATING, WaitingReason.ROLE_NOT_READY)


def job_changes(before: Report | None, after: Report) -> Iterator[str]:
    """Yield lines for a new failure, a new state and a new reason to wait."""
    name = f"{after.kind} {after.name}"
    if (failure := after.failure) and _gist(failure) != _gist(before.failure if before else None):
        is_old = failure.recovered and before is None
        yield f"{'Recovered from' if is_old else 'Failure'}: {failure_line(failure)}"
        if cause := cause_line(failure):
            yield f"Cause: {cause}"
    if after.state not in ("New", before and before.state):
        yield safe_line(f"{name}: {after.state}")
    fallback = after.in_place_fallback
    if fallback and fallback != (before and before.in_place_fallback):
        yield safe_line(f"{name} restarts by recreating all pods. {fallback.message}")
    reason_before = before and before.waiting and before.waiting.reason
    if after.waiting and after.waiting.reason not in (reason_before, *_PART_OF_ANY_START):
        yield safe_line(f"{name} is waiting, {after.waiting.reason}: {after.waiting.message}")
        yield f"Try: {after.advice}"


def rank_changes(before: Report | None, after: Report) -> Iterator[str]:
    """Yield a line for each rank that has started, ended or hit a problem."""
    known = {(rank.pod, rank.state, rank.restarts) for rank in before.ranks} if before else set()
    for rank in after.ranks:
        not_started = rank.state in ("NoPod", "Pending", "Starting")
        if not not_started and (rank.pod, rank.state, rank.restarts) not in known:
            exited = rank.exit_code and rank.state != "Running"
            code = f", exit code {rank.exit_code}" if exited else ""
            yield safe_line(f"Rank {rank.rank} ({rank.pod}): {rank.state}{code}")


def _gist(failure: RankedFailure | None) -> object:
    """Return what makes a failure news. That the job has recovered from it does not."""
    return failure and (failure.time, failure_line(failure), cause_line(failure))
