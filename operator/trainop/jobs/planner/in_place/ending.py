"""Lets the supervisors of a failed job end its pods, so that each shows its real exit code."""

from trainop.jobs.model.objects import Pod
from trainop.jobs.model.orders import order_of
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.in_place.barrier import KILL_SECONDS
from trainop.jobs.planner.in_place.orders import STACKS_SECONDS
from trainop.jobs.planner.reports import is_in_place


def ends_by_itself(builder: PlanBuilder, pod: Pod) -> bool:
    """Tell whether a pod still has time to follow the order to stop, before it is made to."""
    state = builder.state
    if state.phase is not JobPhase.FAILED or state.attempt.draining or not is_in_place(builder):
        return False
    order, ended = order_of(pod), state.completion_time
    replica = builder.job.replica_named(pod.metadata.name)
    if not (order and ended and replica and pod.runs(replica.role.container)):
        return False
    return not builder.is_due(ended, STACKS_SECONDS + order.grace_seconds + KILL_SECONDS)
