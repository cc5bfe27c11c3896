"""The job API as pydantic models, from which the CRDs are generated.

The models decode any job that a cluster may have stored, even an invalid one. `violations` returns
the validation rules that a job breaks.
"""

from kubeloop import Violation, violations
from trainop_api.accelerators import Accelerators, AcceleratorTime, AcceleratorUse
from trainop_api.categories import FailureCategory
from trainop_api.edl import (
    EDLMaster,
    EDLPart,
    EDLPServer,
    EDLTrainer,
    TrainingJob,
    TrainingJobSpec,
    TrainingJobStatus,
)
from trainop_api.failure_policy import FailurePolicy, FailureRule, OnExitCodes, OnPodCondition
from trainop_api.generic import GenericJob, GenericJobSpec, SuccessPolicy
from trainop_api.goodput import Activity, Goodput
from trainop_api.jax import JAXJob, JAXJobSpec
from trainop_api.job import Job, JobSpec, ReplicaSpec, ReplicaSpecs
from trainop_api.mpi import (
    MANAGED_BY_MPI_OPERATOR,
    MPIJob,
    MPIJobSpec,
    MPIJobStatus,
    MPIJobV1,
    MPIJobV1Spec,
    MPIRunPolicy,
)
from trainop_api.paddle import PaddleElasticPolicy, PaddleJob, PaddleJobSpec
from trainop_api.pytorch import ElasticPolicy, PyTorchJob, PyTorchJobSpec, RdzvConf
from trainop_api.run_policy import (
    MANAGED_BY_MULTIKUEUE,
    MANAGED_BY_OPERATOR,
    RunPolicy,
    RunPolicyDefaults,
    SchedulingPolicy,
    run_policy_violations,
)
from trainop_api.status import (
    Attempt,
    Casualty,
    Failure,
    Incident,
    IncidentRecord,
    InPlaceFallback,
    JobCondition,
    JobStatus,
    KeptPods,
    NodeFailures,
    ReplicaStatus,
    RestartDelay,
    RoleRecord,
    Waiting,
    WaitingReason,
)
from trainop_api.tensorflow import TFJob, TFJobSpec
from trainop_api.trainer.job import TrainJob, TrainJobSpec
from trainop_api.trainer.runtime import ClusterTrainingRuntime, TrainingRuntime, TrainingRuntimeSpec
from trainop_api.trainer.status import TrainJobStatus
from trainop_api.xgboost import XGBoostJob, XGBoostJobSpec

__all__ = [
    "MANAGED_BY_MPI_OPERATOR",
    "MANAGED_BY_MULTIKUEUE",
    "MANAGED_BY_OPERATOR",
    "AcceleratorTime",
    "AcceleratorUse",
    "Accelerators",
    "Activity",
    "Attempt",
    "Casualty",
    "ClusterTrainingRuntime",
    "EDLMaster",
    "EDLPServer",
    "EDLPart",
    "EDLTrainer",
    "ElasticPolicy",
    "Failure",
    "FailureCategory",
    "FailurePolicy",
    "FailureRule",
    "GenericJob",
    "GenericJobSpec",
    "Goodput",
    "InPlaceFallback",
    "Incident",
    "IncidentRecord",
    "JAXJob",
    "JAXJobSpec",
    "Job",
    "JobCondition",
    "JobSpec",
    "JobStatus",
    "KeptPods",
    "MPIJob",
    "MPIJobSpec",
    "MPIJobStatus",
    "MPIJobV1",
    "MPIJobV1Spec",
    "MPIRunPolicy",
    "NodeFailures",
    "OnExitCodes",
    "OnPodCondition",
    "PaddleElasticPolicy",
    "PaddleJob",
    "PaddleJobSpec",
    "PyTorchJob",
    "PyTorchJobSpec",
    "RdzvConf",
    "ReplicaSpec",
    "ReplicaSpecs",
    "ReplicaStatus",
    "RestartDelay",
    "RoleRecord",
    "RunPolicy",
    "RunPolicyDefaults",
    "SchedulingPolicy",
    "SuccessPolicy",
    "TFJob",
    "TFJobSpec",
    "TrainJob",
    "TrainJobSpec",
    "TrainJobStatus",
    "TrainingJob",
    "TrainingJobSpec",
    "TrainingJobStatus",
    "TrainingRuntime",
    "TrainingRuntimeSpec",
    "Violation",
    "Waiting",
    "WaitingReason",
    "XGBoostJob",
    "XGBoostJobSpec",
    "run_policy_violations",
    "violations",
]
