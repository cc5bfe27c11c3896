"""The parts of a pod's spec that a scheduler reads, and what they add up to."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import field

from pydantic import Field

from kubeloop import Model, compact
from trainop.jobs import ResolvedJob, Role
from trainop.jobs.model.requests import effective_requests
from trainop.scheduling.quantity import to_milli

Quantities = Mapping[str, int | str]


@compact
class Resources:
    requests: Quantities = field(default_factory=dict)
    limits: Quantities = field(default_factory=dict)


@compact
class ContainerSpec:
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


class SchedulingSpec(Model):
    """The fields of a pod's or a template's spec that affect scheduling."""

    containers: tuple[ContainerSpec, ...] = ()
    init_containers: tuple[ContainerSpec, ...] = ()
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
    def of_role(cls, job: ResolvedJob, role: Role) -> "SchedulingSpec":
        """Return the spec of a role's pods, with the init containers that the kind adds."""
        added = job.kind.init_containers(job, job.replica(role, 0))
        own = role.pod_spec.get("initContainers") or ()
        return cls.model_validate({**role.pod_spec, "initContainers": [*own, *added]})

    def requests(self) -> Counter[str]:
        """Return the pod's effective requests, as kube-scheduler computes them, in thousandths.

        Pod-level resources override those of the containers. Overhead is added.
        """
        init = ((_requested(c), c.restart_policy == "Always") for c in self.init_containers)
        total = effective_requests(map(_requested, self.containers), init)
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


def _requested(container: ContainerSpec) -> Counter[str]:
    """Return a container's requests. As in the API server, a missing one defaults to the limit."""
    return amounts({**container.resources.limits, **container.resources.requests})


def _is_pod_level(resource: str) -> bool:
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")
