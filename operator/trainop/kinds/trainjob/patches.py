"""Applies a job's `runtimePatches` to its runtime, as Kubernetes' strategic merge would."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from trainop_api import TrainJob
from trainop_api.trainer.jobset import JobSetTemplate

Json = dict[str, Any]

KUEUE = "kueue.x-k8s.io/manager"

_MERGED_BY_NAME = ("replicatedJobs", "containers", "initContainers")
_SET_BY = {
    **dict.fromkeys(("env", "volumes", "imagePullSecrets", "schedulingGates"), "name"),
    "volumeMounts": "mountPath",
}
_TAKE_NO_ENV = ("node", "dataset-initializer", "model-initializer")


def with_set(items: Iterable[Json] | None, new: Iterable[Json], key: str = "name") -> list[Json]:
    """Return the list with each new item in the place of the one with its key, or else last."""
    by_key = {each.get(key): each for each in new}
    kept = [by_key.get(each.get(key), each) for each in items or ()]
    present = {each.get(key) for each in kept}
    return [*kept, *(each for name, each in by_key.items() if name not in present)]


def patched(job: TrainJob, template: JobSetTemplate) -> tuple[JobSetTemplate, list[str]]:
    """Return the runtime's template with the job's patches, and what is wrong with those."""
    patches = [
        (each.manager, each.training_runtime_spec.template.to_wire())
        for each in job.spec.runtime_patches or ()
        if each.training_runtime_spec and each.training_runtime_spec.template
    ]
    if not patches:
        return template, []
    merged, problems = template.to_wire(), []
    for manager, patch in patches:
        if found := next(_problems(merged, patch), None):
            problems.append(f"the runtime patch of {manager} {found}")
        else:
            # Kueue sends only its flavor's tolerations, though the pod needs its own too.
            merged = _merge(merged, patch, adds_tolerations=manager == KUEUE)
    return JobSetTemplate.model_validate(merged), problems


def _merge(base: Mapping[str, Any], patch: Mapping[str, Any], *, adds_tolerations: bool) -> Json:
    merged = dict(base)
    for field, value in patch.items():
        old = base.get(field)
        if isinstance(value, dict):
            value = _merge(old or {}, value, adds_tolerations=adds_tolerations)
        elif not isinstance(value, list):
            pass
        elif field in _MERGED_BY_NAME:
            changes = _by_name(value)
            value = [
                _merge(each, changes.get(each["name"], {}), adds_tolerations=adds_tolerations)
                for each in old or ()
            ]
        elif field in _SET_BY:
            value = with_set(old, value, _SET_BY[field])
        elif field == "tolerations" and adds_tolerations:
            value = [*(old or ()), *(each for each in value if each not in (old or ()))]
        merged[field] = value
    return merged


def _problems(template: Json, patch: Json) -> Iterator[str]:
    steps = _by_name(_at(template, "spec", "replicatedJobs"))
    for name, change in _by_name(_at(patch, "spec", "replicatedJobs")).items():
        if not _at(steps.get(name), "template", "spec"):
            yield f"names the step {name}, which the runtime lacks"
            continue
        pod = ("template", "spec", "template", "spec")
        for field in ("containers", "initContainers"):
            for container, each in _by_name(_at(change, *pod, field)).items():
                if container not in _by_name(_at(steps[name], *pod, field)):
                    yield f"names the container {container}, which the step {name} lacks"
                elif each.get("env") and container in _TAKE_NO_ENV:
                    yield f"gives env to {container}: put it in spec.trainer or spec.initializer"


def _at(value: Any, *path: str) -> Any:
    for field in path:
        value = value.get(field) if value else None
    return value


def _by_name(items: Sequence[Json] | None) -> dict[str, Json]:
    return {each["name"]: each for each in items or ()}
