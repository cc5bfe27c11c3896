"""XGBoostJob."""

from typing import Annotated

from pydantic import Field

from kubeloop import Marker, ShortName
from trainop_api.job import Job, JobSpec, ReplicaSpecs
from trainop_api.rules import main_container, required_role, roles, single_replica


class XGBoostJobSpec(JobSpec):
    """What to train, and with how many pods."""

    xgb_replica_specs: Annotated[
        ReplicaSpecs,
        roles("Master", "Worker"),
        required_role("Master"),
        single_replica("Master"),
        main_container("xgboost"),
    ] = Field(default_factory=dict)
    """The roles: Master (one replica) and, if wanted, Worker. Each needs a container named
    xgboost."""


class XGBoostJob(Job, group="kubeflow.org", version="v1", plural="xgboostjobs"):
    """A distributed XGBoost or LightGBM training job."""

    spec: XGBoostJobSpec = XGBoostJobSpec()
    """What to train, and with how many pods."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [*super().crd_markers(), ShortName("xgbj")]
