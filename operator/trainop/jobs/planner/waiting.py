"""Says what holds a job back, in `status.waiting`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trainop.jobs.model.labels import JOB_NAME, REPLICA_INDEX, REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.classify import Survey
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
_PRESSING = {reason.value: position for position, reason in enumerate(WaitingReason)}


class WaitCause(NamedTuple):
    """One thing that holds the job back, and the Warning event to record when it begins."""

    reason: str
    message: str
    event: tuple[str, str] | None = None


def explain_wait(draft: Draft, found: Survey) -> None:
    """Show the most pressing of all that holds a live job back."""
    hindrances = [*_of_job(draft, found), *_of_pods(found), *terminating(draft, found.leaving)]
    show(draft, hindrances)


def terminating(draft: Draft, pods: Sequence[Pod]) -> list[WaitCause]:
    """Return the wait for `pods` to be gone, if it has begun."""
    names = sorted(pod.metadata.name for pod in pods if pod.terminating)
    message = f"{some_of(names)}: still terminating"
    return [WaitCause(WaitingReason.POD_TERMINATING, message)] if names else []


def reconcile_error(draft: Draft) -> list[WaitCause]:
    """Return the error with which the job's reconciles keep failing, if they do."""
    error = draft.seen.error
    return [WaitCause(WaitingReason.RECONCILE_FAILING, error)] if error else []


def show(draft: Draft, hindrances: Sequence[WaitCause]) -> None:
    """Put the most pressing hindrance in the status."""
    if not hindrances:
        draft.update(waiting=None)
        return
    reason, message, event = min(hindrances, key=lambda each: _PRESSING.get(each.reason, 0))
    before = draft.status.waiting
    since = before.since if before and before.reason == reason else None
    if event and since is None:
        draft.emit(*event, warning=True)
    message = message[:MESSAGE_LENGTH]
    draft.update(waiting=Waiting(reason=str(reason), message=message, since=since or draft.stamp))


def _of_job(draft: Draft, found: Survey) -> Iterator[WaitCause]:
    job, seen = draft.job, draft.seen
    for obstacle in job.obstacles:
        yield WaitCause(WaitingReason.INVALID_SPEC, obstacle)
    if job.size_problem:
        yield WaitCause(
            WaitingReason.INVALID_SPEC, job.size_problem, ("InvalidSize", job.size_problem)
        )
    yield from reconcile_error(draft)
    for waiting in (seen.refusal and seen.refusal.waiting, seen.gate.waiting):
        if waiting:
            yield WaitCause(waiting.reason, waiting.message)
    delay = draft.status.restart_delay
    if delay and is_delayed(draft):
        message = f"restart {delay.streak} in a row: new pods at {delay.until:%Y-%m-%dT%H:%M:%SZ}"
        yield WaitCause(WaitingReason.BACK_OFF, message)


def _of_pods(found: Survey) -> Iterator[WaitCause]:
    names: dict[str, list[str]] = defaultdict(list)
    first: dict[str, WaitCause] = {}
    for replica, pod in found.live:
        if hindrance := _of_pod(replica.name, pod):
            names[hindrance.reason].append(replica.name)
            first.setdefault(hindrance.reason, hindrance)
    for reason, hindrance in first.items():
        yield hindrance._replace(message=f"{some_of(names[reason])}: {hindrance.message}")


def _of_pod(name: str, pod: Pod) -> WaitCause | None:
    for container in pod.all_containers:
        if wait := container.held_up:
            reason = _CONTAINER_REASONS.get(wait.reason, WaitingReason.OTHER)
            event = f"Error pod {name} container {container.name} waiting message: {wait.message}"
            return WaitCause(reason, wait.message or wait.reason, (wait.reason, event))
    if not pod.metadata.labels.keys() >= _SELECTED_BY:
        lost = ", ".join(sorted(_SELECTED_BY - pod.metadata.labels.keys()))
        message = f"something removed the labels {lost}, so its name does not resolve"
        return WaitCause(WaitingReason.OTHER, message, ("LabelsRemoved", f"{name}: {message}"))
    if pod.spec.node_name:
        return None
    if gates := ", ".join(gate.name for gate in pod.spec.scheduling_gates):
        return WaitCause(WaitingReason.SCHEDULING_GATED, f"held by the scheduling gates {gates}")
    unplaced = pod.condition("PodScheduled", "False")
    if unplaced and unplaced.reason != "SchedulingGated":
        reason = WaitingReason.UNSCHEDULABLE if pod.unschedulable else WaitingReason.OTHER
        event = f"Error pod {name} condition message: {unplaced.message}"
        return WaitCause(
            reason, unplaced.message or unplaced.reason, (unplaced.reason or reason, event)
        )
    return None
