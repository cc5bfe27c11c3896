"""Reads what the supervisors of a job's pods have reported."""

from trainop.jobs.model.objects import ContainerStateTerminated, Pod
from trainop.jobs.model.orders import order_of
from trainop.jobs.model.roles import Role
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import container_failure, with_reason
from trainop.jobs.planner.exits import Outcome
from trainop.jobs.planner.inputs import Report
from trainop_api import Failure


def is_in_place(builder: PlanBuilder) -> bool:
    """Tell whether the job's next restart may keep its pods."""
    return builder.job.restarts_in_place and builder.state.in_place_fallback is None


def report_of(builder: PlanBuilder, pod: Pod) -> Report | None:
    """Return the last report of a pod's supervisor, however long ago that came."""
    contact = builder.observed.supervisors.get(pod.metadata.uid)
    return contact.report if contact else None


def reported_outcome(builder: PlanBuilder, role: Role, pod: Pod) -> Outcome | None:
    """Return the failure of a command whose pod lives on, if it failed in the present attempt."""
    report, attempt = report_of(builder, pod), builder.attempt
    if report is None or report.attempt < attempt.number or attempt.barrier_since:
        return None
    conditions = frozenset((each.type, each.status) for each in pod.status.conditions)
    if report.exit_code and not pod.condition("DisruptionTarget"):
        exit = ContainerStateTerminated(
            exit_code=report.exit_code, reason=report.reason, finished_at=report.exited_at
        )
        failure = container_failure(builder, pod, role.container, exit, attempt=report.attempt)
        return Outcome(failure, False, {role.container: report.exit_code}, conditions)
    if report.exit_code or (report.state == "stopped" and attempt.incident is None):
        return Outcome(_disruption(builder, pod), disrupted=True, conditions=conditions)
    return None


def _disruption(builder: PlanBuilder, pod: Pod) -> Failure:
    """Describe a command that ended under an eviction, or by an order that was not the job's."""
    failure = Failure(pod=pod.metadata.name, node=pod.spec.node_name, time=builder.timestamp)
    if target := pod.condition("DisruptionTarget"):
        return with_reason(failure, target.reason or "Disrupted", target.message, disrupted=True)
    return with_reason(failure, "Stopped", "Someone ordered its command to stop", disrupted=True)


def runs_attempt(builder: PlanBuilder, pod: Pod) -> bool:
    """Tell whether a Running pod runs the present attempt, and does not merely wait for it."""
    attempt = builder.attempt
    if attempt.kept_pods is None or attempt.came_up or order_of(pod) is None:
        return True
    if attempt.barrier_since:
        return False
    report = report_of(builder, pod)
    return not is_in_place(builder) or (report is not None and report.attempt >= attempt.number)


def is_kept(builder: PlanBuilder, pod: Pod) -> bool:
    """Tell whether a pod is left from an earlier attempt, and waits at the barrier."""
    label = builder.pod_attempts.get(pod.metadata.name, builder.attempt.number)
    return builder.attempt.barrier_since is not None and label < builder.attempt.number


def is_ready_to_run(builder: PlanBuilder, pod: Pod) -> bool:
    """Tell whether nothing of an earlier attempt runs in the pod, or can still be started."""
    report = report_of(builder, pod)
    return bool(
        report and report.state == "stopped" and report.attempt + 1 >= builder.attempt.number
    )


def any_still_stopping(builder: PlanBuilder) -> bool:
    """Tell whether the attempt before an attempt in place may still have a process."""
    return builder.attempt.barrier_since is not None and any(
        is_kept(builder, pod) and (pod.terminating or not is_ready_to_run(builder, pod))
        for pod in builder.observed.pods
    )


def is_held(pod: Pod) -> bool:
    """Tell whether a pod outlives its command, and so is ordered to stop in an incident."""
    order = order_of(pod)
    return order is not None and order.hold


def has_taken_stop_order(builder: PlanBuilder, pod: Pod) -> bool:
    """Tell whether a pod's command is ending, so that its exit can no longer be the cause."""
    report = report_of(builder, pod)
    return bool(report and report.state != "running" and report.attempt >= builder.attempt.number)
