"""The steps of a runtime, while a job is being merged into them."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from kubeloop import parse_quantity
from trainop.kinds.trainjob.patches import Json, with_set
from trainop_api.trainer import jobset
from trainop_api.trainer.job import InitializerSource, Trainer

ANCESTOR = "trainer.kubeflow.org/trainjob-ancestor-step"
TRAINER, NODE, LAUNCHER = "trainer", "node", "launcher"
INITIALIZERS = {"dataset": "dataset-initializer", "model": "model-initializer"}


@dataclass
class Step:
    """One step. Its `pod` is a copy, which the merge edits."""

    source: jobset.Step
    spec: jobset.StepSpec
    pod: Json
    size: int
    ready: tuple[str, ...]
    """The steps that must be ready before it starts."""
    complete: tuple[str, ...]
    """The steps that must be complete."""

    @classmethod
    def of(cls, source: jobset.Step, in_order_after: str | None) -> Self:
        spec = source.template.spec or jobset.StepSpec(template={})
        pod = copy.deepcopy(spec.template)
        pod.setdefault("spec", {})
        waits = {each.name: each.status for each in source.depends_on or ()}
        waits = {in_order_after: "Ready", **waits} if in_order_after else waits
        ready, complete = (
            tuple(name for name, status in waits.items() if status == each)
            for each in ("Ready", "Complete")
        )
        size = 1 if spec.parallelism is None else spec.parallelism
        return cls(source, spec, pod, size, ready, complete)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def ancestor(self) -> str | None:
        """Which part of a TrainJob's spec applies to this step."""
        labels: Mapping[str, str] = (self.source.template.metadata or {}).get("labels") or {}
        return labels.get(ANCESTOR)

    @property
    def all_containers(self) -> Iterator[Json]:
        yield from self.pod["spec"].get("initContainers") or ()
        yield from self.pod["spec"].get("containers") or ()

    def container(self, name: str) -> Json | None:
        found = self.pod["spec"].get("containers") or ()
        return next((each for each in found if each.get("name") == name), None)


def override_command(container: Json, trainer: Trainer) -> None:
    given = {"image": trainer.image, "command": trainer.command, "args": trainer.args}
    for field, value in given.items():
        if value:
            container[field] = value if isinstance(value, str) else list(value)


def override_node(container: Json, trainer: Trainer) -> None:
    """Give a container the job's variables and resources."""
    if trainer.env:
        container["env"] = with_set(container.get("env"), trainer.env)
    for part, value in (trainer.resources_per_node or {}).items():
        resources = container.setdefault("resources", {})
        old = resources.get(part)
        resources[part] = with_set(old, value) if part == "claims" else {**(old or {}), **value}


def override_initializer(container: Json, source: InitializerSource) -> None:
    uri = [{"name": "STORAGE_URI", "value": source.storage_uri}] if source.storage_uri else []
    if variables := [*uri, *(source.env or ())]:
        container["env"] = with_set(container.get("env"), variables)
    if source.secret_ref:
        container["envFrom"] = [*container.get("envFrom", ()), {"secretRef": source.secret_ref}]


def gpus(container: Mapping[str, Any]) -> int:
    """Return the amount of a resource with `gpu` in its name, which is how Trainer counts."""
    return next((amount for name, amount in _amounts(container) if "gpu" in name.lower()), 0)


def cpus(container: Mapping[str, Any]) -> int:
    return next((amount for name, amount in _amounts(container) if name == "cpu"), 0)


def _amounts(container: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    """Yield the requests and then the limits that are above 0, rounded up."""
    resources = container.get("resources") or {}
    for part in ("requests", "limits"):
        for name, amount in (resources.get(part) or {}).items():
            if (whole := math.ceil(parse_quantity(amount))) > 0:
                yield name, whole
