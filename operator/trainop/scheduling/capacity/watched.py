"""Nodes and everybody's pods, cut down while they are decoded to what planning reads."""

import sys
from dataclasses import field, replace
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, GetPydanticSchema

from kubeloop import ObjectMeta, Resource, compact
from trainop.jobs.model.labels import REPLICA_INDEX, REPLICA_TYPE
from trainop.scheduling.capacity.cluster import Demand, Taint
from trainop.scheduling.podspec import PodSpec, Quantities
from trainop.scheduling.schedulers import PLUGINS_GROUP, VOLCANO_GROUP

_LABELS_READ = (REPLICA_TYPE, REPLICA_INDEX, PLUGINS_GROUP)
_OUT_OF_SERVICE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Footprint(NamedTuple):
    """All that is kept of a pod's spec. Like pods share one `demand`."""

    demand: Demand
    node: str
    priority: int

    @classmethod
    def of(cls, spec: PodSpec) -> "Footprint":
        return cls(Demand.of(spec), sys.intern(spec.node_name), spec.priority)


@compact
class PodCondition:
    type: str = ""
    reason: str = ""


def _about_scheduling(conditions: tuple[PodCondition, ...]) -> tuple[PodCondition, ...]:
    return tuple(each for each in conditions if each.type == "PodScheduled" and each.reason)


@compact
class PodStatus:
    phase: str = "Pending"
    conditions: Annotated[tuple[PodCondition, ...], AfterValidator(_about_scheduling)] = ()


def _trimmed(metadata: ObjectMeta) -> ObjectMeta:
    labels = {name: metadata.labels[name] for name in _LABELS_READ if name in metadata.labels}
    if group := metadata.annotations.get(VOLCANO_GROUP):
        labels[VOLCANO_GROUP] = group
    owner = metadata.controller
    owners = (owner,) if owner and REPLICA_TYPE in labels else ()
    return replace(metadata, labels=labels, annotations={}, owner_references=owners, finalizers=())


class AnyPod(Resource, kind="Pod", plural="pods"):
    metadata: Annotated[ObjectMeta, AfterValidator(_trimmed)] = ObjectMeta()
    spec: Annotated[
        Footprint,
        GetPydanticSchema(lambda _, handler: handler.generate_schema(PodSpec)),
        AfterValidator(Footprint.of),
    ] = Footprint(Demand(()), "", 0)
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def unplaced_because(self) -> str:
        """`Unschedulable`, `SchedulingGated` or the like. Empty until a scheduler has tried."""
        return self.status.conditions[0].reason if self.status.conditions else ""

    @property
    def group(self) -> str | None:
        """The name of its PodGroup."""
        return self.metadata.labels.get(VOLCANO_GROUP) or self.metadata.labels.get(PLUGINS_GROUP)


@compact
class NodeSpec:
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


@compact
class NodeStatus:
    allocatable: Quantities = field(default_factory=dict)


class AnyNode(Resource, kind="Node", plural="nodes", namespaced=False):
    metadata: Annotated[ObjectMeta, AfterValidator(lambda meta: replace(meta, annotations={}))] = (
        ObjectMeta()
    )
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def in_service(self) -> bool:
        """False for a node that is cordoned or not Ready, whatever a pod may tolerate."""
        down = any(taint.key in _OUT_OF_SERVICE for taint in self.spec.taints)
        return not (down or self.spec.unschedulable)
