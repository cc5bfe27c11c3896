"""Sorts a job's replicas by what has become of them, and brings its ledgers up to date."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from trainop.jobs.model.kind import Tally
from trainop.jobs.model.labels import REPLICA_INDEX
from trainop.jobs.model.objects import Pod
from trainop.jobs.model.resolve import Replica, Role
from trainop.jobs.planner.builder import Draft
from trainop.jobs.planner.exits import Outcome, outcome
from trainop_api import Failure


@dataclass
class Survey:
    """The wanted replicas, but for those that succeeded or were written off in an earlier pass."""

    live: list[tuple[Replica, Pod]] = field(default_factory=list)
    failed: list[tuple[Replica, Outcome]] = field(default_factory=list)
    """Failed, and not yet judged."""
    missing: list[Replica] = field(default_factory=list)
    leaving: list[Pod] = field(default_factory=list)
    """Pods that hold a wanted name until they are gone."""
    just_succeeded: list[Replica] = field(default_factory=list)
    restarted: list[tuple[Replica, Pod]] = field(default_factory=list)
    """Of all the above, the pods in which the kubelet has restarted a container."""
    active: Counter[str] = field(default_factory=Counter)
    is_running: bool = False
    has_succeeded: bool = False


def survey(draft: Draft) -> Survey:
    """Look at every replica once. Only indexes below `replicas` bear on the job's outcome."""
    job, found = draft.job, Survey()
    if draft.attempt.draining:
        found.leaving += draft.seen.pods
        return found
    late = _of_earlier_attempts(draft)
    pods = {pod.metadata.name: pod for pod in draft.seen.pods}
    for role in job.roles.values():
        for index in range(role.replicas):
            replica = job.replica(role, index)
            if replica.name in late:
                draft.ledgers[role.name].condemn(index)
            _sort(draft, found, replica, pods.pop(replica.name, None))
    for role in job.roles.values():
        _condemn_surplus(draft, role, pods)
    tally = {
        name: Tally(role.replicas, found.active[name], ledger.succeeded, len(ledger.abandoned))
        for name, role in job.roles.items()
        for ledger in [draft.ledgers[name]]
    }
    found.is_running = job.kind.is_running(job, tally)
    found.has_succeeded = job.kind.has_succeeded(job, tally)
    return found


def _of_earlier_attempts(draft: Draft) -> set[str]:
    """A request that timed out can still create its pod, after the others have been drained."""
    number = draft.attempt.number or 0
    return {name for name, attempt in draft.pod_attempts.items() if attempt < number}


def _sort(draft: Draft, found: Survey, replica: Replica, pod: Pod | None) -> None:
    role, index, name = replica
    ledger = draft.ledgers[role.name]
    if index in ledger.succeeded or index in ledger.abandoned:
        return
    may_matter = index in ledger.started or (pod and (not pod.terminating or pod.has_run))
    if index in ledger.replacing or not may_matter:
        if pod:
            found.leaving.append(pod)
        else:
            ledger.replacing.discard(index)
            ledger.container_restarts.pop(index, None)
            found.missing.append(replica)
        return

    last_seen = pod if pod and not pod.terminating else draft.seen.departed.get(name, pod)
    end = outcome(draft, role, last_seen) if last_seen else None
    if end is None and pod is None:
        draft.plan.presumed_lost.append(replica)
    if pod and pod.restart_count:
        found.restarted.append((replica, pod))
    if end is None and pod:
        found.live.append((replica, pod))
        if pod.status.phase == "Running":
            ledger.started.add(index)
            found.active[role.name] += 1
    elif end is None or end.failure:
        ledger.started.add(index)
        found.failed.append((replica, end or _lost(draft, replica, last_seen)))
    else:
        ledger.started.discard(index)
        ledger.succeeded.add(index)
        found.just_succeeded.append(replica)


def _lost(draft: Draft, replica: Replica, last_seen: Pod | None) -> Outcome:
    node = last_seen.spec.node_name if last_seen else None
    failure = Failure(pod=replica.name, node=node or None, reason="Deleted", time=draft.stamp)
    return Outcome(failure, disrupted=True)


def _condemn_surplus(draft: Draft, role: Role, others: Mapping[str, Pod]) -> None:
    ledger = draft.ledgers[role.name]
    ledger.forget_from(role.replicas)
    ledger.replacing.intersection_update(range(role.replicas))
    for pod in others.values():
        index = pod.metadata.labels.get(REPLICA_INDEX, "")
        if index.isdecimal() and pod.metadata.name == draft.job.pod_name(role.name, int(index)):
            ledger.condemn(int(index))
