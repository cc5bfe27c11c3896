"""Builds the events about a job's spec and its pods. One event sums up many pods."""

from collections.abc import Iterator, Sequence

from kubeloop import Event
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.roles import Role
from trainop.jobs.render.annotations import annotation_warnings
from trainop.jobs.render.supervisor import preload_warnings
from trainop.jobs.render.variables import CONVENIENCES
from trainop_api import Failure, FailureCategory, violations

NAMED_PODS = 3
_LONGEST_VARIABLE = 128 << 10
_FEW_REPLICAS = 256
"""Too few for a list of their addresses to reach that length."""


def some_of(names: Sequence[str], shown: int = 1, total: int | None = None) -> str:
    """List the first few names and count the rest, like `j-worker-2 and 5 more`.

    Give `total` if `names` holds only the first few.
    """
    listed, others = ", ".join(names[:shown]), (total or len(names)) - shown
    return f"{listed} and {others} more" if others > 0 else listed


def describe_failure(failure: Failure) -> str:
    """Put a failure in a sentence, without the container's message, which may be log text."""
    where = f" on node {failure.node}" if failure.node else ""
    if failure.exit_code is None:
        return f"Pod {failure.pod}{where} was lost ({failure.reason})."
    lost_peer = " It had only lost a peer." * (failure.category == FailureCategory.LOST_PEER)
    return (
        f"Container {failure.container} of pod {failure.pod}{where} exited with code "
        f"{failure.exit_code} ({failure.reason}).{lost_peer}"
    )


def child_events(verb: str, kind: str, names: Sequence[str]) -> list[Event]:
    """Return events for created or deleted children. Only the first pods get one each."""
    alone = NAMED_PODS - 1 if kind == "Pod" else 0
    subjects = filter(None, [*names[:alone], some_of(names[alone:], shown=NAMED_PODS)])
    if verb == "ForceDelete":
        said = "Force-deleted pod, as its node is down"
        return [Event("ForceDeletedPod", f"{said}: {each}", warning=True) for each in subjects]
    return [Event(f"Successful{verb}{kind}", f"{verb}d {kind.lower()}: {s}") for s in subjects]


def exit_events(job: ResolvedJob, exits: Sequence[tuple[str | None, int | None]]) -> list[Event]:
    """Return events for the first few of the pods' exit codes."""
    lines = [
        f"Pod: {job.namespace}.{pod} exited with code {code}"
        for pod, code in exits
        if code is not None
    ]
    if len(lines) > NAMED_PODS:
        lines[NAMED_PODS - 1] += f", and {len(lines) - NAMED_PODS} more exited"
    return [Event("ExitedWithCode", line) for line in lines[:NAMED_PODS]]


def spec_warnings(job: ResolvedJob) -> Iterator[Event]:
    """Yield a Warning for each thing that is wrong or surprising in the spec."""
    if broken := violations(job.stored):
        yield Event("InvalidSpec", "; ".join(map(str, broken)), warning=True)
    yield from annotation_warnings(job)
    if job.obstacle:
        return
    yield from job.kind.warnings(job)
    yield from preload_warnings(job)
    roles = [role for role in job.roles.values() if role.buildable]
    if any(role.pod_spec.get("restartPolicy") for role in roles):
        message = "A pod template sets restartPolicy, which the role's restartPolicy overwrites"
        yield Event("SetPodTemplateRestartPolicy", message, warning=True)
    yield from _oversized_variables(job, roles)
    clashes = {
        name
        for role in roles
        if (own := role.variables - CONVENIENCES)
        for name in own & job.kind.env(job, job.replica(role, 0)).keys()
    }
    if clashes:
        message = f"The operator's values win over the template's for {', '.join(sorted(clashes))}"
        yield Event("EnvironmentOverridden", message, warning=True)


def _oversized_variables(job: ResolvedJob, roles: Sequence[Role]) -> Iterator[Event]:
    """Warn of a variable that lists so many peers that Linux would start no process with it."""
    of_roles = (job.kind.env(job, job.replica(r, 0)) for r in roles if job.size > _FEW_REPLICAS)
    sizes = ((name, len(f"{name}={value}")) for env in of_roles for name, value in env.items())
    for name, size in sizes:
        if size >= _LONGEST_VARIABLE:
            message = (
                f"{name} takes {size >> 10} KiB, and Linux allows a variable 128 KiB, so the "
                "containers cannot start. Use fewer replicas or a shorter name"
            )
            yield Event("VariableTooLarge", message, warning=True)
            return
