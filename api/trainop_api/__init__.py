"""The job API as pydantic models, from which the CRDs are generated.

The models read whatever a cluster may have stored. `violations` says what is wrong with a job.
"""

from kubeloop import Violation, violations
from trainop_api.failure_policy import FailurePolicy, FailureRule, OnExitCodes, OnPodCondition
from trainop_api.job import Job, JobSpec, ReplicaSpec, ReplicaSpecs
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
    JobCondition,
    JobStatus,
    NodeFailures,
    ReplicaStatus,
    RestartDelay,
    RoleRecord,
    Waiting,
    WaitingReason,
)

__all__ = [
    "MANAGED_BY_MULTIKUEUE",
    "MANAGED_BY_OPERATOR",
    "Attempt",
    "Casualty",
    "ElasticPolicy",
    "Failure",
    "FailurePolicy",
    "FailureRule",
    "Incident",
    "Job",
    "JobCondition",
    "JobSpec",
    "JobStatus",
    "NodeFailures",
    "OnExitCodes",
    "OnPodCondition",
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
    "Violation",
    "Waiting",
    "WaitingReason",
    "run_policy_violations",
    "violations",
]
