"""Finds out when a job that asks for `InPlace` must recreate its pods instead, and says why."""

import re

from kubeloop import Event
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.orders import order_of
from trainop.jobs.model.roles import Replica
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.reports import report_of
from trainop_api import InPlaceFallback

EVENT = "InPlaceFallback"
NO_SHELL, ORDERS_REFUSED, POD_REFUSED = "NoShell", "OrdersRefused", "PodRefused"

FIRST_REPORT_SECONDS = 15
SILENCE_SECONDS = 75
"""For a pod that has been heard from. By then a dead node has been marked as not Ready."""

_MESSAGE_LENGTH = 500
_RULES_OUT_SUPERVISORS = (NO_SHELL, ORDERS_REFUSED, POD_REFUSED)
"""These hold until the job is suspended, since a pod with no supervisor could not disprove them."""
_NAMES_SH = re.compile(r"""["'`]sh["'`]""")
_NAMES_SUPERVISOR = re.compile(r"downward ?API|trainop[-/]supervisor|annotations: Too long", re.I)


def record(builder: PlanBuilder, reason: str, message: str) -> None:
    """Note that restarts recreate the pods for now, with a Warning if the reason is new."""
    before = builder.state.in_place_fallback
    if before is None or before.reason != reason:
        fallback = InPlaceFallback(reason=reason, message=message[:_MESSAGE_LENGTH])
        builder.state.record_fallback(fallback)
        builder.events.append(_warning(fallback.message))


def _warning(message: str) -> Event:
    return Event(EVENT, f"Restarting by recreating all pods, not in place. {message}", warning=True)


def gives_supervisors(builder: PlanBuilder) -> bool:
    """Tell whether new pods get a supervisor."""
    fallback = builder.state.in_place_fallback
    return builder.job.restarts_in_place and not (
        fallback and fallback.reason in _RULES_OUT_SUPERVISORS
    )


def recreate_without_supervisors(builder: PlanBuilder) -> None:
    """Act on what rules supervisors out. If it keeps pods from running, replace all, uncounted.

    This goes before any pod is judged, since a missing `sh` would look like the job's own failure.
    """
    if not builder.job.restarts_in_place or builder.attempt.draining:
        return
    observed = builder.observed
    orders = [(pod, order) for pod in observed.pods if (order := order_of(pod))]
    refusal = observed.create_failure and observed.create_failure.waiting
    if shell_less := next((pod for pod, _ in orders if _lacks_shell(pod)), None):
        record(builder, NO_SHELL, f"The image of {shell_less.metadata.name} has no sh")
        builder.begin_next_attempt()
    elif observed.orders_refused and gives_supervisors(builder):
        why = f"The API server refused to annotate a pod: {observed.orders_refused}"
        record(builder, ORDERS_REFUSED, why)
        some_wait = any(order.position != (builder.attempt.number, False) for _, order in orders)
        if some_wait and builder.attempt.incident is None:
            builder.begin_next_attempt()
    elif refusal and _NAMES_SUPERVISOR.search(refusal.message) and gives_supervisors(builder):
        record(builder, POD_REFUSED, f"A pod with a supervisor was refused: {refusal.message}")


def _lacks_shell(pod: Pod) -> bool:
    problems = (
        each.state.terminated or each.state.waiting for each in pod.status.container_statuses
    )
    return any(
        each.reason in ("StartError", "ContainerCannotRun", "CreateContainerError")
        and _NAMES_SH.search(each.message)
        for each in problems
        if each
    )


def check(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Record why the job cannot restart in place, or forget that once all its pods answer."""
    job, state = builder.job, builder.state
    if not job.asks_for_in_place:
        state.record_fallback(None)
    elif job.crd_is_too_old:
        why = "The CRD is older than the operator, and drops what they need: apply the new one"
        builder.warnings.append(_warning(why))
    elif obstacle := job.in_place_obstacle:
        record(builder, obstacle.reason, obstacle.message)
    elif gives_supervisors(builder) and not builder.attempt.draining:
        problems = (_problem(builder, replica, pod) for replica, pod in replicas.live)
        if problem := next(filter(None, problems), None):
            record(builder, *problem)
        elif state.in_place_fallback and _all_answer(builder, replicas):
            state.record_fallback(None)


def _problem(builder: PlanBuilder, replica: Replica, pod: Pod) -> tuple[str, str] | None:
    if replica.role.traits.is_auxiliary:
        return None
    if (order := order_of(pod)) is None:
        return "NoSupervisor", f"{replica.name} was created without a supervisor"
    contact = builder.observed.supervisors.get(pod.metadata.uid)
    is_down = pod.spec.node_name in builder.observed.down_nodes
    if contact is None or is_down or not pod.runs(replica.role.container):
        return None
    report = contact.report
    patience = SILENCE_SECONDS if report or order.hold else FIRST_REPORT_SECONDS
    if not builder.is_due(report.heard_at if report else contact.since, patience):
        return None
    return "Unreachable", (
        f"The supervisor of {replica.name} does not answer at {contact.address}. The image needs "
        "Python 3.8 or newer, and any NetworkPolicy must let the operator connect to that port"
    )


def _all_answer(builder: PlanBuilder, replicas: ClassifiedReplicas) -> bool:
    reports = [report_of(builder, pod) for _, pod in replicas.live]
    is_whole = not (replicas.missing or replicas.failed or builder.attempt.incident)
    return is_whole and all(
        each and (builder.now - each.heard_at).total_seconds() < FIRST_REPORT_SECONDS
        for each in reports
    )
