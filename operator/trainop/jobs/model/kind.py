"""All that the engine needs to know about a framework."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from kubeloop import Event, Scale
from trainop_api import MANAGED_BY_OPERATOR, Job, JobStatus, ReplicaSpec, RunPolicy

if TYPE_CHECKING:
    from trainop.jobs.model.resolve import Replica, ResolvedJob, Role

J = TypeVar("J", bound=Job, default=Any)

Environment = Mapping[str, str | Mapping[str, Any]]
"""Variables in order. A mapping in place of a string is a `valueFrom`."""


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
    """How far one role has come."""

    wanted: int
    active: int
    succeeded: Set[int]
    abandoned: int = 0
    """Replicas whose failure the kind tolerated, and that will not run again."""

    @property
    def done(self) -> bool:
        """Whether every replica has succeeded. A role of no replicas never has."""
        return 0 < self.wanted == len(self.succeeded)


class Kind(Generic[J]):
    """A kind of job: its roles, its environment and who ends it.

    Set the attributes and override what differs. Every method must be pure, and must cope with
    any job that the API server has stored.
    """

    model: type[J]
    framework: str
    """The `framework` label of the metrics."""
    roles: tuple[str, ...] = ()
    """The known roles in rank order. The first that a job has is its leading role."""
    container: str
    """The main container's name. A pod without it uses its first."""
    port: tuple[str, int] | None = None
    """The name and default number of the port that peers connect to."""
    restart_policy = "Never"
    """For roles that set none."""
    has_services = True
    on_by_default = True
    """Whether it is served, and its CRD printed, when `--enable-scheme` names no kind."""
    env_in_sidecars = True
    """Whether every container of the template gets `env`, or only the main one."""
    waits_for_leader: str | None = None
    """An init container that does nothing but wait for the leader. It may give up at no cost to
    the job for as long as the leader is not running."""

    @property
    def name(self) -> str:
        """The kind as manifests spell it."""
        return self.model.resource_type.kind

    @property
    def controller_name(self) -> str:
        """The source of events, and the `operator-name` label of pods."""
        return f"{self.name.lower()}-controller"

    @cached_property
    def has_scale(self) -> bool:
        """Whether the model declares the scale subresource."""
        return any(isinstance(marker, Scale) for marker in self.model.crd_markers())

    def replica_specs(self, job: J) -> Mapping[str, ReplicaSpec]:
        """Return the job's roles as it states them."""
        return job.replica_specs

    def run_policy(self, job: J) -> RunPolicy:
        """Return the job's own run policy."""
        return job.run_policy

    def is_ours(self, job: J) -> bool:
        """Tell whether the job is this operator's to run, or `managedBy` hands it to another."""
        return self.run_policy(job).managed_by in (None, MANAGED_BY_OPERATOR)

    def env(self, job: "ResolvedJob[J]", replica: "Replica") -> Environment:
        """Return the variables to add to the template's containers and init containers."""
        return {}

    def init_containers(
        self, job: "ResolvedJob[J]", replica: "Replica"
    ) -> Sequence[dict[str, Any]]:
        """Return the init containers that follow the user's own."""
        return ()

    def is_leader(self, job: "ResolvedJob[J]", replica: "Replica") -> bool:
        """Tell whether the pod is labelled `job-role: master`, whose logs clients read."""
        return replica.role is job.leading_role and replica.index == 0

    def is_running(self, job: "ResolvedJob[J]", tally: Mapping[str, Tally]) -> bool:
        """Tell whether the job is Running: by default, once its leading role has an active pod."""
        return job.leading_role is not None and tally[job.leading_role.name].active > 0

    def has_succeeded(self, job: "ResolvedJob[J]", tally: Mapping[str, Tally]) -> bool:
        """Tell whether the job has succeeded: by default, once its whole leading role has."""
        return job.leading_role is not None and tally[job.leading_role.name].done

    def tolerates(self, job: "ResolvedJob[J]", role: "Role", failed: int) -> bool:
        """Tell whether the job goes on without `failed` replicas that may not be restarted."""
        return False

    def elasticity(self, job: "ResolvedJob[J]") -> Elasticity | None:
        """Return the job's bounds, if its processes cope with a change of size."""
        return None

    def obstacle(self, job: "ResolvedJob[J]") -> str | None:
        """Say why no pod of this job can be built, if that is so."""
        return None

    def warnings(self, job: "ResolvedJob[J]") -> Iterable[Event]:
        """Yield what the user should hear, once, about a spec that can be run."""
        return ()

    def message(self, job: "ResolvedJob[J]", condition: str, failed: str = "") -> str:
        """Word a Running, Succeeded, Restarting or Failed condition.

        For the last two, `failed` is like `2 Worker`. Dashboards match these words, so they keep
        their oddities.
        """
        if failed:
            return (
                f"{self.name} {job.name} is {condition.lower()} because {failed} replica(s) failed."
            )
        if "Master" in job.roles:
            state = "is running" if condition == "Running" else "is successfully completed"
            return f"{self.name} {job.name} {state}."
        state = "is running" if condition == "Running" else "successfully completed"
        return f"{self.name} {job.namespace}/{job.name} {state}."

    def parting_events(self, job: "ResolvedJob[J]") -> Iterable[Event]:
        """Yield what is recorded, beside the engine's own event, when the job finishes."""
        return ()

    def present(self, job: "ResolvedJob[J]", status: JobStatus) -> JobStatus:
        """Return the status to save, for a kind whose status has fields of its own."""
        return status
