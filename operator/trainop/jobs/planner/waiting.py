"""Explains what a job is waiting for, in `status.waiting`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import JOB_NAME, REPLICA_INDEX, REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.dependencies import unready_needs
from trainop.jobs.planner.restarts import is_delayed
from trainop.jobs.render.events import some_of
from trainop_api import Waiting, WaitingReason

MESSAGE_LENGTH = 1024

_CONTAINER_REASONS = {
    "ImagePullBackOff": WaitingReason.IMAGE_PULL_BACK_OFF,
    "ErrImagePull": WaitingReason.IMAGE_PULL_BACK_OFF,
    "ErrImageNeverPull": WaitingReason.IMAGE_PULL_BACK_OFF,
    "InvalidImageName": WaitingReason.IMAGE_PULL_BACK_OFF,
    "CreateContainerConfigError": WaitingReason.CONTAINER_CONFIG_ERROR,
    "CreateContainerError": WaitingReason.CONTAINER_CONFIG_ERROR,
    "RunContainerError": WaitingReason.CONTAINER_CONFIG_ERROR,
    "CrashLoopBackOff": WaitingReason.CRASH_LOOP_BACK_OFF,
}
_SELECTED_BY = {JOB_NAME, REPLICA_TYPE, REPLICA_INDEX}
_PRIORITY = {reason.value: position for position, reason in enumerate(WaitingReason)}


class WaitCause(NamedTuple):
    """One thing that the job waits for, with the reason and message of a Warning to emit."""

    reason: str
    message: str
    event: tuple[str, str] | None = None


def explain_wait(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Report the most important thing that an unfinished job is waiting for."""
    causes = [
        *_of_job(builder, replicas),
        *_of_pods(builder.job, replicas),
        *_of_roles(builder, replicas),
        *terminating(replicas.leaving),
    ]
    report(builder, causes)


def terminating(pods: Sequence[Pod]) -> list[WaitCause]:
    """Return the wait for those of `pods` that are terminating, if any are."""
    names = sorted(pod.metadata.name for pod in pods if pod.terminating)
    message = f"{some_of(names)}: still terminating"
    return [WaitCause(WaitingReason.POD_TERMINATING, message)] if names else []


def reconcile_error(builder: PlanBuilder) -> list[WaitCause]:
    """Return the error with which the job's reconciles keep failing, if they do."""
    error = builder.observed.error
    return [WaitCause(WaitingReason.RECONCILE_FAILING, error)] if error else []


def report(builder: PlanBuilder, causes: Sequence[WaitCause]) -> None:
    """Put the most important cause in the status, and emit its Warning if the cause is new."""
    if not causes:
        builder.state.report_waiting(None)
        return
    reason, message, event = min(causes, key=lambda each: _PRIORITY.get(each.reason, 0))
    before = builder.state.waiting
    since = before.since if before and before.reason == reason else None
    if event and since is None:
        builder.emit(*event, warning=True)
    message = message[:MESSAGE_LENGTH]
    since = since or builder.timestamp
    builder.state.report_waiting(Waiting(reason=str(reason), message=message, since=since))


def _of_job(builder: PlanBuilder, replicas: ClassifiedReplicas) -> Iterator[WaitCause]:
    job, observed = builder.job, builder.observed
    for obstacle in job.obstacles:
        yield WaitCause(WaitingReason.INVALID_SPEC, obstacle)
    if job.size_problem and not job.blocker:
        yield WaitCause(
            WaitingReason.INVALID_SPEC, job.size_problem, ("InvalidSize", job.size_problem)
        )
    yield from reconcile_error(builder)
    failure = observed.create_failure if builder.needs_creates else None
    for waiting in (failure and failure.waiting, observed.gang.waiting):
        if waiting:
            yield WaitCause(waiting.reason, waiting.message)
    delay = builder.state.restart_delay
    if delay and is_delayed(builder):
        what = "it runs again" if builder.attempt.barrier_since else "new pods"
        message = f"restart {delay.streak} in a row: {what} at {delay.until:%Y-%m-%dT%H:%M:%SZ}"
        yield WaitCause(WaitingReason.BACK_OFF, message)


def _of_roles(builder: PlanBuilder, replicas: ClassifiedReplicas) -> Iterator[WaitCause]:
    """Yield a wait for each role that has not started, as it depends on another."""
    for role in builder.job.roles.values():
        if replicas.active[role.name] or builder.attempt.draining or builder.is_complete(role):
            continue
        if (earlier := builder.awaited_by(role)) and not role.traits.is_auxiliary:
            message = f"{role.name} waits for {some_of(earlier, shown=2)} to complete"
            yield WaitCause(WaitingReason.ROLE_NOT_READY, message)
        elif role.traits.needs and (late := list(unready_needs(builder, replicas, role))):
            message = f"{role.name} waits for {some_of(late)} to be ready"
            yield WaitCause(WaitingReason.ROLE_NOT_READY, message)


def _of_pods(job: ResolvedJob, replicas: ClassifiedReplicas) -> Iterator[WaitCause]:
    names: dict[str, list[str]] = defaultdict(list)
    first: dict[str, WaitCause] = {}
    for replica, pod in replicas.live:
        if cause := _of_pod(job, replica.name, pod):
            names[cause.reason].append(replica.name)
            first.setdefault(cause.reason, cause)
    for reason, cause in first.items():
        yield cause._replace(message=f"{some_of(names[reason])}: {cause.message}")


def _of_pod(job: ResolvedJob, name: str, pod: Pod) -> WaitCause | None:
    for container in pod.all_containers:
        if wait := container.start_problem:
            reason = _CONTAINER_REASONS.get(wait.reason, WaitingReason.OTHER)
            event = f"Error pod {name} container {container.name} waiting message: {wait.message}"
            return WaitCause(reason, wait.message or wait.reason, (wait.reason, event))
    if job.has_services and not pod.metadata.labels.keys() >= _SELECTED_BY:
        lost = ", ".join(sorted(_SELECTED_BY - pod.metadata.labels.keys()))
        message = f"something removed the labels {lost}, so its name does not resolve"
        return WaitCause(WaitingReason.OTHER, message, ("LabelsRemoved", f"{name}: {message}"))
    if pod.spec.node_name:
        return None
    if gates := ", ".join(gate.name for gate in pod.spec.scheduling_gates):
        return WaitCause(WaitingReason.SCHEDULING_GATED, f"held by the scheduling gates {gates}")
    unscheduled = pod.condition("PodScheduled", "False")
    if unscheduled and unscheduled.reason != "SchedulingGated":
        reason = WaitingReason.UNSCHEDULABLE if pod.unschedulable else WaitingReason.OTHER
        event = f"Error pod {name} condition message: {unscheduled.message}"
        return WaitCause(
            reason, unscheduled.message or unscheduled.reason, (unscheduled.reason or reason, event)
        )
    return None
