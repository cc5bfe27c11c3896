"""Warns about `trainop/` annotations that would otherwise be silently ignored."""

import difflib
from collections.abc import Iterator, Mapping

from kubeloop import Event
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import (
    AUTOSCALE,
    AVOIDS_NODES,
    CANCEL,
    GANG_SCHEDULING,
    MEET_AT_WORKER_0,
    OF_SUPERVISED_PODS,
    RUN_POLICY,
    SHARED_SERVICE,
    SIDECAR_GRACE,
    SSH_SECRET,
    TEMPLATE_HASH,
    WAIT_FOR_MASTER,
    WAIT_FOR_WORKERS,
)
from trainop_api import JobSpec

_SWITCHES = (
    AUTOSCALE,
    CANCEL,
    GANG_SCHEDULING,
    MEET_AT_WORKER_0,
    SHARED_SERVICE,
    WAIT_FOR_MASTER,
    WAIT_FOR_WORKERS,
)
_ON_JOB = (*_SWITCHES, RUN_POLICY, SIDECAR_GRACE, SSH_SECRET)
_ON_TEMPLATE = (WAIT_FOR_MASTER,)
_ON_PODS = (AVOIDS_NODES, TEMPLATE_HASH, *OF_SUPERVISED_PODS)
"""We write these ourselves, so a template that was copied from a pod has them."""


def annotation_warnings(job: ResolvedJob) -> Iterator[Event]:
    """Yield a Warning for each annotation that is misspelt, misplaced or has a bad value."""
    problems = list(_problems(job.annotations, _ON_JOB))
    if RUN_POLICY in job.annotations and isinstance(job.stored.spec, JobSpec):
        problems.append(f"{RUN_POLICY} has no effect on a {job.kind.name}: use spec.runPolicy")
    for role in job.roles.values():
        problems += _problems(role.annotations, _ON_TEMPLATE)
    for problem in dict.fromkeys(problems):
        yield Event("InvalidAnnotation", problem, warning=True)


def _problems(annotations: Mapping[str, str], read_here: tuple[str, ...]) -> Iterator[str]:
    for name, value in annotations.items():
        if name in read_here:
            if name in _SWITCHES and value.lower() not in ("true", "false"):
                yield f"{name} is neither true nor false, so it has no effect"
            elif name == SIDECAR_GRACE and not value.isdecimal():
                yield f"{name} is not a whole number of seconds, so it has no effect"
        elif name in _ON_JOB:
            yield f"{name} has no effect on a pod template: move it to the job's metadata"
        elif name not in _ON_PODS and (problem := _misspelling(name)):
            yield problem


def _misspelling(name: str) -> str | None:
    prefix = name.partition("/")[0].lower()
    if not prefix.startswith("train"):
        return None
    ours = prefix.partition(".")[0] == "trainop"
    close = difflib.get_close_matches(name.lower(), _ON_JOB, n=1, cutoff=0.75 if ours else 0.9)
    unknown = f"The annotation {name!r} is unknown, so it has no effect"
    if close:
        return f"{unknown}: did you mean {close[0]}?"
    return f"{unknown}: the known ones are {', '.join(_ON_JOB)}" if ours else None
