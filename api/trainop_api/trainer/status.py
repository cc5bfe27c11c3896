"""A TrainJob's status: the fields that Trainer's clients read, beside those of every kind."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, model_validator

from kubeloop import Int32, Int64, Model, Time
from trainop_api.status import JobCondition, JobStatus
from trainop_api.trainer.fields import keyed_by
from trainop_api.trainer.runtime import TrainingRuntimeSpec

_ENDINGS = {"Complete": "Succeeded", "Failed": "Failed"}
_OPAQUE = WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})


class TrainerCondition(Model):
    """A condition as Trainer writes it."""

    type: str
    """Suspended, Complete or Failed."""
    status: str
    """True."""
    reason: str
    """The cause, in one word."""
    message: str
    """The cause, as a human-readable message."""
    last_transition_time: Time
    """When it became true."""
    observed_generation: Int64 | None = None
    """Kept for Trainer's clients, and never written."""


class StepStatus(Model):
    """The state of one step. Each count is of steps and not of pods, and so is 0 or 1."""

    name: str
    """The step."""
    active: Int32
    """It has pods, or is about to."""
    ready: Int32
    """All its pods are ready."""
    succeeded: Int32
    """It is complete, and will not run again."""
    failed: Int32
    """It has failed the job."""
    suspended: Int32
    """It will run when the job is resumed."""


class TrainingMetric(Model):
    """One figure that the training has reported."""

    name: str
    """Its name."""
    value: str
    """Its value."""


class TrainerProgress(Model):
    """What the training has reported of its progress."""

    progress_percentage: Int32 | None = None
    """How much is done."""
    estimated_remaining_seconds: Int32 | None = None
    """How long the rest may take."""
    metrics: tuple[TrainingMetric, ...] | None = None
    """Its latest figures."""
    last_updated_time: Time | None = None
    """When it last reported."""


class TrainJobStatus(JobStatus):
    """The job's state, as the operator last saw it."""

    # Trainer's SDK calls a job running only while `conditions` is empty, so the conditions that
    # every kind has are stored under another name.
    conditions: tuple[JobCondition, ...] = Field(default_factory=tuple, alias="lifecycle")
    """The states that the job has been through. The last one is its current state."""
    trainer_conditions: Annotated[tuple[TrainerCondition, ...] | None, keyed_by("type", 8)] = Field(
        default=None, alias="conditions"
    )
    """Suspended, Complete or Failed, for as long as that holds. Otherwise there is none."""
    jobs_status: Annotated[tuple[StepStatus, ...] | None, keyed_by("name", 100)] = None
    """The state of each step."""
    trainer_status: TrainerProgress | None = None
    """Kept as it is stored, and never written."""
    runtime: Annotated[TrainingRuntimeSpec, _OPAQUE] | None = None
    """The runtime's spec as it was when the job started, so that later edits do not affect it."""

    @model_validator(mode="before")
    @classmethod
    def _with_trainers_ending(cls, data: Any) -> Any:
        """Have a job that finished under Trainer read as finished, so that it never runs again."""
        if not isinstance(data, dict) or data.get("lifecycle"):
            return data
        endings = [
            {**each, "type": _ENDINGS[each["type"]]}
            for each in data.get("conditions") or ()
            if isinstance(each, dict) and each.get("type") in _ENDINGS
        ]
        return {**data, "lifecycle": endings}
