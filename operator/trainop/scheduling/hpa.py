"""The HorizontalPodAutoscaler of an elastic job that names metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field

from kubeloop import Controller, Event, Resource, parse_quantity
from trainop.jobs import Elasticity, ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.scheduling.syncer import OwnedObjectSyncer, Spec

# What the API server stores in place of an empty list.
_DEFAULT_METRIC = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}},
}


class HorizontalPodAutoscaler(
    Resource, group="autoscaling", version="v2", plural="horizontalpodautoscalers"
):
    spec: Mapping[str, Any] = Field(default_factory=dict)

    @property
    def target(self) -> tuple[str, str, str]:
        """The kind, namespace and name of what it resizes."""
        reference = self.spec.get("scaleTargetRef", {})
        return reference.get("kind", ""), self.metadata.namespace, reference.get("name", "")


class HpaSyncer(OwnedObjectSyncer[HorizontalPodAutoscaler]):
    """Keeps the HPA in step with the job, and leaves fields such as `behavior` to the user."""

    def __init__(self, controller: Controller[Any]) -> None:
        super().__init__(controller, HorizontalPodAutoscaler)

    def spec(self, job: ResolvedJob, pods: Sequence[Pod]) -> Spec | None:
        elastic, resource = job.elasticity, job.kind.model.resource_type
        if elastic is None or elastic.metrics is None:
            return None
        target = {"apiVersion": resource.api_version, "kind": resource.kind, "name": job.name}
        return {
            "scaleTargetRef": target,
            "minReplicas": _without_others(elastic.least, elastic),
            "maxReplicas": _without_others(elastic.most, elastic),
            "metrics": list(elastic.metrics) or [_DEFAULT_METRIC],
        }

    def changes(self, live: HorizontalPodAutoscaler, spec: Spec) -> Spec:
        return {
            name: value
            for name, value in spec.items()
            if _normalised(value) != _normalised(live.spec.get(name))
        }

    def warnings(self, job: ResolvedJob) -> Iterator[Event]:
        elastic = job.elasticity
        if elastic is None or elastic.metrics is None:
            return
        stated = job.kind.replica_specs(job.stored).get(elastic.role)
        if stated is None or stated.replicas is None:
            message = (
                f"The HorizontalPodAutoscaler cannot read this job's size: "
                f"set replicas on the {elastic.role} role"
            )
            yield Event("ReplicasOmitted", message, warning=True)


def _without_others(bound: int, elastic: Elasticity) -> int:
    """Convert a bound on the whole job, Master included, to one on the resized role."""
    return max(bound - elastic.others, min(bound, 1))


def _normalised(value: Any, name: str = "") -> Any:
    """Normalise a spec for comparison. The API server drops empty fields, and rewrites units."""
    if isinstance(value, Mapping):
        fields = {key: _normalised(each, key) for key, each in value.items()}
        return {key: each for key, each in fields.items() if each not in (None, "", {}, [])}
    if isinstance(value, list):
        return [_normalised(each) for each in value]
    if name in ("value", "averageValue"):
        try:
            return parse_quantity(value)
        except ValueError:
            return value
    return value
