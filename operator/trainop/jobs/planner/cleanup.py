"""What happens to a finished job and its pods."""

from trainop.jobs.model.objects import Pod
from trainop.jobs.model.roles import RoleTraits
from trainop.jobs.model.state import JobPhase
from trainop.jobs.planner import leftovers
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import is_victim
from trainop.jobs.planner.counts import count_active
from trainop.jobs.planner.exits import pod_outcome
from trainop.jobs.planner.in_place.ending import ends_by_itself
from trainop.jobs.planner.plan import STOPPED_DEADLINE
from trainop.jobs.planner.root_cause import failure_order
from trainop_api import Failure, FailureCategory


def clean_up(builder: PlanBuilder) -> None:
    """Apply the job's `cleanPodPolicy` and `ttlSecondsAfterFinished`."""
    job, observed = builder.job, builder.observed
    policy, ended = job.policy, builder.state.finished_at or job.created_at
    if (
        ended
        and (kept_for := job.kind.pods_ttl_seconds(job)) is not None
        and builder.is_due(ended, kept_for)
    ):
        builder.delete_pods(observed.pods)
        builder.delete_services(observed.services)
    elif policy.clean_pod_policy in ("All", "Running"):
        everything = policy.clean_pod_policy == "All"
        kept = {
            pod.metadata.name
            for pod in observed.pods
            if _traits(builder, pod).keeps_log
            or (not everything and (pod.finished or ends_by_itself(builder, pod)))
        }
        builder.delete_pods(pod for pod in observed.pods if pod.metadata.name not in kept)
        builder.delete_services(s for s in observed.services if s.metadata.name not in kept)
    ttl = policy.ttl_seconds_after_finished
    if ttl is not None and ended:
        builder.delete_job = builder.is_due(ended, ttl)


def stop_remaining_pods(builder: PlanBuilder) -> None:
    """Stop the pods that would go on using GPUs after the job has finished.

    This applies only with `cleanPodPolicy` unset. `None` leaves the pods running, and `clean_up`
    deletes them under the other two. A pod that keeps the log of a failed job is always stopped.
    """
    failed, policy = builder.state.phase is JobPhase.FAILED, builder.job.policy.clean_pod_policy
    live = [pod for pod in builder.observed.pods if not pod.finished and not pod.terminating]
    if failed:
        count_active(builder, [pod for pod in live if pod.status.phase == "Running"])
        _correct_last_failure(builder)
    live = [pod for pod in live if pod.spec.active_deadline_seconds != STOPPED_DEADLINE]
    if failed:
        remaining = (pod for pod in live if policy is None or _traits(builder, pod).keeps_log)
        builder.stop_pods([pod for pod in remaining if not ends_by_itself(builder, pod)])
        return
    if policy is None:
        builder.stop_pods([pod for pod in live if _traits(builder, pod).stops_at_success])
        live = [pod for pod in live if not _traits(builder, pod).stops_at_success]
    if not live or policy in ("All", "Running"):
        return
    if policy is None and (why := leftovers.limit_reached(builder, live)):
        leftovers.warn_of_stopping(builder, live, why)
        builder.stop_pods(live)
    else:
        leftovers.warn_if_still_running(builder)
        if policy is None and builder.job.elasticity:
            # A worker that started now would wait for ever, since its peers have all exited.
            builder.delete_pods(pod for pod in live if pod.status.phase == "Pending")


def _traits(builder: PlanBuilder, pod: Pod) -> RoleTraits:
    replica = builder.job.replica_named(pod.metadata.name)
    return replica.role.traits if replica else RoleTraits()


def _correct_last_failure(builder: PlanBuilder) -> None:
    """Replace `lastFailure` with an earlier failure that was reported only after the job failed.

    Kubelets report at their own pace, so the rank that failed first may be the last that we see.
    """
    job, state, first = builder.job, builder.state, builder.state.last_failure
    if job.judges_incidents or first is None or first.exit_code is None:
        return
    pods = {pod.metadata.name: pod for pod in builder.observed.pods if pod.status.phase == "Failed"}
    for role in job.roles.values():
        for index in state.replicas(role.name).started:
            pod = pods.get(job.pod_name(role.name, index))
            outcome = pod_outcome(builder, role, pod) if pod else None
            failure = outcome.failure if outcome else None
            if pod and failure and _came_first(builder, pod, failure, first):
                first = failure
    if first is not state.last_failure:
        state.correct_failure(first)


def _came_first(builder: PlanBuilder, pod: Pod, failure: Failure, other: Failure) -> bool:
    if pod.status.reason == "DeadlineExceeded" and failure.time == other.time:
        return False  # We stopped this pod, which may be what killed it.
    # A finished job's logs are not read, so an unknown cause may be a victim's.
    unknown = (FailureCategory.UNKNOWN, None)
    if is_victim(failure) or (failure.category in unknown and other.category not in unknown):
        return False
    return failure_order(failure, builder.now) < failure_order(other, builder.now)
