"""What becomes of a finished job and its pods."""

from trainop.jobs.model.objects import Pod
from trainop.jobs.planner import leftovers
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.counts import count_active
from trainop.jobs.planner.exits import earliness, outcome
from trainop.jobs.planner.plan import STOPPED_DEADLINE
from trainop_api import Failure, JobCondition


def clean_up(draft: Draft, ending: JobCondition) -> None:
    """Apply the job's own `cleanPodPolicy` and TTL."""
    policy, seen = draft.job.policy, draft.seen
    if policy.clean_pod_policy in ("All", "Running"):
        everything = policy.clean_pod_policy == "All"
        kept = {pod.metadata.name for pod in seen.pods if pod.finished and not everything}
        draft.delete(pod for pod in seen.pods if pod.metadata.name not in kept)
        draft.delete_services(each for each in seen.services if each.metadata.name not in kept)
    ended = (
        draft.status.completion_time
        or ending.last_transition_time
        or draft.job.stored.metadata.creation_timestamp
    )
    ttl = policy.ttl_seconds_after_finished
    draft.plan.delete_job = ttl is not None and ended is not None and draft.due(ended, ttl)


def wind_down(draft: Draft, ending: JobCondition) -> None:
    """Stop what a job that finished under this operator would otherwise go on computing."""
    live = [pod for pod in draft.seen.pods if not pod.finished and not pod.terminating]
    if ending.type == "Failed":
        count_active(draft, [pod for pod in live if pod.status.phase == "Running"])
        _revise_first_failure(draft)
    live = [pod for pod in live if not _stopped(pod)]
    policy = draft.job.policy.clean_pod_policy
    if not live or policy in ("All", "Running"):
        return
    if ending.type == "Failed":
        draft.stop(live if policy is None else ())
    elif policy is None and (why := leftovers.limit_reached(draft, live)):
        leftovers.warn_of_stopping(draft, live, why)
        draft.stop(live)
    else:
        leftovers.warn_if_lingering(draft)
        if policy is None and draft.job.elasticity:
            # A worker that started now would wait for ever for a group that has dispersed.
            draft.delete(pod for pod in live if pod.status.phase == "Pending")


def _stopped(pod: Pod) -> bool:
    return pod.spec.active_deadline_seconds == STOPPED_DEADLINE


def _revise_first_failure(draft: Draft) -> None:
    """Kubelets report at their own pace, so the rank that failed first may be heard of last."""
    job, last = draft.job, draft.status.last_failure
    if job.judges_incidents or last is None or last.exit_code is None:
        return
    pods = {pod.metadata.name: pod for pod in draft.seen.pods if pod.status.phase == "Failed"}
    for role in job.roles.values():
        for index in sorted(draft.ledgers[role.name].started):
            pod = pods.get(job.pod_name(role.name, index))
            failure = end.failure if pod and (end := outcome(draft, role, pod)) else None
            if pod and failure and _came_first(draft, pod, failure, last):
                last = failure
    draft.update(last_failure=last)


def _came_first(draft: Draft, pod: Pod, failure: Failure, last: Failure) -> bool:
    if pod.status.reason == "DeadlineExceeded" and failure.time == last.time:
        return False  # stopping it may be what killed it
    return earliness(failure, draft.now) < earliness(last, draft.now)
