"""PaddleJob."""

from typing import Annotated

from pydantic import Field

from kubeloop import Int32, Marker, Model, ShortName
from trainop_api.job import Job, JobSpec, Metric, ReplicaSpecs
from trainop_api.rules import main_container, roles


class PaddleElasticPolicy(Model):
    """Accepted for compatibility. It has no effect."""

    min_replicas: Int32 | None = None
    """Has no effect."""

    max_replicas: Int32 | None = None
    """Has no effect."""

    max_restarts: Int32 | None = None
    """Has no effect."""

    metrics: tuple[Metric, ...] | None = None
    """Has no effect."""


class PaddleJobSpec(JobSpec):
    """What to train, and with how many pods."""

    paddle_replica_specs: Annotated[
        ReplicaSpecs, roles("Master", "Worker"), main_container("paddle")
    ] = Field(default_factory=dict)
    """The roles: Worker alone for collective training, or with Master as the parameter servers.
    Each needs a container named paddle."""

    elastic_policy: PaddleElasticPolicy | None = None
    """Accepted for compatibility. It has no effect, except that it emits a Warning event."""


class PaddleJob(Job, group="kubeflow.org", version="v1", plural="paddlejobs"):
    """A distributed PaddlePaddle training job."""

    spec: PaddleJobSpec = PaddleJobSpec()
    """What to train, and with how many pods."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [*super().crd_markers(), ShortName("pdj"), cls.scale_role("Worker")]
