"""The two gang schedulers, and all that differs between them."""

from collections.abc import Mapping
from typing import Any, Protocol

from kubeloop import Resource, compact
from trainop.jobs.model.labels import VOLCANO_GROUP
from trainop.jobs.model.objects import Pod
from trainop.scheduling.podspec import Quantities
from trainop_api import SchedulingPolicy


@compact
class PodGroupSpec:
    min_member: int = 0
    min_resources: Quantities | None = None
    queue: str = ""
    priority_class_name: str = ""
    schedule_timeout_seconds: int | None = None


@compact
class PodGroupStatus:
    phase: str = ""


class PodGroup(Resource):
    """The fields of either scheduler's PodGroup."""

    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


class VolcanoPodGroup(
    PodGroup, group="scheduling.volcano.sh", version="v1beta1", kind="PodGroup", plural="podgroups"
):
    pass


class PluginsPodGroup(
    PodGroup, group="scheduling.x-k8s.io", version="v1alpha1", kind="PodGroup", plural="podgroups"
):
    pass


PLUGINS_GROUP = "scheduling.x-k8s.io/pod-group"


class GangScheduler(Protocol):
    """A scheduler that schedules a job's pods together or not at all."""

    name: str
    """The `schedulerName` of its pods."""
    model: type[PodGroup]
    ignores: tuple[str, ...]
    """The fields of `schedulingPolicy` that it ignores."""

    def fields(self, policy: SchedulingPolicy) -> dict[str, Any]:
        """Return the part of a PodGroup's spec that is specific to this scheduler."""

    def membership(self, group: str, role: str) -> Mapping[str, Mapping[str, str]]:
        """Return the `labels` and `annotations` that put a pod in a group."""

    def group_of(self, pod: Pod) -> str | None:
        """Return the name of the group that a pod is in."""

    def queue_holding(self, group: PodGroup | None, policy: SchedulingPolicy) -> str | None:
        """Return the queue that must admit the group before any pod is created, if one must."""


class Volcano:
    name = "volcano"
    model: type[PodGroup] = VolcanoPodGroup
    ignores: tuple[str, ...] = ("scheduleTimeoutSeconds",)

    def fields(self, policy: SchedulingPolicy) -> dict[str, Any]:
        return {"queue": policy.queue or "default", "priorityClassName": policy.priority_class}

    def membership(self, group: str, role: str) -> Mapping[str, Mapping[str, str]]:
        task = {"volcano.sh/task-spec": role, "scheduling.k8s.io/task-spec": role}
        return {"annotations": {VOLCANO_GROUP: group, **task}}

    def group_of(self, pod: Pod) -> str | None:
        return pod.metadata.annotations.get(VOLCANO_GROUP)

    def queue_holding(self, group: PodGroup | None, policy: SchedulingPolicy) -> str | None:
        if group is not None and group.status.phase not in ("", "Pending"):
            return None
        return (group.spec.queue if group else "") or policy.queue or "default"


class SchedulerPlugins:
    model: type[PodGroup] = PluginsPodGroup
    ignores: tuple[str, ...] = ("queue", "priorityClass")

    def __init__(self, name: str) -> None:
        self.name = name

    def fields(self, policy: SchedulingPolicy) -> dict[str, Any]:
        return {"scheduleTimeoutSeconds": policy.schedule_timeout_seconds}

    def membership(self, group: str, role: str) -> Mapping[str, Mapping[str, str]]:
        return {"labels": {PLUGINS_GROUP: group}}

    def group_of(self, pod: Pod) -> str | None:
        return pod.metadata.labels.get(PLUGINS_GROUP)

    def queue_holding(self, group: PodGroup | None, policy: SchedulingPolicy) -> str | None:
        return None


def gang_scheduler(name: str) -> GangScheduler | None:
    """Return what `--gang-scheduler-name` selects."""
    if not name:
        return None
    return Volcano() if name.lower() == Volcano.name else SchedulerPlugins(name)
