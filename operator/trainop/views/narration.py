"""Tells the difference between two reports in plain lines, for where nothing can be redrawn."""

from collections.abc import Iterator

from trainop.views.report import Report
from trainop.views.screen import failure_line
from trainop.views.text import inert_line
from trainop_api import WaitingReason


def job_news(before: Report | None, after: Report) -> Iterator[str]:
    """Yield a line for a new failure, a new state and a new reason to wait."""
    name = f"{after.kind} {after.name}"
    if after.failure and after.failure != (before and before.failure):
        yield f"First failure: {failure_line(after.failure)}"
    if after.state not in ("New", before and before.state):
        yield inert_line(f"{name}: {after.state}")
    reason_before = before and before.waiting and before.waiting.reason
    # Every restart waits for its old pods to go, which is no news.
    if after.waiting and after.waiting.reason not in (reason_before, WaitingReason.POD_TERMINATING):
        yield inert_line(f"{name} is waiting, {after.waiting.reason}: {after.waiting.message}")
        yield f"Try: {after.advice}"


def rank_news(before: Report | None, after: Report) -> Iterator[str]:
    """Yield a line for each rank that has begun to run, ended or run into trouble."""
    known = {(rank.pod, rank.state, rank.restarts) for rank in before.ranks} if before else set()
    for rank in after.ranks:
        in_passing = rank.state in ("NoPod", "Pending", "Starting")
        if not in_passing and (rank.pod, rank.state, rank.restarts) not in known:
            exited = rank.exit_code and rank.state != "Running"
            code = f", exit code {rank.exit_code}" if exited else ""
            yield inert_line(f"Rank {rank.rank} ({rank.pod}): {rank.state}{code}")
