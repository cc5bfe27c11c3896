"""Works out the order that each supervisor should have, from the job's state alone.

So an operator that takes over at any point gives the same orders as the one before it.
"""

from datetime import datetime
from functools import cached_property
from typing import Literal

from trainop.jobs.model.labels import JOINED
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.orders import Order, new_order, order_of
from trainop.jobs.model.roles import Replica
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import is_victim
from trainop.jobs.planner.in_place.fallback import ORDERS_REFUSED
from trainop.jobs.planner.plan import NewOrder
from trainop.jobs.planner.reports import is_in_place, report_of
from trainop_api import FailureCategory

STACKS_SECONDS = 10
"""How long the ranks of a hung job get to print their stacks, before any of them is stopped."""


def give_orders(builder: PlanBuilder) -> None:
    """Change the order of each pod that does not have the right one. No order ever goes back."""
    fallback = builder.state.in_place_fallback
    if not builder.job.asks_for_in_place or (fallback and fallback.reason == ORDERS_REFUSED):
        return
    if builder.attempt.draining:
        return
    deleted = {pod.metadata.uid for pod in builder.pods_to_delete}
    gang = _Gang(builder)
    for pod in builder.observed.pods:
        replica, given = builder.job.replica_named(pod.metadata.name), order_of(pod)
        if (
            replica
            and given
            and not (pod.terminating or pod.finished or pod.metadata.uid in deleted)
        ):
            wanted = gang.order_for(replica, pod, given)
            if wanted != given and wanted.position >= given.position:
                builder.orders.append(NewOrder(pod, wanted, report_of(builder, pod) is not None))


class _Gang:
    """Answers for one pod at a time, and looks at all pods at most once for each question."""

    def __init__(self, builder: PlanBuilder) -> None:
        self._builder = builder

    def order_for(self, replica: Replica, pod: Pod, given: Order) -> Order:
        builder = self._builder
        attempt, state = self._position(given)
        hold = self._holds(replica, pod, given)
        report = report_of(builder, pod)
        has_stopped = report is not None and (report.attempt, report.state) == (attempt, "stopped")
        if state == "stop" and has_stopped and hold == given.hold:
            return given
        stacks = self._prints_stacks and given.position == (attempt, False)
        moves_on = state == "run" and attempt > given.attempt
        env = self._addresses(replica) if moves_on else given.env
        state = "run" if stacks else state
        return new_order(
            builder.job, replica.role, attempt, state, hold=hold, stacks=stacks, env=env
        )

    def _position(self, given: Order) -> tuple[int, Literal["run", "stop"]]:
        builder = self._builder
        attempt, incident = builder.attempt, builder.attempt.incident
        if attempt.barrier_since:
            return attempt.number - 1, "stop"
        if builder.state.phase is JobPhase.FAILED:
            leaves_pods_running = builder.job.policy.clean_pod_policy == "None"
            stops = given.state == "stop" or not leaves_pods_running
        else:
            # While only victims have exited, the culprit must be left to exit by itself.
            has_cause = incident is not None and not is_victim(incident.cause.failure)
            stops = has_cause and given.hold and is_in_place(builder)
        is_stopped = given.position == (attempt.number, True)
        return attempt.number, "stop" if stops or is_stopped else "run"

    def _holds(self, replica: Replica, pod: Pod, given: Order) -> bool:
        """Tell whether the pod is to outlive its command, which is safe only if we would know."""
        builder = self._builder
        if (
            builder.state.finished
            or replica.index in builder.state.replicas(replica.role.name).finished
        ):
            return False
        if builder.attempt.barrier_since or (builder.attempt.incident and given.hold):
            return True
        return is_in_place(builder) and (given.hold or report_of(builder, pod) is not None)

    @cached_property
    def _prints_stacks(self) -> bool:
        """Whether the job has hung, and some rank has yet to print where.

        No rank is stopped before then, since its peers would crash and leave their places.
        """
        builder = self._builder
        since = _hung_at(builder)
        if since is None:
            return False
        reports = (contact.report for contact in builder.observed.supervisors.values())
        waits = any(
            not each or (each.state == "running" and not each.printed_stacks) for each in reports
        )
        return waits and not builder.is_due(since, STACKS_SECONDS)

    def _addresses(self, replica: Replica) -> dict[str, str]:
        """Return the variables that name a pod that was replaced, with its address as their value.

        DNS may give the old pod's address for another 30 s. A pod has its own in /etc/hosts.
        """
        job, joined = self._builder.job, self._joined
        own = None if job.shares_service else replica.name
        return {
            name: joined[value]
            for name, value in (job.kind.env(job, replica).items() if joined else ())
            if isinstance(value, str) and value in joined and value != own
        }

    @cached_property
    def _joined(self) -> dict[str, str]:
        """By host name, the addresses of the pods that were replaced.

        An IPv6 address would break a command that puts a colon and a port after it.
        """
        return {
            pod.metadata.name + self._builder.job.host_suffix: pod.status.pod_ip
            for pod in self._builder.observed.pods
            if JOINED in pod.metadata.annotations and "." in pod.status.pod_ip
        }


def _hung_at(builder: PlanBuilder) -> datetime | None:
    """Return when the attempt that is being stopped was found to hang, if it was."""
    state = builder.state
    latest = state.history[-1] if state.history else None
    if latest is None or latest.category != FailureCategory.HANG or latest.recovered_at:
        return None
    return state.completion_time if state.phase is JobPhase.FAILED else state.attempt.barrier_since
