"""Ends an attempt, and chooses whether the next one keeps its pods."""

from trainop.jobs.model.labels import SPEC_HASH
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.roles import Replica
from trainop.jobs.planner import restarts
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.in_place import fallback
from trainop.jobs.planner.reports import is_in_place, report_of
from trainop.jobs.render.node_avoidance import affinity_avoiding, nodes_to_avoid

DEFAULT_RECREATE_AFTER = 3


def restart_gang(builder: PlanBuilder) -> None:
    """Restart all ranks as a new attempt: in place if the job can, and else in new pods."""
    kept = builder.attempt.kept_pods
    streak = kept.streak if kept and not restarts.was_steady(builder) else 0
    trains = not any(role.traits.is_auxiliary for role in builder.stage)
    if trains and is_in_place(builder) and _may_keep_pods(builder, streak):
        restarts.delay(builder)
        builder.state.begin_attempt_in_place(builder.latest_attempt + 1, streak + 1, builder.now)
    else:
        restarts.restart_all(builder)


def _may_keep_pods(builder: PlanBuilder, streak: int) -> bool:
    """Tell whether a restart in place is worth it. If it is ruled out, record why."""
    limit = builder.job.failure_policy.recreate_after_restarts
    limit = DEFAULT_RECREATE_AFTER if limit is None else limit
    if builder.attempt.barrier_since:
        fallback.record(builder, "RestartFailed", "A restart in place failed before it could run")
    elif limit and streak >= limit:
        why = f"recreateAfterRestarts is {limit}, and that many restarts in place have not helped"
        fallback.record(builder, "TooManyRestarts", why)
    elif not find_edit(builder):
        replicas = ((builder.job.replica_named(p.metadata.name), p) for p in builder.observed.pods)
        return any(replica and can_be_kept(builder, replica, pod) for replica, pod in replicas)
    return False


def find_edit(builder: PlanBuilder) -> bool:
    """Tell whether some pod was built from another spec than the job now has, and record that."""
    job = builder.job
    for pod in builder.observed.pods:
        replica = job.replica_named(pod.metadata.name)
        wanted = job.spec_hashes.get(replica.role.name) if replica else None
        if pod.metadata.annotations.get(SPEC_HASH) != wanted and not pod.terminating:
            fallback.record(
                builder, "SpecChanged", "The job was edited after its pods were created"
            )
            return True
    return False


def can_be_kept(builder: PlanBuilder, replica: Replica, pod: Pod) -> bool:
    """Tell whether a pod is fit to run the next attempt."""
    if pod.terminating or pod.condition("DisruptionTarget") or not pod.runs(replica.role.container):
        return False
    node, report = pod.spec.node_name, report_of(builder, pod)
    # What took the memory, such as a file in /dev/shm, may have outlived the process.
    if builder.is_node_down(node) or (report and report.reason == "OOMKilled"):
        return False
    avoided = nodes_to_avoid(builder.job.failure_policy, builder.state.node_failures)
    return not (node in avoided and affinity_avoiding(replica.role.pod_spec, avoided))
