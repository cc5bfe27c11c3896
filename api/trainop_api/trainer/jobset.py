"""The JobSet in a runtime. No JobSet is created: each of its Jobs is a *step* of the TrainJob."""

from typing import Annotated

from pydantic import Field, WithJsonSchema

from kubeloop import Int32, Int64, Keywords, Model, Rule, SchemaOf
from trainop_api.failure_policy import OnExitCodes
from trainop_api.mpi import workload_ref
from trainop_api.rules import MAX_ROLES, NOT_NEGATIVE, one_of
from trainop_api.trainer.fields import Json, Metadata, keyed_by, refused, refused_value

_Integer = Annotated[int, WithJsonSchema({"type": "integer"})]
_Names = Annotated[tuple[str, ...], Keywords(maxItems=100)]
_USE_RULES = "use the rules of runPolicy.failurePolicy"


class PodCondition(Model):
    """Matches a pod by one of its conditions."""

    type: str
    """The condition's type, such as DisruptionTarget."""
    status: str | None = None
    """The condition's status, by default True."""


class PodFailureRule(Model):
    """What to do about one type of failure of the step's pods."""

    action: Annotated[str, one_of("FailJob", "Ignore", "Count")]
    """FailJob, Ignore or Count. FailIndex is not supported."""
    on_exit_codes: OnExitCodes | None = None
    """Matches by the exit code of a container that failed."""
    on_pod_conditions: tuple[PodCondition, ...] | None = None
    """Matches a pod that has any of these conditions."""


class PodFailurePolicy(Model):
    """The failure rules of one step."""

    rules: Annotated[tuple[PodFailureRule, ...], Keywords(maxItems=20)]
    """The first that matches decides."""


class StepSpec(Model):
    """The spec of a batch Job."""

    template: Annotated[Json, SchemaOf("V1PodTemplateSpec"), workload_ref("spec")]
    """The pod template. Its restartPolicy is OnFailure, the default, or Never."""
    parallelism: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How many pods the step has, by default 1. The trainer step has numNodes."""
    completions: Int32 | None = None
    """Always the number of pods, whatever is given."""
    completion_mode: str | None = None
    """Indexed. NonIndexed is accepted for a step of one pod."""
    backoff_limit: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """That of the trainer step applies to the whole job."""
    pod_failure_policy: PodFailurePolicy | None = None
    """The failure rules of this step."""
    active_deadline_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """The job's deadline, if this is its only step."""
    ttl_seconds_after_finished: Int32 | None = None
    """Has no effect."""
    pod_replacement_policy: str | None = None
    """Has no effect: a pod is replaced once it is gone."""
    suspend: bool | None = None
    """Has no effect: suspend the TrainJob."""
    backoff_limit_per_index: Annotated[Int32 | None, refused("use backoffLimit")] = None
    """Not supported."""
    max_failed_indexes: Annotated[Int32 | None, refused("every pod must succeed")] = None
    """Not supported."""
    success_policy: Annotated[
        Json | None, SchemaOf("V1SuccessPolicy"), refused("every pod of a step must succeed")
    ] = None
    """Not supported."""
    selector: Annotated[Json | None, SchemaOf("V1LabelSelector"), refused("remove it")] = None
    """Not supported."""
    manual_selector: Annotated[bool | None, refused_value(True, "remove it")] = None
    """Not supported."""
    managed_by: Annotated[
        str | None, Keywords(maxLength=253), refused("set it on the TrainJob")
    ] = None
    """Not supported."""


class StepTemplate(Model):
    """The template of a batch Job."""

    metadata: Metadata | None = None
    """The label trainer.kubeflow.org/trainjob-ancestor-step says which part of a TrainJob applies
    to the step: trainer, dataset-initializer or model-initializer."""
    spec: StepSpec | None = None
    """The step's pods."""


class Dependency(Model):
    """An earlier step that this one waits for."""

    name: str
    """That step."""
    status: Annotated[str, Keywords(maxLength=63), one_of("Ready", "Complete")]
    """Ready or Complete."""


class Step(Model):
    """One entry of replicatedJobs."""

    name: str
    """Its pods are named <job>-<name>-0-<index>."""
    template: StepTemplate
    """What the step runs."""
    replicas: Annotated[
        Int32 | None,
        Keywords(default=1),
        Rule("self == 1", "must be 1: set numNodes or parallelism instead", lambda n: n == 1),
    ] = None
    """Always 1."""
    group_name: Annotated[str | None, Keywords(default="default")] = None
    """The label jobset.sigs.k8s.io/group-name of its pods."""
    depends_on: Annotated[tuple[Dependency, ...] | None, keyed_by("name", 5)] = None
    """The step gets no pods until these are met."""


class JobSetFailureRule(Model):
    """What to do when a step has failed."""

    name: str
    """A name for the rule."""
    action: Annotated[
        str, one_of("FailJobSet", "RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts")
    ]
    """FailJobSet, RestartJobSet or RestartJobSetAndIgnoreMaxRestarts."""
    on_job_failure_reasons: Annotated[
        tuple[Annotated[str, one_of("BackoffLimitExceeded", "PodFailurePolicy")], ...] | None,
        Keywords(maxItems=20),
    ] = None
    """PodFailurePolicy for a pod that matches a FailJob rule, and BackoffLimitExceeded for any
    other. By default both."""
    on_job_failure_message_patterns: Annotated[tuple[str, ...] | None, refused(_USE_RULES)] = None
    """Not supported."""
    target_replicated_jobs: _Names | None = None
    """The steps that it applies to. By default all."""


class JobSetFailurePolicy(Model):
    """Has all steps restart together."""

    max_restarts: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How often they may, by default never."""
    restart_strategy: Annotated[
        str | None,
        Keywords(default="Recreate"),
        refused_value("InPlaceRestart", "use restartStrategy InPlace in runPolicy.failurePolicy"),
    ] = None
    """Recreate or BlockingRecreate. With either, new pods wait until the old ones are gone."""
    rules: Annotated[tuple[JobSetFailureRule, ...] | None, Keywords(maxItems=40)] = None
    """The first that matches decides. With no match, the steps restart."""


class JobSetSuccessPolicy(Model):
    """Which steps must complete."""

    operator: Annotated[str, one_of("All", "Any")]
    """All or Any."""
    target_replicated_jobs: _Names | None = None
    """The steps that count. By default all."""


class StartupPolicy(Model):
    """The order in which steps start."""

    startup_policy_order: Annotated[str, one_of("AnyOrder", "InOrder")]
    """With InOrder, each step waits until the one before it is ready."""


class Network(Model):
    """How pods get their DNS names."""

    enable_dns_hostnames: Annotated[
        bool | None, Field(alias="enableDNSHostnames"), refused_value(False, "remove it")
    ] = None
    """Always true."""
    publish_not_ready_addresses: bool | None = None
    """Always true, whatever is given."""
    subdomain: Annotated[str | None, refused("it is always the job's name")] = None
    """Not supported."""


class Coordinator(Model):
    """The pod whose address is in every pod's annotation jobset.sigs.k8s.io/coordinator."""

    replicated_job: str
    """Its step."""
    job_index: _Integer | None = None
    """Always 0."""
    pod_index: _Integer | None = None
    """Its index in the step."""


class RetentionPolicy(Model):
    """What becomes of the claims."""

    when_deleted: Annotated[str | None, Keywords(default="Delete"), one_of("Delete", "Retain")] = (
        None
    )
    """Whether they are deleted with the job: Delete or Retain."""


class VolumeClaimPolicy(Model):
    """PersistentVolumeClaims that each job gets."""

    templates: Annotated[
        tuple[Annotated[Json, SchemaOf("V1PersistentVolumeClaim")], ...] | None,
        Keywords(maxItems=50),
    ] = None
    """Each makes the claim <name>-<job>, which is the volume <name> of any step that mounts it."""
    retention_policy: RetentionPolicy | None = None
    """What becomes of the claims."""


class JobSetSpec(Model):
    """The steps of a job, and how they go together."""

    replicated_jobs: Annotated[
        tuple[Step, ...] | None,
        keyed_by("name", 100),
        Rule(
            f"size(self) <= {MAX_ROLES}",
            f"may have at most {MAX_ROLES} steps",
            lambda steps: len(steps) <= MAX_ROLES,
        ),
    ] = None
    """The steps."""
    success_policy: JobSetSuccessPolicy | None = None
    """Which steps must complete. By default all."""
    failure_policy: JobSetFailurePolicy | None = None
    """With this, all steps restart together. Without, single pods do."""
    startup_policy: StartupPolicy | None = None
    """An older form of dependsOn."""
    network: Network | None = None
    """How pods get their DNS names."""
    coordinator: Coordinator | None = None
    """A pod that the others are told of."""
    volume_claim_policies: Annotated[
        tuple[VolumeClaimPolicy, ...] | None, Keywords(maxItems=50)
    ] = None
    """PersistentVolumeClaims that each job gets."""
    ttl_seconds_after_finished: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """The pods are deleted this long after the job finishes. The job stays."""
    suspend: bool | None = None
    """Has no effect: suspend the TrainJob."""
    managed_by: Annotated[str | None, refused("set it on the TrainJob")] = None
    """Not supported."""


class JobSetTemplate(Model):
    """The JobSet that Trainer would create."""

    metadata: Metadata | None = None
    """Only the annotation scheduling.volcano.sh/queue-name is read."""
    spec: JobSetSpec | None = None
    """The steps of a job, and how they go together."""
