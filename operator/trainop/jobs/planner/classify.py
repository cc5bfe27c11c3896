"""Compares each replica's phase with its pod, and records the pods that started or succeeded.

It visits only the replicas that have a pod or had one, so its cost does not grow with `replicas`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from trainop.jobs.model.index_ranges import IndexRanges
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.roles import Replica, Role, Tally
from trainop.jobs.model.state import ReplicaPhase, ReplicaStates
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import with_reason
from trainop.jobs.planner.exits import Outcome, pod_outcome
from trainop.jobs.planner.reports import is_kept, reported_outcome, runs_attempt
from trainop_api import Failure


@dataclass
class ClassifiedReplicas:
    """The job's replicas in rank order, except those that finished in an earlier reconcile."""

    live: list[tuple[Replica, Pod]] = field(default_factory=list)
    pending: list[tuple[Replica, Pod]] = field(default_factory=list)
    """Those of `live` whose pod is Pending."""
    failed: list[tuple[Replica, Outcome]] = field(default_factory=list)
    """Failures that have not been acted on yet."""
    missing: dict[str, IndexRanges] = field(default_factory=dict)
    """For each role that has any, the indexes that need a pod in the present stage."""
    leaving: list[Pod] = field(default_factory=list)
    """Pods that must be gone before their replica can get a new one."""
    just_succeeded: list[Replica] = field(default_factory=list)
    restarted: list[tuple[Replica, Pod]] = field(default_factory=list)
    """Of all the above, the pods in which the kubelet has restarted a container."""
    active: Counter[str] = field(default_factory=Counter)
    job_is_running: bool = False
    job_has_succeeded: bool = False

    def fail(self, replica: Replica, pod: Pod, outcome: Outcome) -> None:
        """Classify a live replica as failed after all."""
        self.live = [each for each in self.live if each[1] is not pod]
        self.pending = [each for each in self.pending if each[1] is not pod]
        if pod.status.phase == "Running" and self.active[replica.role.name]:
            self.active[replica.role.name] -= 1
        self.failed.append((replica, outcome))


def classify_replicas(builder: PlanBuilder) -> ClassifiedReplicas:
    """Classify the replicas, and ask the kind what their counts mean for the job."""
    job, result = builder.job, ClassifiedReplicas()
    if builder.attempt.draining:
        result.leaving += builder.observed.pods
        return result

    by_role: dict[str, dict[int, tuple[Replica, Pod]]] = {name: {} for name in job.roles}
    for pod in builder.observed.pods:
        if replica := job.replica_named(pod.metadata.name):
            by_role[replica.role.name][replica.index] = replica, pod
    tally = {}
    for name, role in job.roles.items():
        states = builder.state.replicas(name)
        if name in builder.state.completed_roles:  # perhaps in an earlier attempt
            for index in range(role.replicas):
                states.mark_succeeded(index)
        _classify_role(builder, result, role, by_role[name])
        succeeded = frozenset(states.succeeded)
        tally[name] = Tally(role.replicas, result.active[name], succeeded, len(states.abandoned))
        if role.traits.runs_once and tally[name].done:
            builder.state.complete_role(name)
    for role in filter(builder.awaited_by, job.roles.values()):
        result.missing.pop(role.name, None)
    result.job_is_running = job.kind.is_running(job, tally)
    result.job_has_succeeded = job.kind.has_succeeded(job, tally)
    return result


def _classify_role(
    builder: PlanBuilder,
    result: ClassifiedReplicas,
    role: Role,
    pods: Mapping[int, tuple[Replica, Pod]],
) -> None:
    states, attempts = builder.state.replicas(role.name), builder.pod_attempts
    states.forget_from(role.replicas)
    for index in sorted({*pods, *states.started, *states.replacing, *states.container_restarts}):
        replica, pod = pods.get(index) or (builder.job.replica(role, index), None)
        # A create that timed out can still take effect after its attempt has been drained.
        is_stale = (
            replica.name in attempts and attempts[replica.name] < builder.attempt.oldest_label
        )
        if is_stale or index >= role.replicas:
            states.mark_for_replacement(index)
        if index < role.replicas:
            _classify_replica(builder, result, states, replica, pod)
    present = (IndexRanges(pods), states.started, states.succeeded, states.abandoned)
    if missing := IndexRanges(range(role.replicas)).difference(*present):
        result.missing[role.name] = missing


def _classify_replica(
    builder: PlanBuilder,
    result: ClassifiedReplicas,
    states: ReplicaStates,
    replica: Replica,
    pod: Pod | None,
) -> None:
    role, index, name = replica
    phase = states.phase(index)
    if phase is ReplicaPhase.SUCCEEDED or phase is ReplicaPhase.ABANDONED:
        return
    if pod is None and phase is not ReplicaPhase.STARTED:
        states.mark_pod_gone(index)
        return
    deleted_unused = phase is ReplicaPhase.PENDING and pod and pod.terminating and not pod.has_run
    if pod and (phase is ReplicaPhase.REPLACING or deleted_unused):
        result.leaving.append(pod)
        return
    if pod and builder.attempt.barrier_since and _left_the_barrier(builder, role, pod):
        states.mark_for_replacement(index)
        result.leaving.append(pod)
        return

    last_seen = pod if pod and not pod.terminating else builder.observed.departed.get(name, pod)
    outcome = pod_outcome(builder, role, last_seen) if last_seen else None
    if pod and outcome is None and builder.observed.supervisors and not pod.terminating:
        outcome = reported_outcome(builder, role, pod)
    if pod and pod.restart_count:
        result.restarted.append((replica, pod))
    if outcome is None and pod:
        result.live.append((replica, pod))
        if (pod_phase := pod.status.phase) == "Pending":
            result.pending.append((replica, pod))
        elif pod_phase == "Running" and runs_attempt(builder, pod):
            result.active[role.name] += 1
            if phase is ReplicaPhase.PENDING:
                states.mark_started(index)
    elif outcome is None:
        builder.presumed_gone.append(replica)
        result.failed.append((replica, _deleted(builder, replica, last_seen)))
    elif outcome.failure:
        states.mark_started(index)
        result.failed.append((replica, outcome))
    else:
        states.mark_succeeded(index)
        result.just_succeeded.append(replica)


def _left_the_barrier(builder: PlanBuilder, role: Role, pod: Pod) -> bool:
    """Tell whether a pod has ended in a way that belongs to no attempt, and so is no failure."""
    return pod.terminating or (is_kept(builder, pod) and not pod.runs(role.container))


def _deleted(builder: PlanBuilder, replica: Replica, last_seen: Pod | None) -> Outcome:
    """Return the outcome of a pod that had started, and vanished with no sign of how it ended."""
    node = last_seen.spec.node_name if last_seen else None
    failure = Failure(pod=replica.name, node=node or None, time=builder.timestamp)
    return Outcome(with_reason(failure, "Deleted", disrupted=True), disrupted=True)
