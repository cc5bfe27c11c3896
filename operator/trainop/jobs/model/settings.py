"""The choices that an administrator makes for all jobs."""

from dataclasses import dataclass

from trainop_api import RunPolicyDefaults

CLUSTER_DOMAIN = "cluster.local"


@dataclass(frozen=True, slots=True)
class Settings:
    default_run_policy: RunPolicyDefaults | None = None
    """Given, field by field, to new jobs that leave them unset."""
    failure_logs: bool = True
    """Whether the end of a failed container's log may reach `status.lastFailure.message`."""
    propagate_labels: tuple[str, ...] = ()
    """The labels of a job that its new pods get too, unless their template sets them."""
    shared_service: bool = False
    """Whether a job that does not choose gets one service for all its pods."""
    cluster_domain: str = CLUSTER_DOMAIN
