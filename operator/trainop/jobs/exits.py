"""Reads how one pod ended from its status."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from trainop.jobs import names
from trainop.jobs.blueprint import Role
from trainop.jobs.draft import Draft
from trainop.jobs.observed import ContainerStatus, Exit, Pod
from trainop_api import Failure

SIDECAR_GRACE_SECONDS = 60
MESSAGE_BYTES = 1024


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of a pod. It succeeded if there is no `failure`."""

    failure: Failure | None = None
    disrupted: bool = False
    exit_codes: Mapping[str, int] = field(default_factory=dict)
    """The non-zero codes of the template's containers."""
    conditions: frozenset[tuple[str, str]] = frozenset()


def outcome(draft: Draft, role: Role, pod: Pod) -> Outcome | None:
    """Return how the pod ended, or `None` while it may still do work."""
    exits = _exits(each for each in pod.status.container_statuses if each.name in role.containers)
    ended = pod.finished or (bool(exits) and _is_over(draft, role, pod, exits))
    if not ended and not pod.terminating:
        return None

    failed = _failed_containers(pod, exits)
    whole = exits.keys() == role.containers or pod.status.phase == "Succeeded"
    succeeded = ended and whole and not failed
    finished_at = max(
        filter(None, (e.finished_at for e in (exits | failed).values())), default=None
    )
    target = pod.condition("DisruptionTarget")
    # A program may well exit 0 on the SIGTERM of an eviction. Only an earlier exit is its own.
    signals = filter(
        None, (pod.deletion_requested, target.last_transition_time if target else None)
    )
    interrupted = any(finished_at is None or finished_at >= signal for signal in signals)
    if succeeded and not interrupted:
        return Outcome()

    disrupted = bool(target) or interrupted or not ended or not failed
    failure = _disruption(draft, pod) if disrupted else None
    if failed:
        container = role.container if role.container in failed else _earliest(draft, failed)
        own = container_failure(pod, container, failed[container], draft.stamp)
        exit_only = {"container": own.container, "exit_code": own.exit_code}
        failure = failure.model_copy(update=exit_only) if failure else own
    declared = role.containers | role.init_containers
    return Outcome(
        failure,
        disrupted,
        {name: exit.exit_code for name, exit in failed.items() if name in declared},
        frozenset((each.type, each.status) for each in pod.status.conditions),
    )


def container_failure(pod: Pod, container: str, exit: Exit, now: datetime) -> Failure:
    """Describe one container's exit."""
    return Failure(
        pod=pod.metadata.name,
        node=pod.spec.node_name or None,
        container=container,
        exit_code=exit.exit_code,
        reason=exit.reason or "Error",
        message=tail(exit.message),
        time=exit.finished_at or now,
    )


def tail(text: str) -> str | None:
    """Return the end of `text`, where a traceback has its exception."""
    return text.encode(errors="replace")[-MESSAGE_BYTES:].decode(errors="ignore") or None


def _exits(containers: Iterable[ContainerStatus]) -> dict[str, Exit]:
    # The kubelet makes up an exit for a container that it has lost track of.
    return {
        each.name: exit
        for each in containers
        if (exit := each.state.terminated) and exit.reason != "ContainerStatusUnknown"
    }


def _is_over(draft: Draft, role: Role, pod: Pod, exits: Mapping[str, Exit]) -> bool:
    """Tell whether the declared containers have settled the fate of a pod that still runs."""
    crashed = any(each.exit_code for each in exits.values())
    if pod.spec.restart_policy == "Always" or (crashed and pod.spec.restart_policy != "Never"):
        return False
    if crashed and draft.job.judges_incidents:
        return True
    if exits.keys() != role.containers:
        return False
    last = max(filter(None, (each.finished_at for each in exits.values())), default=None)
    grace = draft.job.stored.metadata.annotations.get(names.SIDECAR_GRACE, "")
    seconds = float(grace) if grace.isdecimal() else SIDECAR_GRACE_SECONDS
    return last is not None and draft.due(last, seconds)


def _failed_containers(pod: Pod, exits: Mapping[str, Exit]) -> dict[str, Exit]:
    if pod.status.phase == "Succeeded":
        return {}
    # Once a declared container has run, another's exit is only a sidecar being shut down.
    judged = exits or _exits(pod.all_containers)
    return {name: exit for name, exit in judged.items() if exit.exit_code}


def _earliest(draft: Draft, exits: Mapping[str, Exit]) -> str:
    return min(exits, key=lambda name: exits[name].finished_at or draft.now)


def _disruption(draft: Draft, pod: Pod) -> Failure:
    if target := pod.condition("DisruptionTarget"):
        reason, message, time = target.reason, target.message, target.last_transition_time
    elif pod.terminating and not pod.status.reason:
        reason, message, time = "Deleted", "", pod.deletion_requested
    else:
        reason, message, time = pod.status.reason, pod.status.message, None
    return Failure(
        pod=pod.metadata.name,
        node=pod.spec.node_name or None,
        reason=reason or "Disrupted",
        message=tail(message),
        time=time or draft.stamp,
    )
