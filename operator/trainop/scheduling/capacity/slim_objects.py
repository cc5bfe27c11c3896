"""Models of nodes and pods that keep only the fields that the autoscaler reads.

It caches every node and pod of the cluster, so the rest is dropped during decoding to save memory.
"""

import sys
from dataclasses import field, replace
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, GetPydanticSchema

from kubeloop import ObjectMeta, Resource, compact
from trainop.jobs.model.labels import REPLICA_INDEX, REPLICA_TYPE, VOLCANO_GROUP
from trainop.scheduling.capacity.model import Demand, Taint
from trainop.scheduling.podspec import Quantities, SchedulingSpec
from trainop.scheduling.schedulers import PLUGINS_GROUP

_LABELS_READ = (REPLICA_TYPE, REPLICA_INDEX, PLUGINS_GROUP)
_NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class AnyPodSpec(NamedTuple):
    """All that is kept of a pod's spec. Pods with equal needs share one `demand`."""

    demand: Demand
    node: str
    priority: int

    @classmethod
    def of(cls, spec: SchedulingSpec) -> "AnyPodSpec":
        return cls(Demand.of(spec), sys.intern(spec.node_name), spec.priority)


@compact
class AnyPodCondition:
    type: str = ""
    reason: str = ""


def _scheduling_only(conditions: tuple[AnyPodCondition, ...]) -> tuple[AnyPodCondition, ...]:
    return tuple(each for each in conditions if each.type == "PodScheduled" and each.reason)


@compact
class AnyPodStatus:
    phase: str = "Pending"
    conditions: Annotated[tuple[AnyPodCondition, ...], AfterValidator(_scheduling_only)] = ()


def _trimmed(metadata: ObjectMeta) -> ObjectMeta:
    labels = {name: metadata.labels[name] for name in _LABELS_READ if name in metadata.labels}
    if group := metadata.annotations.get(VOLCANO_GROUP):
        labels[VOLCANO_GROUP] = group
    owner = metadata.controller
    owners = (owner,) if owner and REPLICA_TYPE in labels else ()
    return replace(metadata, labels=labels, annotations={}, owner_references=owners, finalizers=())


class AnyPod(Resource, kind="Pod", plural="pods"):
    """Any pod of the cluster, whether or not it belongs to a job."""

    metadata: Annotated[ObjectMeta, AfterValidator(_trimmed)] = ObjectMeta()
    spec: Annotated[
        AnyPodSpec,
        GetPydanticSchema(lambda _, handler: handler.generate_schema(SchedulingSpec)),
        AfterValidator(AnyPodSpec.of),
    ] = AnyPodSpec(Demand(()), "", 0)
    status: AnyPodStatus = AnyPodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def pending_reason(self) -> str:
        """`Unschedulable`, `SchedulingGated` or the like. Empty until a scheduler has tried."""
        return self.status.conditions[0].reason if self.status.conditions else ""

    @property
    def group(self) -> str | None:
        """The name of its PodGroup."""
        return self.metadata.labels.get(VOLCANO_GROUP) or self.metadata.labels.get(PLUGINS_GROUP)


@compact
class AnyNodeSpec:
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


@compact
class AnyNodeStatus:
    allocatable: Quantities = field(default_factory=dict)


class AnyNode(Resource, kind="Node", plural="nodes", namespaced=False):
    metadata: Annotated[ObjectMeta, AfterValidator(lambda meta: replace(meta, annotations={}))] = (
        ObjectMeta()
    )
    spec: AnyNodeSpec = AnyNodeSpec()
    status: AnyNodeStatus = AnyNodeStatus()

    @property
    def schedulable(self) -> bool:
        """False for a node that is cordoned or not Ready, whatever a pod may tolerate."""
        down = any(taint.key in _NOT_READY_TAINTS for taint in self.spec.taints)
        return not (down or self.spec.unschedulable)
