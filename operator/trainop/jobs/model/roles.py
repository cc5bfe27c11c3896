"""A job's roles and their replicas, as plain data."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from trainop_api import FailureRule

_RETRYING = ("Always", "OnFailure", "ExitCode")


@dataclass(frozen=True, slots=True)
class RoleTraits:
    """How a role differs from one whose pods all start together, train, and then exit."""

    is_daemon: bool = False
    """Its pods only host processes that another role starts, as sshd does, and never exit. So
    their output is no sign of progress."""
    stops_at_success: bool = False
    """Its pods are not left to finish once the job has succeeded."""
    keeps_log: bool = False
    """`cleanPodPolicy` does not apply to its pods, since they have the job's only log."""
    always_retried: bool = False
    """`restartPolicy: Never` has a failed pod replaced, as in a batch Job, and fails no job."""
    needs: tuple[str, ...] = ()
    """The roles that it cannot work without. Its failures are free while those are not ready."""
    created_when_ready: bool = False
    """It gets no pods until those roles are ready, so a gang scheduler does not wait for it."""
    after: tuple[str, ...] = ()
    """It gets no pods until these roles, which must run once, have succeeded."""
    runs_once: bool = False
    """Once it has succeeded it stays so, through gang restarts and resumes."""
    is_auxiliary: bool = False
    """It runs before or after the training. So it is outside the gang, has no supervisor, and its
    output is no sign of progress."""
    rules: tuple[FailureRule, ...] = ()
    """Failure rules for this role alone, which come after the job's."""


@dataclass(frozen=True, slots=True)
class Role:
    """One entry of the job's replica map, such as Worker, with its defaults applied."""

    name: str
    label: str
    """The name in lower case, as it appears in labels and pod names."""
    replicas: int
    restart_policy: str
    template: Mapping[str, Any]
    container: str
    """The main container's name."""
    containers: frozenset[str]
    """The containers that the template declares. Any other in a pod was injected."""
    init_containers: frozenset[str]
    port: int | None
    buildable: int
    """How many replicas can get a pod, from index 0. An invalid spec has fewer than `replicas`."""
    obstacle: str | None
    """The error in the spec that keeps the other replicas from getting one."""
    traits: RoleTraits = RoleTraits()

    @property
    def is_retried(self) -> bool:
        """Whether a failure that no rule matches may lead to a restart."""
        return self.traits.always_retried or self.restart_policy in _RETRYING

    @property
    def pod_spec(self) -> Mapping[str, Any]:
        """The `spec` of the template."""
        return self.template.get("spec") or {}

    @property
    def annotations(self) -> Mapping[str, str]:
        """The annotations of the template."""
        return (self.template.get("metadata") or {}).get("annotations") or {}

    @property
    def main_container(self) -> Mapping[str, Any]:
        """The main container as the template declares it. It is empty if there is none."""
        containers = self.pod_spec.get("containers") or ()
        return next((each for each in containers if each.get("name", "") == self.container), {})

    @property
    def variables(self) -> set[str]:
        """The names of the environment variables that the template's containers set."""
        containers = self.pod_spec.get("containers") or ()
        return {each.get("name") for one in containers for each in one.get("env") or ()}


class Replica(NamedTuple):
    """One pod, and the service of the same name unless the job has a shared service."""

    role: Role
    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing needs
    name: str


@dataclass(frozen=True, slots=True)
class Elasticity:
    """How far one role may be resized while the job runs."""

    role: str
    least: int
    most: int
    quorum: int
    """How many of the job's pods, of any role, are enough for it to have started."""
    metrics: Sequence[Mapping[str, Any]] | None = None
    """What a HorizontalPodAutoscaler should scale on. `None` asks for no autoscaler."""
    autoscale: bool = False
    """Whether `--autoscale` resizes the job even without the annotation `trainop/autoscale`."""
    others: int = 0
    """Pods of other roles that count towards `most`, and so leave less room for this one."""


@dataclass(frozen=True, slots=True)
class Tally:
    """The replica counts of one role, from which a kind decides the job's phase."""

    wanted: int
    active: int
    succeeded: Set[int]
    abandoned: int = 0
    """Replicas whose failure the kind tolerated, and that will not run again."""

    @property
    def done(self) -> bool:
        """Whether every replica has succeeded. It is false for a role of no replicas."""
        return 0 < self.wanted == len(self.succeeded)


def pod_name(job: str, role: str, index: int) -> str:
    return f"{job}-{role.lower()}-{index}"
