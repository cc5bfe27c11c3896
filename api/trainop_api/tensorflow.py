"""TFJob."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from kubeloop import Marker, Rule, ShortName
from trainop_api.job import Job, JobSpec, ReplicaSpecs
from trainop_api.rules import ANY_ROLES, main_container, one_of
from trainop_api.run_policy import not_in_place_if_elastic


def _lowered(roles: Iterable[str]) -> set[str]:
    return {role.lower() for role in roles}


class TFJobSpec(JobSpec):
    """What to train, and with how many pods."""

    tf_replica_specs: Annotated[
        ReplicaSpecs,
        *ANY_ROLES,
        main_container("tensorflow"),
        Rule(
            "!self.exists(role, role.lowerAscii() == 'chief') || "
            "!self.exists(role, role.lowerAscii() == 'master')",
            "must not have both a Chief and a Master: keep one",
            lambda specs: not _lowered(specs) >= {"chief", "master"},
            on="create",
        ),
        Rule(
            "self.exists(role, role.lowerAscii() in ['chief', 'master', 'worker'])",
            "must have a Chief, Master or Worker, since no other role can end the job",
            lambda specs: _lowered(specs) & {"chief", "master", "worker"},
            on="create",
        ),
    ] = Field(default_factory=dict)
    """The roles, in any letter case: Chief or Master, PS, Worker and Evaluator. Each needs a
    container named tensorflow."""

    success_policy: Annotated[str | None, one_of("AllWorkers", "")] = None
    """With no Chief or Master, the job succeeds when the first worker does, or with AllWorkers
    when all of them have."""

    enable_dynamic_worker: bool | None = None
    """Lets workers come and go: each is told only of itself and the parameter servers, and one
    that fails for good does not fail the job."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            *super().crd_markers(),
            *not_in_place_if_elastic(
                "enableDynamicWorker",
                "{}.?enableDynamicWorker.orValue(false)",
                lambda spec: spec.get("enableDynamicWorker"),
            ),
        ]


class TFJob(Job, group="kubeflow.org", version="v1", plural="tfjobs"):
    """A distributed TensorFlow training job."""

    spec: TFJobSpec = TFJobSpec()
    """What to train, and with how many pods."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [*super().crd_markers(), ShortName("tfj")]
