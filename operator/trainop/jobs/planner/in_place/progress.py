"""Tells from the supervisors' reports what reading the logs would: whether the job has hung."""

from datetime import datetime

from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.inputs import LogActivity
from trainop.jobs.planner.reports import report_of

RECHECK_SECONDS = 0.5
_HEARTBEAT_SECONDS = 2


def reported_activity(builder: PlanBuilder, replicas: ClassifiedReplicas) -> LogActivity:
    """Return what the ranks' output shows. It is called silent only up to when all were heard."""
    policy, number = builder.job.failure_policy, builder.attempt.number
    reports = {
        f"{replica.name}/{replica.role.container}": report
        for replica, pod in replicas.live
        if (report := report_of(builder, pod)) and report.attempt == number
    }
    logged_by = next((name for name, each in reports.items() if each.last_progress_at), None)
    running = sum(pod.runs(replica.role.container) for replica, pod in replicas.live)
    if not reports or len(reports) < running:
        return LogActivity(logged_by)

    heard_at = min(each.heard_at for each in reports.values())
    # A rank that has finished may be the one that logged, so its exit counts as progress.
    signs = [each.last_progress_at for each in reports.values() if each.last_progress_at]
    signs += [
        builder.observed.exits[n].at for n in _succeeded(builder) if n in builder.observed.exits
    ]
    if signs and (logged_by or builder.attempt.first_logged_by):
        silent = _has_passed(builder, max(signs), policy.stall_timeout_seconds, heard_at)
        return LogActivity(logged_by, silent=silent, last_progress_at=max(signs))
    started = max(each.watched_since for each in reports.values())
    limit = policy.first_progress_timeout_seconds if builder.attempt.came_up else None
    return LogActivity(never_logged=_has_passed(builder, started, limit, heard_at))


def _succeeded(builder: PlanBuilder) -> list[str]:
    roles = builder.attempt.roles.items()
    return [builder.job.pod_name(name, index) for name, each in roles for index in each.succeeded]


def _has_passed(
    builder: PlanBuilder, since: datetime, limit: int | None, heard_at: datetime
) -> bool:
    """Tell whether the reports cover `limit` seconds. If not, run again when they may."""
    if not limit:
        return False
    if (heard_at - since).total_seconds() >= limit:
        return True
    if builder.is_due(since, limit):
        is_overdue = (builder.now - heard_at).total_seconds() > 2 * _HEARTBEAT_SECONDS
        builder.run_again_in(_HEARTBEAT_SECONDS if is_overdue else RECHECK_SECONDS)
    return False
