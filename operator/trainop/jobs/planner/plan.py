"""What the planner decides, and `apply.py` carries out."""

from dataclasses import dataclass, field
from datetime import datetime

from kubeloop import Event
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.model.resolve import Replica
from trainop_api import JobStatus

STOPPED_DEADLINE = 1
"""The `activeDeadlineSeconds` that has the kubelet stop a pod and keep its logs."""


@dataclass
class Plan:
    """What one pass does to one job."""

    status: JobStatus
    events: list[Event] = field(default_factory=list)
    """Recorded only once the status is saved."""
    notices: list[Event] = field(default_factory=list)
    """Events that go with no change of status. A process records each of them once for a job."""
    progress_only: bool = False
    """The status differs in nothing that is worth more than a write a second."""
    save_first: bool = False
    """The status explains the actions below, so none may be taken until it is saved."""

    create_services: list[Replica] = field(default_factory=list)
    create_pods: list[Replica] = field(default_factory=list)
    incomplete: bool = False
    """Some pod or service is due to be created, in this pass or a later one."""
    more_to_create: bool = False
    """The next batch need not wait for anything but this one."""
    delete_pods: list[Pod] = field(default_factory=list)
    force_delete_pods: list[Pod] = field(default_factory=list)
    stop_pods: list[Pod] = field(default_factory=list)
    delete_services: list[Service] = field(default_factory=list)
    delete_job: bool = False
    reset_companions: bool = False
    """Delete the PodGroup and the like. The next reconcile creates them again."""
    wake_at: datetime | None = None

    ask_nodes: set[str] = field(default_factory=set)
    """Plan again with these nodes observed, in place of applying this plan."""
    presumed_lost: list[Replica] = field(default_factory=list)
    """Pods that the plan takes to be gone. A cache miss does not prove that."""
