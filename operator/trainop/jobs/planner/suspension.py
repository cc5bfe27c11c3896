"""Suspends and resumes a job. Kueue admits and preempts jobs this way."""

from trainop.jobs.model.objects import Pod
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner import waiting
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.counts import count_active

STUCK_SECONDS = 300
"""A pod that is still terminating this long after its grace period no longer counts as active."""


def suspend(builder: PlanBuilder) -> None:
    """Delete all pods and services. Pods count as active until they have left their nodes."""
    job, state, pods = builder.job, builder.state, builder.observed.pods
    message = f"{job.kind.name} {job.name} is suspended."
    if state.phase is not JobPhase.SUSPENDED:
        builder.emit_phase(JobPhase.SUSPENDED, message)
    state.suspend(message, builder.timestamp)
    if (state.has_attempt or pods) and not state.attempt.draining:
        builder.begin_next_attempt()
    builder.delete_pods(pods)
    builder.delete_services(builder.observed.services)
    count_active(builder, [pod for pod in pods if _occupies_a_node(builder, pod)])
    state.report_ready(0, wanted=job.size)
    waiting.report(builder, [*waiting.reconcile_error(builder), *waiting.terminating(pods)])


def resume(builder: PlanBuilder) -> None:
    """Let a suspended job run again."""
    kind = builder.job.kind.name
    message = f"{kind} {builder.job.name} is resumed."
    builder.state.resume(message, builder.timestamp)
    builder.emit(f"{kind}Resumed", message)


def _occupies_a_node(builder: PlanBuilder, pod: Pod) -> bool:
    if pod.finished or not (pod.spec.node_name or pod.status.phase == "Running"):
        return False
    grace_ends = pod.metadata.deletion_timestamp
    return grace_ends is None or not builder.is_due(grace_ends, STUCK_SECONDS)
