"""TrainingRuntime and ClusterTrainingRuntime: the part of a job that an administrator writes."""

from typing import Annotated

from kubeloop import Int32, Int64, Keywords, Marker, Model, Resource, Rule
from trainop_api.failure_policy import FailurePolicy
from trainop_api.rules import MAX_REPLICAS, NOT_NEGATIVE, between, one_of
from trainop_api.run_policy import RunPolicyDefaults, SchedulingPolicy
from trainop_api.trainer.fields import GROUP, VERSION, Json, keyed_by, refused
from trainop_api.trainer.jobset import JobSetTemplate

_POLICIES = ("torch", "mpi", "jax", "xgboost", "flux")


class EnvTarget(Model):
    """Containers of one step."""

    job_name: str
    """The step."""
    container_names: tuple[str, ...]
    """Its containers or init containers."""


class EnvInjection(Model):
    """Where else the PET_ variables go."""

    targets: Annotated[tuple[EnvTarget, ...] | None, keyed_by("jobName", 16)] = None
    """The containers that get them."""


class TorchPolicy(Model):
    """Gives the trainer the variables that torchrun reads."""

    env_injection: EnvInjection | None = None
    """Where else they go."""
    num_proc_per_node: int | str | None = None
    """The default for a job's numProcPerNode: a number, auto, cpu or gpu."""
    elastic_policy: Annotated[Json | None, refused("use a PyTorchJob with elasticPolicy")] = None
    """Not supported."""


class MPIPolicy(Model):
    """Has the step named launcher start its ranks on the step named node, over SSH."""

    num_proc_per_node: Annotated[Int32 | None, Keywords(default=1)] = None
    """The slots of each host. With 1, a node with GPUs has one for each."""
    mpi_implementation: Annotated[
        str | None, Keywords(default="OpenMPI"), one_of("OpenMPI", "")
    ] = None
    """Always OpenMPI."""
    ssh_auth_mount_path: Annotated[str | None, Keywords(default="/root/.ssh")] = None
    """Where the keys are mounted."""
    run_launcher_as_node: Annotated[bool | None, Keywords(default=False)] = None
    """Whether the launcher is one of the job's numNodes."""


class FluxPolicy(Model):
    """Not supported."""

    num_proc_per_node: Annotated[Int32 | None, Keywords(default=1)] = None
    """Not supported."""


class NoOptions(Model):
    """A policy that has no fields."""


class MLPolicy(Model):
    """The framework, which decides the trainer's variables."""

    num_nodes: Annotated[Int32 | None, between(0, MAX_REPLICAS)] = None
    """The default for a job's numNodes, or else 1."""
    torch: TorchPolicy | None = None
    """For torchrun and torchtune."""
    mpi: MPIPolicy | None = None
    """For mpirun."""
    jax: NoOptions | None = None
    """For JAX."""
    xgboost: NoOptions | None = None
    """For XGBoost."""
    flux: Annotated[FluxPolicy | None, refused("use mpi")] = None
    """Not supported."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            Rule(
                " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in _POLICIES) + " <= 1",
                "may have only one of torch, mpi, jax and xgboost",
                lambda policy: sum(name in policy for name in _POLICIES) <= 1,
            )
        ]


class Coscheduling(Model):
    """A PodGroup of scheduler-plugins."""

    schedule_timeout_seconds: Annotated[Int32 | None, Keywords(default=60), NOT_NEGATIVE] = None
    """How long the scheduler waits for the whole gang."""


class NetworkTopology(Model):
    """How close together Volcano puts the pods."""

    mode: Annotated[str | None, Keywords(default="hard"), one_of("hard", "soft")] = None
    """hard or soft."""
    highest_tier_allowed: Annotated[int | None, Keywords(default=1)] = None
    """The highest tier of the network that the gang may span."""


class VolcanoPolicy(Model):
    """A PodGroup of Volcano."""

    network_topology: NetworkTopology | None = None
    """How close together Volcano puts the pods."""


class PodGroupPolicy(Model):
    """The gang scheduler."""

    coscheduling: Coscheduling | None = None
    """A PodGroup of scheduler-plugins."""
    volcano: VolcanoPolicy | None = None
    """A PodGroup of Volcano."""


class RuntimeRunPolicy(RunPolicyDefaults):
    """The limits and clean-up of a job, as in the runPolicy of the other kinds."""

    clean_pod_policy: Annotated[str | None, one_of("None", "Running", "All")] = None
    """Which pods are deleted when the job finishes: None, Running or All."""
    ttl_seconds_after_finished: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """The job is deleted this long after it finishes."""
    active_deadline_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """The deadline of a job that sets none."""
    backoff_limit: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How many restarts are allowed before the job fails."""
    scheduling_policy: SchedulingPolicy | None = None
    """The settings of the job's PodGroup, if the runtime has a podGroupPolicy."""
    failure_policy: FailurePolicy | None = None
    """What restarts after a failure, and when the job counts as stuck."""


class TrainingRuntimeSpec(Model):
    """The steps that a job runs, and how."""

    ml_policy: MLPolicy | None = None
    """The framework, which decides the trainer's variables."""
    pod_group_policy: PodGroupPolicy | None = None
    """The gang scheduler. By default there is none."""
    run_policy: RuntimeRunPolicy | None = None
    """The limits and failure policy. A job's annotation trainop/run-policy overrides its fields."""
    template: JobSetTemplate | None = None
    """The steps, in the form of a JobSet."""


class Runtime(Resource, group=GROUP, version=VERSION):
    """The base of both kinds of runtime."""

    spec: TrainingRuntimeSpec = TrainingRuntimeSpec()
    """The steps that a job runs, and how."""


class TrainingRuntime(Runtime, plural="trainingruntimes"):
    """A template for the TrainJobs of one namespace."""


class ClusterTrainingRuntime(Runtime, plural="clustertrainingruntimes", namespaced=False):
    """A template for the TrainJobs of any namespace."""
