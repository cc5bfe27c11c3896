"""MPIJob, in mpi-operator's version and in Training Operator's.

One CRD serves both, with no conversion webhook, so each version has the fields of the other. The
API server does not record in which version a job was written. The default of `transport` does.
"""

from typing import Annotated, ClassVar

from pydantic import Field

from kubeloop import ExtraField, Int32, Keywords, Marker, Rule, ShortName
from trainop_api.job import Job, JobSpec, ReplicaSpecs
from trainop_api.rules import one_of, required_role, roles, single_replica
from trainop_api.run_policy import MANAGED_BY_MULTIKUEUE, MANAGED_BY_OPERATOR, RunPolicy
from trainop_api.status import JobStatus

MANAGED_BY_MPI_OPERATOR = "kubeflow.org/mpi-operator"

_V2BETA1_DEFAULTS = {
    "slotsPerWorker": 1,
    "mpiImplementation": "OpenMPI",
    "sshAuthMountPath": "/root/.ssh",
    "launcherCreationPolicy": "AtStartup",
    "runLauncherAsWorker": False,
}


def workload_ref(pod_spec: str) -> ExtraField:
    """Keep a field of a pod that other operators' CRDs have, and that newer Kubernetes lacks."""
    fields = {name: {"type": "string"} for name in ("name", "podGroup", "podGroupReplicaKey")}
    return ExtraField("workloadRef", {"type": "object", "properties": fields}, at=pod_spec)


class MPIRunPolicy(RunPolicy):
    """The limits and clean-up of a job."""

    managed_by: Annotated[
        str | None, one_of(MANAGED_BY_MPI_OPERATOR, MANAGED_BY_OPERATOR, MANAGED_BY_MULTIKUEUE)
    ] = None
    """Who runs the job: this operator, under the name kubeflow.org/mpi-operator or
    kubeflow.org/training-operator, or kueue.x-k8s.io/multikueue. It cannot be added, changed or
    removed later."""


class MPIJobSpec(JobSpec):
    """What to launch, and on how many workers."""

    run_policy: Annotated[MPIRunPolicy, Keywords(default={})] = MPIRunPolicy()
    """The limits and clean-up of the job."""

    mpi_replica_specs: Annotated[
        ReplicaSpecs,
        roles("Launcher", "Worker"),
        required_role("Launcher"),
        single_replica("Launcher"),
        workload_ref("*.template.spec"),
    ] = Field(default_factory=dict)
    """The roles: Launcher (one replica) and, if wanted, Worker, which has no pods unless it sets
    replicas. A role's main container is its first."""

    transport: Annotated[str, one_of("SSH", "Exec")] = "SSH"
    """How the launcher reaches the workers: SSH, the default in v2beta1, or Exec, through kubectl
    exec, the default in v1. A job keeps the one in its status."""

    slots_per_worker: Annotated[
        Int32 | None, Rule("self >= 1", "must be 1 or more", lambda slots: slots >= 1)
    ] = None
    """The slots of each host in the hostfile. The default is 1."""

    launcher_creation_policy: Annotated[str | None, one_of("AtStartup", "WaitForWorkersReady")] = (
        None
    )
    """When the launcher's pod is created: AtStartup (the default) or WaitForWorkersReady."""

    run_launcher_as_worker: bool | None = None
    """Whether the launcher is the first host. Over Exec it also is if it has a GPU limit."""

    mpi_implementation: Annotated[str | None, one_of("OpenMPI", "Intel", "MPICH")] = None
    """Over SSH, whose variables and hostfile to give: OpenMPI (the default), Intel or MPICH."""

    ssh_auth_mount_path: str | None = None
    """Over SSH, where the keys are mounted. The default is /root/.ssh."""

    main_container: str | None = None
    """Over Exec, the worker's container in which commands run. By default kubectl chooses."""

    clean_pod_policy: Annotated[str | None, one_of("None", "Running", "All")] = None
    """Used if runPolicy.cleanPodPolicy is unset."""


class MPIJobStatus(JobStatus):
    """The job's state, as the operator last saw it."""

    transport: str | None = None
    """The spec's transport when the job was first seen. An update through the other version, by
    a client that does not know the field, changes it in the spec but not here."""


class MPIJob(Job, group="kubeflow.org", version="v2beta1", plural="mpijobs"):
    """A launcher that starts its ranks on workers, with mpirun or the like."""

    unnumbered_roles: ClassVar[tuple[str, ...]] = ("Launcher",)

    spec: MPIJobSpec = MPIJobSpec()
    """What to launch, and on how many workers."""

    status: MPIJobStatus = MPIJobStatus()
    """What the operator last saw of the job."""

    @property
    def run_policy(self) -> RunPolicy:
        policy, clean = self.spec.run_policy, self.spec.clean_pod_policy
        if clean and not policy.clean_pod_policy:
            return policy.model_copy(update={"clean_pod_policy": clean})
        return policy

    @classmethod
    def versions(cls) -> tuple[type[Job], ...]:
        return MPIJob, MPIJobV1

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [*super().crd_markers(), ShortName("mpij"), *cls._of_this_version()]

    @classmethod
    def _of_this_version(cls) -> list[Marker]:
        defaults = {**_V2BETA1_DEFAULTS, "transport": "SSH"}
        by_type = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
        return [
            *(Keywords(default=value, at=f"spec.{name}") for name, value in defaults.items()),
            Keywords(by_type, at="status.conditions"),
        ]


class MPIJobV1Spec(MPIJobSpec):
    """What to launch, and on how many workers."""

    transport: Annotated[str, one_of("SSH", "Exec")] = Field(
        default="Exec", description=MPIJobSpec.model_fields["transport"].description
    )


class MPIJobV1(MPIJob, version="v1"):
    """A launcher that starts its ranks on workers, with mpirun or the like."""

    spec: MPIJobV1Spec = MPIJobV1Spec()
    """What to launch, and on how many workers."""

    @classmethod
    def _of_this_version(cls) -> list[Marker]:
        return [Keywords(default="Exec", at="spec.transport")]
