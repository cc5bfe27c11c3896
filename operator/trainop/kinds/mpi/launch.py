"""How a launcher reaches its workers, in the terms that MPIJob and TrainJob have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from trainop.jobs import Kind, ResolvedJob
from trainop.jobs.model.kind import J
from trainop.jobs.model.labels import SSH_SECRET, WAIT_FOR_WORKERS
from trainop.kinds.memo import once_for_each_object

_ANNOTATION_BYTES = 256 * 1024
_SPARE_BYTES = 8 * 1024  # for the annotations of others, such as a CNI plugin
_LONGEST_ADDRESS = len("ffff:" * 8)
_SECRET_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


@dataclass(frozen=True)
class Launch:
    """A launcher and its workers. All are named by their pods."""

    launcher: str
    workers: Sequence[str]
    hosts: Sequence[str]
    """Those that run ranks, in the order of the hostfile."""
    slots: int
    dns_suffix: str
    """What follows a pod's name in its host name."""
    waits: bool
    """Whether the launcher's command starts only once all workers can be reached."""
    volume: str
    """The launcher's volume that has the hostfile."""
    implementation: str
    key_volume: str
    secret: str | None
    """The Secret with the SSH keys, or `None` if the launcher uses kubectl exec."""

    @classmethod
    def of(
        cls,
        job: ResolvedJob,
        launcher: str,
        workers: str,
        *,
        host_roles: Sequence[str],
        slots: int,
        dns_suffix: str,
        volume: str,
        key_volume: str,
        secret: str | None,
        implementation: str = "OpenMPI",
        waits_by_default: bool = True,
    ) -> Self:
        """Describe a job, given the names of its two roles."""
        sizes = {launcher: 1, workers: job.roles[workers].buildable if workers in job.roles else 0}
        pods = {role: [job.pod_name(role, i) for i in range(size)] for role, size in sizes.items()}
        asked = job.annotations.get(WAIT_FOR_WORKERS, "").lower()
        return cls(
            launcher=pods[launcher][0],
            workers=pods[workers],
            hosts=[pod for role in host_roles for pod in pods[role]],
            slots=slots,
            dns_suffix=dns_suffix,
            waits=bool(pods[workers]) and (asked != "false" if asked else waits_by_default),
            volume=volume,
            implementation=implementation,
            key_volume=key_volume,
            secret=secret,
        )

    @property
    def over_ssh(self) -> bool:
        return self.secret is not None

    @property
    def launcher_is_host(self) -> bool:
        return self.launcher in self.hosts

    def hostfile_line(self, pod: str) -> str:
        if self.implementation == "OpenMPI":
            return f"{pod}{self.dns_suffix} slots={self.slots}\n"
        # By any other name than its own, Hydra would try to reach the launcher through ssh.
        return f"{pod}{self.dns_suffix * (pod != self.launcher)}:{self.slots}\n"

    def discovery_line(self, pod: str) -> str:
        return f"echo {pod}{self.dns_suffix}{'' if self.over_ssh else f':{self.slots}'}\n"

    def most_hosts(self, job: ResolvedJob) -> int:
        """Return how many hosts the launcher's files can list, as annotations of one pod."""
        longest = f"{self.workers[0][:-1]}9999" if self.workers else self.launcher
        each = len(self.hostfile_line(longest) + self.discovery_line(longest)) + _LONGEST_ADDRESS
        replica = job.replica_named(self.launcher)
        declared = replica.role.annotations.items() if replica else ()
        taken = sum(len(f"{key}{value}".encode()) for key, value in declared)
        return max(_ANNOTATION_BYTES - _SPARE_BYTES - taken, 0) // each

    def problems(self, job: ResolvedJob) -> Iterator[str]:
        """Yield what keeps the pods from being created."""
        if self.secret is not None and not _SECRET_NAME.fullmatch(self.secret):
            given = repr(self.secret[:100])
            yield f"the annotation {SSH_SECRET} is {given}, which is not the name of a Secret"
        if len(self.hosts) > (most := self.most_hosts(job)):
            yield (
                f"the job has {len(self.hosts)} hosts, and its hostfile has room for {most}: "
                "use fewer workers with more slots, or a shorter name"
            )


class Launching(Kind[J], ABC):
    """A kind whose jobs may have a launcher, and so need keys and host files."""

    @abstractmethod
    def describe_launch(self, job: ResolvedJob[J]) -> Launch | None:
        """Return how the job launches its ranks, if it has a launcher."""


@once_for_each_object
def launch_of(job: ResolvedJob) -> Launch | None:
    return job.kind.describe_launch(job) if isinstance(job.kind, Launching) else None
