"""Converts between the engine's `JobState` and the status that is stored in the job."""

from collections import defaultdict
from typing import Any

from trainop.jobs.model.index_ranges import format_indexes, parse_indexes
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.state import AttemptState, JobPhase, JobState, ReplicaStates
from trainop_api import Attempt, JobStatus, RoleRecord

_PROGRESS: dict[str, Any] = {
    "replica_statuses": True,
    "accelerators": True,
    "ready": True,
    "ready_replicas": True,
    "waiting": {"message"},
    "attempt": {"roles": {"__all__": {"started"}}},
}
"""The fields that only track pods as they start and stop."""


def load_state(job: ResolvedJob) -> JobState:
    """Return the state that is saved in the job's status."""
    status: JobStatus = job.stored.status
    return JobState(
        kind=job.kind.name,
        conditions=status.conditions,
        observed_generation=status.observed_generation,
        start_time=status.start_time,
        completion_time=status.completion_time,
        defaults=status.defaults,
        has_attempt=status.attempt is not None,
        attempt=_load_attempt(status.attempt) if status.attempt else AttemptState(),
        completed_roles=status.completed_roles or (),
        restarts=status.restarts or 0,
        counted_restarts=status.counted_restarts or 0,
        in_place_restarts=status.in_place_restarts or 0,
        in_place_fallback=status.in_place_fallback,
        restart_delay=status.restart_delay,
        last_failure=status.last_failure,
        history=status.history or (),
        node_failures=status.node_failures or (),
        goodput=status.goodput,
        accelerators=status.accelerators,
        waiting=status.waiting,
        replica_statuses=status.replica_statuses,
        ready_replicas=status.ready_replicas,
        wanted_replicas=status.wanted_replicas,
    )


def to_status(job: ResolvedJob, state: JobState) -> JobStatus:
    """Return the status that holds `state`. Fields that the engine does not own are kept."""
    stored: JobStatus = job.stored.status
    # A finished job keeps the record of its last attempt, whatever is later done to its spec.
    frozen = stored.ending or not state.has_attempt
    ready, wanted = state.ready_replicas, state.wanted_replicas
    was_cancelled = job.is_cancelled and state.phase is JobPhase.FAILED
    ours = {
        "conditions": state.conditions,
        "observed_generation": job.generation,
        "start_time": state.start_time,
        "completion_time": state.completion_time,
        "defaults": state.defaults,
        "attempt": stored.attempt if frozen else _attempt_record(job, state),
        "completed_roles": state.completed_roles or None,
        "restarts": state.restarts,
        "counted_restarts": state.counted_restarts,
        "in_place_restarts": state.in_place_restarts or None,
        "in_place_fallback": state.in_place_fallback,
        "restart_delay": state.restart_delay,
        "last_failure": state.last_failure,
        "history": state.history or None,
        "current_reason": "Cancelled" if was_cancelled else state.current_reason,
        "node_failures": state.node_failures or None,
        "goodput": state.goodput,
        "accelerators": state.accelerators,
        "waiting": state.waiting,
        "replica_statuses": state.replica_statuses,
        "ready": None if wanted is None else f"{ready or 0}/{wanted}",
        "ready_replicas": ready,
        "wanted_replicas": wanted,
    }
    return job.kind.present(job, stored.model_copy(update=ours))


def differs(job: ResolvedJob, status: JobStatus) -> bool:
    """Tell whether `status` differs from the job's stored status."""
    return bool(_comparable(job, status) != job.stored.status)


def differs_only_in_progress(job: ResolvedJob, status: JobStatus) -> bool:
    """Tell whether `status` records no new decision, but only pods that started or stopped."""
    stored: JobStatus = job.stored.status
    if status.conditions != stored.conditions:
        return False
    new = _comparable(job, status)
    return new.model_dump(exclude=_PROGRESS) == stored.model_dump(exclude=_PROGRESS)


def _comparable(job: ResolvedJob, status: JobStatus) -> JobStatus:
    """Leave out a first `goodput`. It is worth no write of its own, and an old CRD drops it."""
    is_first = status.goodput is not None and job.stored.status.goodput is None
    return status.model_copy(update={"goodput": None}) if is_first else status


def load_replicas(record: RoleRecord) -> ReplicaStates:
    return ReplicaStates(
        size=record.replicas,
        started=parse_indexes(record.started),
        replacing=parse_indexes(record.replacing),
        succeeded=parse_indexes(record.succeeded),
        abandoned=parse_indexes(record.abandoned),
        recovering=parse_indexes(record.recovering),
        container_restarts={
            index: int(count)
            for count, indexes in (record.container_restarts or {}).items()
            if count.isdecimal()
            for index in parse_indexes(indexes)
        },
    )


def role_record(replicas: ReplicaStates) -> RoleRecord:
    by_count = defaultdict(list)
    for index, count in replicas.container_restarts.items():
        by_count[str(count)].append(index)
    return RoleRecord(
        replicas=replicas.size,
        started=format_indexes(replicas.started) or None,
        replacing=format_indexes(replicas.replacing) or None,
        succeeded=format_indexes(replicas.succeeded) or None,
        abandoned=format_indexes(replicas.abandoned) or None,
        recovering=format_indexes(replicas.recovering) or None,
        container_restarts={n: format_indexes(each) for n, each in by_count.items()} or None,
    )


def _load_attempt(attempt: Attempt) -> AttemptState:
    return AttemptState(
        number=attempt.number or 0,
        draining=bool(attempt.draining),
        kept_pods=attempt.kept_pods,
        starting_since=attempt.starting_since,
        paused_since=attempt.paused_since,
        came_up=bool(attempt.came_up),
        steady_since=attempt.steady_since,
        first_logged_by=attempt.first_logged_by,
        incident=attempt.incident,
        roles={name: load_replicas(record) for name, record in (attempt.roles or {}).items()},
    )


def _attempt_record(job: ResolvedJob, state: JobState) -> Attempt:
    attempt = state.attempt
    roles = None if attempt.draining else {n: role_record(state.replicas(n)) for n in job.roles}
    return Attempt(
        number=attempt.number,
        draining=attempt.draining or None,
        kept_pods=attempt.kept_pods,
        starting_since=attempt.starting_since,
        paused_since=attempt.paused_since,
        came_up=attempt.came_up or None,
        steady_since=attempt.steady_since,
        first_logged_by=attempt.first_logged_by,
        incident=attempt.incident,
        roles=roles,
    )
