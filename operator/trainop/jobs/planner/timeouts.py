"""The three clocks that can end an attempt: the deadline, the start-up timeout and a stall."""

from trainop.jobs.planner import restarts
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
from trainop.jobs.render.events import some_of
from trainop_api import Failure


def check_deadline(draft: Draft, found: Survey) -> None:
    """Fail a job that has outlived `activeDeadlineSeconds`."""
    limit, start = draft.job.policy.active_deadline_seconds, draft.status.start_time
    if limit is not None and start is not None and draft.due(start, limit):
        name = draft.job.name
        draft.finish(
            "Failed", f"Job {name} has failed because it was active longer than specified deadline"
        )


def check_startup(draft: Draft, found: Survey) -> None:
    """Run the start-up clock, and end an attempt whose pods have not all come up in time."""
    job, attempt = draft.job, draft.attempt
    if attempt.came_up or attempt.draining:
        return
    ledgers = [draft.ledgers[role] for role in job.roles]
    up = found.active.total() + sum(len(each.succeeded | each.abandoned) for each in ledgers)
    if up >= min(max(job.elasticity.quorum, 1) if job.elasticity else job.size, job.size):
        draft.update_attempt(came_up=True, starting_since=None, paused_since=None)
        return

    gate = draft.seen.gate
    paused = gate.hold or gate.unplaced or any(pod.spec.scheduling_gates for _, pod in found.live)
    if attempt.starting_since is None:
        if paused or restarts.is_delayed(draft):
            return
        since = draft.now
    elif paused:
        draft.update_attempt(paused_since=attempt.paused_since or draft.now)
        return
    else:
        since = attempt.starting_since + (draft.now - (attempt.paused_since or draft.now))
    draft.update_attempt(starting_since=since, paused_since=None)

    limit = job.failure_policy.startup_timeout_seconds
    if limit and attempt.incident is None and draft.due(since, limit):
        _time_out(draft, _stragglers(draft, found, limit))


def check_stall(draft: Draft, found: Survey) -> None:
    """End an attempt whose logs have fallen silent."""
    limit, output = draft.job.failure_policy.stall_timeout_seconds, draft.seen.output
    if draft.status.observed_generation != draft.job.stored.metadata.generation:
        draft.update_attempt(first_logged_by=None)  # an edit may have changed which lines count
    if not limit or draft.attempt.draining or draft.attempt.incident or found.failed:
        return
    if draft.attempt.first_logged_by is None:
        draft.update_attempt(first_logged_by=output.logged_by)
    elif output.silent:
        message = f"no container has logged progress for {limit} s"
        _time_out(draft, Failure(reason="Stalled", message=message, time=draft.stamp))


def _stragglers(draft: Draft, found: Survey, limit: int) -> Failure:
    nodes = {r.name: pod.spec.node_name for r, pod in found.live if pod.status.phase != "Running"}
    late = [*nodes, *(r.name for r in found.missing), *(p.metadata.name for p in found.leaving)]
    first = next(iter(late), None)
    return Failure(
        pod=first,
        node=nodes.get(first or "") or None,
        reason="StartupTimeout",
        message=f"{some_of(late, shown=5) or 'the job'} did not start within {limit} s",
        time=draft.stamp,
    )


def _time_out(draft: Draft, failure: Failure) -> None:
    """Restart all pods at the cost of one counted restart. No rule sees a timeout."""
    job = draft.job
    draft.update(last_failure=failure)
    if any(role.restart_policy == "Never" and role.replicas for role in job.roles.values()):
        draft.finish("Failed", f"Job {job.name} has failed because {failure.message}")
    elif restarts.spend(draft, 1, 1, f"The cause: {failure.message}."):
        restarts.blame_node(draft, failure)
        draft.announce("Restarting", f"job {job.name} is restarting because {failure.message}.")
        restarts.restart_all(draft)
