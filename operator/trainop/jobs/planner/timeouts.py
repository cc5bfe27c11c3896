"""The timeouts: the job's deadline, an attempt's start-up, its first progress, and a stall."""

from datetime import timedelta
from itertools import chain, islice

from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner import dead_nodes, restarts
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import with_reason
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.exits import Outcome
from trainop.jobs.planner.failure_rules import FailureAction, matching_rule
from trainop.jobs.planner.in_place.progress import reported_activity
from trainop.jobs.planner.in_place.restart import restart_gang
from trainop.jobs.planner.reports import any_still_stopping, is_in_place
from trainop.jobs.render.events import some_of
from trainop_api import Failure

_NAMED_LATE_PODS = 5


def check_deadline(builder: PlanBuilder) -> None:
    """Fail a job that has outlived `activeDeadlineSeconds`."""
    job, start = builder.job, builder.state.start_time
    limit = job.policy.active_deadline_seconds
    if limit is not None and start is not None and builder.is_due(start, limit):
        why = "it was active longer than specified deadline"
        builder.finish(JobPhase.FAILED, f"Job {job.name} has failed because {why}")


def check_startup(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """End an attempt whose pods have not come up within `startupTimeoutSeconds`.

    The clock does not run while the job is queued, or while its restart is delayed. Each stage of
    a job gets the whole timeout.
    """
    job, attempt, gang = builder.job, builder.attempt, builder.observed.gang
    if attempt.came_up or attempt.draining or any_still_stopping(builder) or not job.roles:
        return
    stage = builder.stage
    finished = sum(len(builder.state.replicas(role.name).finished) for role in stage)
    size = sum(role.replicas for role in stage)
    needed = min(max(job.elasticity.quorum, 1), size) if job.elasticity else size
    if replicas.active.total() + finished >= needed:
        if any(builder.awaited_by(r) for r in job.roles.values() if not r.traits.is_auxiliary):
            attempt.reset_startup_clock()  # The training has yet to start.
        else:
            attempt.mark_came_up()
    elif gang.hold_pods or gang.queued or _any_is_gated(replicas):
        attempt.pause_startup_clock(builder.now)
    elif attempt.starting_since or not restarts.is_delayed(builder):
        since = attempt.run_startup_clock(builder.now)
        limit = job.failure_policy.startup_timeout_seconds
        if limit and attempt.incident is None and builder.is_due(since, limit):
            _time_out(builder, _startup_failure(builder, replicas, limit))


def _any_is_gated(replicas: ClassifiedReplicas) -> bool:
    return any(pod.spec.scheduling_gates for _, pod in replicas.pending)


def check_stall(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """End an attempt whose logs have shown no progress, since it came up or since their last line.

    While a node of the job is down, the silence is left for `nodeLostAfterSeconds` to explain.
    """
    job, attempt = builder.job, builder.attempt
    first = job.failure_policy.first_progress_timeout_seconds
    stall = job.failure_policy.stall_timeout_seconds
    if builder.state.observed_generation != job.generation:
        attempt.record_first_log(None)  # An edit may have changed which lines count.
    if not (first or stall) or attempt.draining or attempt.incident or replicas.failed:
        return
    logs = reported_activity(builder, replicas) if is_in_place(builder) else builder.observed.logs
    if attempt.first_logged_by is None and logs.logged_by:
        attempt.record_first_log(logs.logged_by)
    if job.node_lost_after and dead_nodes.any_is_down(builder, replicas):
        return
    if first and logs.never_logged and attempt.first_logged_by is None:
        builder.stalled_since = builder.now - timedelta(seconds=first)
        _hung(builder, "NoProgress", f"no container logged any progress in its first {first} s")
    elif stall and logs.silent and attempt.first_logged_by:
        builder.stalled_since = logs.last_progress_at or builder.now - timedelta(seconds=stall)
        _hung(builder, "Stalled", f"no container has logged progress for {stall} s")


def _hung(builder: PlanBuilder, reason: str, message: str) -> None:
    failure = with_reason(Failure(time=builder.timestamp), reason, message, disrupted=False)
    _time_out(builder, failure)


def _startup_failure(builder: PlanBuilder, replicas: ClassifiedReplicas, limit: int) -> Failure:
    """Name the pods that are late, and blame the first."""
    job, missing = builder.job, replicas.missing
    nodes = {
        r.name: pod.spec.node_name for r, pod in replicas.live if pod.status.phase != "Running"
    }
    absent = (job.pod_name(role, index) for role in missing for index in missing[role])
    names = chain(nodes, absent, (pod.metadata.name for pod in replicas.leaving))
    named = list(islice(names, _NAMED_LATE_PODS))
    total = len(nodes) + sum(map(len, missing.values())) + len(replicas.leaving)
    late = some_of(named, shown=_NAMED_LATE_PODS, total=total) or "the job"
    first = named[0] if named else None
    failure = Failure(pod=first, node=nodes.get(first or "") or None, time=builder.timestamp)
    message = f"{late} did not start within {limit} s"
    return with_reason(failure, "StartupTimeout", message, disrupted=False)


def _time_out(builder: PlanBuilder, failure: Failure) -> None:
    """Restart all pods as one counted restart, unless a rule for the category says otherwise."""
    job = builder.job
    builder.state.record_failure(failure)
    if rule := matching_rule(Outcome(failure), job.failure_policy.rules or ()):
        action = FailureAction(rule.action)
    elif any(role.replicas and not role.is_retried for role in job.roles.values()):
        action = FailureAction.FAIL_JOB
    else:
        action = FailureAction.COUNT
    counted = action is FailureAction.COUNT
    if action is FailureAction.FAIL_JOB:
        builder.finish(JobPhase.FAILED, f"Job {job.name} has failed because {failure.message}")
    elif restarts.charge_backoff_limit(builder, 1, int(counted), f"The cause: {failure.message}."):
        if counted:
            restarts.blame_node(builder, failure)
        builder.mark_restarting(f"job {job.name} is restarting because {failure.message}.")
        restart_gang(builder)
