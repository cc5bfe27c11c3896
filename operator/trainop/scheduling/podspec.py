"""The parts of a pod's spec that a scheduler reads, and what they add up to."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import field

from pydantic import Field

from kubeloop import Model, compact
from trainop.jobs import ResolvedJob, Role
from trainop.scheduling.quantity import to_milli

Quantities = Mapping[str, int | str]


@compact
class Resources:
    requests: Quantities = field(default_factory=dict)
    limits: Quantities = field(default_factory=dict)


@compact
class Container:
    resources: Resources = field(default_factory=Resources)
    restart_policy: str = ""


@compact
class Toleration:
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


@compact
class Requirement:
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


@compact
class Term:
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


@compact
class NodeSelector:
    node_selector_terms: tuple[Term, ...] = ()


@compact
class NodeAffinity:
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


@compact
class Affinity:
    node_affinity: NodeAffinity = NodeAffinity()


class PodSpec(Model):
    """The spec of a pod or of a template."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Field(default_factory=Resources)
    overhead: Quantities = Field(default_factory=dict)
    node_name: str = ""
    node_selector: Mapping[str, str] = Field(default_factory=dict)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    priority: int = 0
    priority_class_name: str = ""
    runtime_class_name: str = ""

    @classmethod
    def of_role(cls, job: ResolvedJob, role: Role) -> "PodSpec":
        """Return the spec of a role's pods, with the init containers that the kind adds."""
        added = job.kind.init_containers(job, job.replica(role, 0))
        own = role.pod_spec.get("initContainers") or ()
        return cls.model_validate({**role.pod_spec, "initContainers": [*own, *added]})

    def requests(self) -> Counter[str]:
        """Return what the scheduler sets aside for the pod, in thousandths of each resource.

        That is the greater of what runs together and what any one init container needs beside
        the sidecars before it. Pod-level resources take its place, and overhead comes on top.
        """
        sidecars: Counter[str] = Counter()
        starting: Counter[str] = Counter()
        for container in self.init_containers:
            if container.restart_policy == "Always":
                sidecars += _requested(container)
            else:
                starting |= sidecars + _requested(container)
        total = sum(map(_requested, self.containers), sidecars) | starting
        for name, limit in self.resources.limits.items():
            if name.startswith("hugepages-") or (_is_pod_level(name) and name not in total):
                total[name] = to_milli(limit)
        for name, request in self.resources.requests.items():
            if _is_pod_level(name):
                total[name] = to_milli(request)
        return total + amounts(self.overhead)


def amounts(quantities: Quantities) -> Counter[str]:
    """Return each quantity in thousandths."""
    return Counter({name: to_milli(each) for name, each in quantities.items()})


def _requested(container: Container) -> Counter[str]:
    """The API server fills each missing request from the limit on the same resource."""
    return amounts({**container.resources.limits, **container.resources.requests})


def _is_pod_level(resource: str) -> bool:
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")
