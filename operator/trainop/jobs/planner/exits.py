"""Reads how one pod ended from its status."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from trainop.jobs.model.labels import SIDECAR_GRACE
from trainop.jobs.model.objects import ContainerStateTerminated, ContainerStatus, Pod
from trainop.jobs.model.roles import Role
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import container_failure, with_reason
from trainop.jobs.planner.clocks import MAX_CLOCK_SKEW, surely_before
from trainop.jobs.planner.container_policy import kubelet_restarts
from trainop.jobs.planner.inputs import SeenExits
from trainop.jobs.planner.plan import STOPPED_DEADLINE
from trainop_api import Failure

SIDECAR_GRACE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a pod ended. It succeeded if there is no `failure`."""

    failure: Failure | None = None
    disrupted: bool = False
    """The cluster ended the pod, by an eviction or a deletion, and not the program itself."""
    exit_codes: Mapping[str, int] = field(default_factory=dict)
    """The non-zero codes of the template's containers."""
    conditions: frozenset[tuple[str, str]] = frozenset()
    over_limit: bool = False
    """The kubelet ended the pod for exceeding a limit of its own, whatever it then exited with."""


def pod_outcome(builder: PlanBuilder, role: Role, pod: Pod) -> Outcome | None:
    """Return how the pod ended, or `None` while it may still do work."""
    exits = _exits(each for each in pod.status.container_statuses if each.name in role.containers)
    ended = pod.finished or (bool(exits) and _is_over(builder, role, pod, exits))
    if not ended and not pod.terminating:
        return None

    failed = _failed_containers(pod, exits)
    all_exited = exits.keys() == role.containers or pod.status.phase == "Succeeded"
    succeeded = ended and all_exited and not failed and not _ended_by_kubelet(pod)
    interrupted = _was_interrupted(builder, role, pod, exits | failed)
    if succeeded and not interrupted:
        return Outcome()

    over_limit = _exceeded_own_limit(pod)
    is_target = pod.condition("DisruptionTarget") is not None
    disrupted = not over_limit and (is_target or interrupted or not ended or not failed)
    failure = _disruption(builder, pod, disrupted=disrupted) if disrupted or over_limit else None
    if failed:
        container = role.container if role.container in failed else _earliest(builder, failed)
        if failure:
            failure = _with_exit(failure, container, failed[container])
        else:
            failure = container_failure(builder, pod, container, failed[container])
    declared = role.containers | role.init_containers
    return Outcome(
        failure,
        disrupted,
        {name: exit.exit_code for name, exit in failed.items() if name in declared},
        frozenset((each.type, each.status) for each in pod.status.conditions),
        over_limit,
    )


def _exits(containers: Iterable[ContainerStatus]) -> dict[str, ContainerStateTerminated]:
    return {
        each.name: exit
        for each in containers
        if (exit := each.state.terminated) and not exit.made_up
    }


def _ended_by_kubelet(pod: Pod) -> bool:
    """Tell whether the kubelet ended the pod: for an eviction, a node shutdown or a deadline.

    It records that after the containers have exited, so comparing timestamps would miss it.
    """
    target = pod.condition("DisruptionTarget")
    by_kubelet = target is not None and target.reason == "TerminationByKubelet"
    return pod.finished and (by_kubelet or bool(pod.status.reason))


def _exceeded_own_limit(pod: Pod) -> bool:
    """Tell whether the kubelet ended the pod for its storage limit or its own deadline.

    An eviction for node pressure sets `DisruptionTarget`, and these two do not.
    """
    if pod.condition("DisruptionTarget") or pod.spec.active_deadline_seconds == STOPPED_DEADLINE:
        return False
    return pod.finished and pod.status.reason in ("Evicted", "DeadlineExceeded")


def _was_interrupted(
    builder: PlanBuilder, role: Role, pod: Pod, exits: Mapping[str, ContainerStateTerminated]
) -> bool:
    """Tell whether a deletion or an eviction may have caused the exits.

    A program may well exit 0 on SIGTERM, so in doubt the answer is yes.
    """
    signals = [pod.deletion_requested] if pod.terminating else []
    if target := pod.condition("DisruptionTarget"):
        signals.append(target.last_transition_time)
    if not signals:
        return False
    seen = _seen_exits(builder, pod)
    if exits and seen and exits.items() <= _exits(seen.containers).items():
        return False
    # The API server gives a grace period only to a pod that has not finished. So this one was
    # still running when it was deleted, unless an injected sidecar kept it alive.
    if pod.metadata.deletion_grace_period_seconds and not _has_injected(role, pod):
        return True
    return not all(surely_before(_last_exit_time(exits), signal) for signal in signals)


def _seen_exits(builder: PlanBuilder, pod: Pod) -> SeenExits | None:
    seen = builder.observed.exits.get(pod.metadata.name)
    return seen if seen and seen.uid == pod.metadata.uid else None


def _has_injected(role: Role, pod: Pod) -> bool:
    return any(each.name not in role.containers for each in pod.status.container_statuses)


def _last_exit_time(exits: Mapping[str, ContainerStateTerminated]) -> datetime | None:
    return max(filter(None, (each.finished_at for each in exits.values())), default=None)


def _is_over(
    builder: PlanBuilder, role: Role, pod: Pod, exits: Mapping[str, ContainerStateTerminated]
) -> bool:
    """Tell whether a pod whose phase is still Running should be treated as ended.

    An injected sidecar can keep a pod Running for ever after the template's containers have exited,
    so it gets only a grace period. Under a gang scope or rules, one failed container is enough.
    """
    declared = {each.get("name", ""): each for each in role.pod_spec.get("containers") or ()}
    final = [
        exit
        for name, exit in exits.items()
        if not kubelet_restarts(declared.get(name, {}), pod.spec.restart_policy, exit.exit_code)
    ]
    if builder.job.judges_incidents and any(each.exit_code for each in final):
        return True
    if len(final) < len(role.containers) or (last := _last_exit_time(exits)) is None:
        return False
    if seen := _seen_exits(builder, pod):  # Measure on our own clock, not against the node's.
        last = last + MAX_CLOCK_SKEW if surely_before(last, seen.at) else seen.at
    grace = builder.job.annotations.get(SIDECAR_GRACE, "")
    seconds = float(grace) if grace.isdecimal() else SIDECAR_GRACE_SECONDS
    return pod.terminating or builder.is_due(last, seconds)


def _failed_containers(
    pod: Pod, exits: Mapping[str, ContainerStateTerminated]
) -> dict[str, ContainerStateTerminated]:
    if pod.status.phase == "Succeeded":
        return {}
    # If a declared container has exited, any other exit is only a sidecar being shut down.
    if exits:
        return {name: exit for name, exit in exits.items() if exit.exit_code}
    # Otherwise blame the last container that crashed. Those before it are native sidecars.
    crashes = [each for each in _exits(pod.all_containers).items() if each[1].exit_code]
    return dict(crashes[-1:])


def _earliest(builder: PlanBuilder, exits: Mapping[str, ContainerStateTerminated]) -> str:
    return min(exits, key=lambda name: exits[name].finished_at or builder.now)


def _disruption(builder: PlanBuilder, pod: Pod, *, disrupted: bool) -> Failure:
    """Describe a pod that the cluster ended."""
    if target := pod.condition("DisruptionTarget"):
        reason, message, time = target.reason, target.message, target.last_transition_time
    elif pod.terminating and not pod.status.reason:
        reason, message, time = "Deleted", "", pod.deletion_requested
    else:
        reason, message, time = pod.status.reason, pod.status.message, None
    node = pod.spec.node_name or None
    failure = Failure(pod=pod.metadata.name, node=node, time=time or builder.timestamp)
    return with_reason(failure, reason or "Disrupted", message, disrupted=disrupted)


def _with_exit(disruption: Failure, container: str, exit: ContainerStateTerminated) -> Failure:
    """Add a container's exit to the disruption that caused it."""
    time = min(filter(None, (disruption.time, exit.finished_at)))
    return disruption.model_copy(
        update={"container": container, "exit_code": exit.exit_code, "time": time}
    )
