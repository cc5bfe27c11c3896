"""JAXJob."""

from typing import Annotated

from pydantic import Field

from kubeloop import Marker, ShortName
from trainop_api.job import Job, JobSpec, ReplicaSpecs
from trainop_api.rules import main_container, roles


class JAXJobSpec(JobSpec):
    """What to train, and with how many pods."""

    jax_replica_specs: Annotated[ReplicaSpecs, roles("Worker"), main_container("jax")] = Field(
        default_factory=dict
    )
    """The one role, Worker. It needs a container named jax."""


class JAXJob(Job, group="kubeflow.org", version="v1", plural="jaxjobs"):
    """A distributed JAX training job."""

    spec: JAXJobSpec = JAXJobSpec()
    """What to train, and with how many pods."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [*super().crd_markers(), ShortName("jaxj"), cls.scale_role("Worker")]
