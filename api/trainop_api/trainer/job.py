"""TrainJob: the part of a job that a researcher writes."""

import re
from typing import Annotated, Any

from pydantic import WithJsonSchema

from kubeloop import Column, Int32, Int64, Keywords, Marker, Model, Rule, SchemaOf, ShortName
from trainop_api.job import Job
from trainop_api.rules import MAX_REPLICAS, between, one_of
from trainop_api.run_policy import MANAGED_BY_MULTIKUEUE, RunPolicy
from trainop_api.trainer.fields import GROUP, VERSION, Json, Variables, keyed_by, refused
from trainop_api.trainer.patches import RuntimePatch
from trainop_api.trainer.status import TrainJobStatus

MANAGED_BY_TRAINER = f"{GROUP}/trainjob-controller"

_URI = "^([A-Za-z][A-Za-z0-9+.-]*://.+)?$"
_IMMUTABLE = Rule("self == oldSelf", "is immutable: create the job again to change it", on="update")
_AT_LEAST_1 = Rule("self >= 1", "must be 1 or more", lambda n: isinstance(n, str) or n >= 1)
_USE_PATCHES = refused("runtimePatches has replaced it")
_Name = Annotated[str, Keywords(maxLength=253)]


class RuntimeRef(Model):
    """The runtime that the job is merged with."""

    name: _Name
    """Its name."""
    kind: Annotated[
        _Name,
        Keywords(default="ClusterTrainingRuntime"),
        one_of("ClusterTrainingRuntime", "TrainingRuntime"),
    ] = "ClusterTrainingRuntime"
    """ClusterTrainingRuntime, or TrainingRuntime for one in the job's namespace."""
    api_group: Annotated[_Name, Keywords(default=GROUP), one_of(GROUP)] = GROUP
    """Always trainer.kubeflow.org."""


class Trainer(Model):
    """Overrides for the container named node, in the runtime's trainer step."""

    image: str | None = None
    """Replaces the runtime's."""
    command: tuple[str, ...] | None = None
    """Replaces the runtime's command, and keeps its args."""
    args: tuple[str, ...] | None = None
    """Replace the runtime's."""
    env: Variables | None = None
    """Merged by name."""
    num_nodes: Annotated[Int32 | None, between(1, MAX_REPLICAS)] = None
    """How many pods train. The default is the runtime's."""
    # A job that Trainer 2.1 stored can have a string here.
    num_proc_per_node: Annotated[
        Annotated[int | str, WithJsonSchema({"type": "integer"})] | None,
        Keywords(format="int32"),
        _AT_LEAST_1,
    ] = None
    """The processes in each pod. By default one for each GPU, or under torch else for each CPU."""
    resources_per_node: Annotated[Json | None, SchemaOf("V1ResourceRequirements")] = None
    """Merged into the runtime's requests and limits, by the resource's name."""


class InitializerSource(Model):
    """Overrides for an initializer's container."""

    storage_uri: Annotated[
        str | None,
        Keywords(maxLength=2048),
        Rule(
            f"self.matches('{_URI}')",
            "must be a URI such as hf://owner/name",
            lambda uri: re.fullmatch(_URI, uri),
        ),
    ] = None
    """The variable STORAGE_URI."""
    env: Variables | None = None
    """Merged by name."""
    secret_ref: Annotated[Json | None, SchemaOf("V1LocalObjectReference")] = None
    """A Secret whose keys become variables."""


class Initializer(Model):
    """Overrides for the steps that fetch what the training needs."""

    dataset: InitializerSource | None = None
    """For the step dataset-initializer."""
    model: InitializerSource | None = None
    """For the step model-initializer."""


class TrainJobSpec(Model):
    """What to train, on which runtime."""

    runtime_ref: Annotated[RuntimeRef | None, _IMMUTABLE] = None
    """The runtime that the job is merged with."""
    trainer: Trainer | None = None
    """Overrides for the trainer step. An edit applies to pods created after it."""
    initializer: Initializer | None = None
    """Overrides for the initializer steps."""
    runtime_patches: Annotated[tuple[RuntimePatch, ...] | None, keyed_by("manager", 16)] = None
    """Changes to the runtime's steps, applied in order."""
    suspend: Annotated[bool, Keywords(default=False)] = False
    """While true, the job has no running pods. Steps that are complete stay so."""
    active_deadline_seconds: Annotated[Int64 | None, _AT_LEAST_1] = None
    """The job fails this long after it started or was last resumed."""
    managed_by: Annotated[
        _Name | None,
        Keywords(default=MANAGED_BY_TRAINER),
        one_of(MANAGED_BY_TRAINER, MANAGED_BY_MULTIKUEUE),
        _IMMUTABLE,
    ] = None
    """Who runs the job: this operator, under the name trainer.kubeflow.org/trainjob-controller, or
    kueue.x-k8s.io/multikueue."""
    labels: Annotated[dict[str, str] | None, _USE_PATCHES] = None
    """Not supported."""
    annotations: Annotated[dict[str, str] | None, _USE_PATCHES] = None
    """Not supported."""
    pod_template_overrides: Annotated[tuple[Json, ...] | None, _USE_PATCHES] = None
    """Not supported."""
    pod_spec_overrides: Annotated[tuple[Json, ...] | None, _USE_PATCHES] = None
    """Not supported."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [Keywords(required=["runtimeRef"])]


class TrainJob(Job, group=GROUP, version=VERSION, plural="trainjobs"):
    """A training job of Kubeflow Trainer v2, whose steps come from a runtime."""

    # It has no runPolicy, since Kueue's updates would erase a field that Trainer lacks.
    spec: TrainJobSpec = TrainJobSpec()  # type: ignore[assignment]
    """What to train, on which runtime."""

    status: TrainJobStatus = TrainJobStatus()
    """What the operator last saw of the job."""

    @property
    def replica_specs(self) -> dict[str, Any]:
        """None, since the roles come from the runtime."""
        return {}

    @property
    def run_policy(self) -> RunPolicy:
        """What the spec itself says. The runtime and an annotation add to it."""
        spec = self.spec
        return RunPolicy(
            suspend=spec.suspend,
            active_deadline_seconds=spec.active_deadline_seconds,
            managed_by=None if spec.managed_by == MANAGED_BY_TRAINER else spec.managed_by,
        )

    @classmethod
    def replica_key(cls) -> str:
        return ""

    @classmethod
    def suspension(cls, suspend: bool) -> dict[str, Any]:
        return {"suspend": suspend}

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        state = Column("State", ".status.lifecycle[-1:].type")
        inherited = (
            state if isinstance(each, Column) and each.name == state.name else each
            for each in super().crd_markers()
        )
        return [*inherited, ShortName("trj")]
