"""The changes to its runtime that a TrainJob, or a controller such as Kueue, asks for."""

from typing import Annotated

from kubeloop import Int64, Model, SchemaOf, Time
from trainop_api.rules import NOT_NEGATIVE
from trainop_api.trainer.fields import Json, Metadata, Variables, keyed_by


class ContainerPatch(Model):
    """Changes to one container."""

    name: str
    """The container, which must exist."""
    env: Variables | None = None
    """Merged by name. The trainer and the initializers take theirs from the job's spec instead."""
    volume_mounts: Annotated[
        tuple[Annotated[Json, SchemaOf("V1VolumeMount")], ...] | None, keyed_by("name", 128)
    ] = None
    """Merged by mountPath."""
    security_context: Annotated[Json | None, SchemaOf("V1SecurityContext")] = None
    """Merged by field."""


class PodSpecPatch(Model):
    """Changes to a pod's spec."""

    service_account_name: str | None = None
    """Replaces the runtime's."""
    termination_grace_period_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """Replaces the runtime's."""
    node_selector: dict[str, str] | None = None
    """Merged by key."""
    affinity: Annotated[Json | None, SchemaOf("V1Affinity")] = None
    """Merged by field."""
    security_context: Annotated[Json | None, SchemaOf("V1PodSecurityContext")] = None
    """Merged by field."""
    tolerations: tuple[Annotated[Json, SchemaOf("V1Toleration")], ...] | None = None
    """Replace the runtime's. Those of Kueue's patch are added to them."""
    volumes: Annotated[
        tuple[Annotated[Json, SchemaOf("V1Volume")], ...] | None, keyed_by("name", 128)
    ] = None
    """Merged by name."""
    image_pull_secrets: Annotated[
        tuple[Annotated[Json, SchemaOf("V1LocalObjectReference")], ...] | None, keyed_by("name", 64)
    ] = None
    """Merged by name."""
    scheduling_gates: Annotated[
        tuple[Annotated[Json, SchemaOf("V1PodSchedulingGate")], ...] | None, keyed_by("name", 16)
    ] = None
    """Merged by name."""
    containers: Annotated[tuple[ContainerPatch, ...] | None, keyed_by("name", 64)] = None
    """Merged by name."""
    init_containers: Annotated[tuple[ContainerPatch, ...] | None, keyed_by("name", 64)] = None
    """Merged by name."""


class PodTemplatePatch(Model):
    """Changes to a pod template."""

    metadata: Metadata | None = None
    """Labels and annotations, merged by key."""
    spec: PodSpecPatch | None = None
    """Changes to the pod's spec."""


class StepSpecPatch(Model):
    """Changes to a step's spec."""

    template: PodTemplatePatch | None = None
    """Changes to its pod template."""


class StepTemplatePatch(Model):
    """Changes to a step's template."""

    metadata: Metadata | None = None
    """Labels and annotations, merged by key. They do not reach the pods."""
    spec: StepSpecPatch | None = None
    """Changes to its spec."""


class StepPatch(Model):
    """Changes to one step."""

    name: str
    """The step, which must exist."""
    template: StepTemplatePatch | None = None
    """Changes to its template."""


class JobSetSpecPatch(Model):
    """Changes to the steps."""

    replicated_jobs: Annotated[tuple[StepPatch, ...] | None, keyed_by("name", 100)] = None
    """Merged by name."""


class JobSetTemplatePatch(Model):
    """Changes to a runtime's template."""

    metadata: Metadata | None = None
    """Labels and annotations, merged by key. They do not reach the pods."""
    spec: JobSetSpecPatch | None = None
    """Changes to the steps."""


class RuntimeSpecPatch(Model):
    """Changes to a runtime's spec."""

    template: JobSetTemplatePatch | None = None
    """Changes to its template."""


class RuntimePatch(Model):
    """The changes that one party asks for."""

    manager: str
    """Who asks, such as example.com/team."""
    time: Time | None = None
    """Kept for Trainer's clients, and never written."""
    training_runtime_spec: RuntimeSpecPatch | None = None
    """The changes."""
