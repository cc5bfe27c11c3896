"""What an MPIJob's spec means, with the defaults that depend on its transport."""

from collections.abc import Mapping
from typing import Any

from trainop.jobs import ResolvedJob
from trainop.kinds.mpi.hosts import DISCOVER_HOSTS
from trainop_api import MPIJob

Resolved = ResolvedJob[MPIJob]

LAUNCHER, WORKER = "Launcher", "Worker"


def transport(job: MPIJob) -> str:
    return job.status.transport or job.spec.transport


def uses_ssh(job: MPIJob) -> bool:
    return transport(job) != "Exec"


def launcher_is_host(job: MPIJob) -> bool:
    """Tell whether ranks run in the launcher too."""
    if job.spec.run_launcher_as_worker or uses_ssh(job):
        return bool(job.spec.run_launcher_as_worker)
    limits = ((each.get("resources") or {}).get("limits") or () for each in _launchers(job))
    return any("gpu" in name for each in limits for name in each)


def is_elastic(job: MPIJob) -> bool:
    """Tell whether the launcher follows its workers as they come and go, as Horovod can."""
    words = (
        word
        for container in _launchers(job)[:1]
        for word in (*(container.get("command") or ()), *(container.get("args") or ()))
    )
    return any(DISCOVER_HOSTS in word for word in words)


def worker_count(job: Resolved) -> int:
    return job.roles[WORKER].buildable if WORKER in job.roles else 0


def was_started_by_mpi_operator(job: MPIJob) -> bool:
    """Tell whether the job's launcher belongs to a batch Job, which cannot be taken over."""
    status = job.status
    has_started = status.start_time is not None and not status.holds("Suspended")
    return has_started and status.transport is None and uses_ssh(job)


def _launchers(job: MPIJob) -> list[Mapping[str, Any]]:
    """Return the containers of the launcher's template."""
    role = job.spec.mpi_replica_specs.get(LAUNCHER)
    return list((role.template.get("spec") or {}).get("containers") or ()) if role else []
