"""Numbers a job's replicas across its roles, and works out the state of each."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from kubeloop import Model, Resource
from trainop.jobs import Replica, ResolvedJob
from trainop.jobs.model.index_ranges import parse_indexes
from trainop.jobs.model.labels import REPLICA_TYPE
from trainop.jobs.model.objects import ContainerStatus, Pod
from trainop.jobs.model.orders import order_of


class LastLine(Model):
    """The end of a running rank's log. It has no fields if the rank has printed nothing."""

    text: str | None = None
    time: datetime | None = None
    age_seconds: int | None = None
    """How old the line was when it was read."""
    error: str | None = None
    """Why the log could not be read."""


class Rank(Model):
    """One row of `describe`'s table."""

    rank: int
    """Counts pods in role order, so for PyTorch it is `RANK` and `PET_NODE_RANK`."""
    pod: str
    state: str
    node: str | None = None
    restarts: int = 0
    """Restarts of its containers in place. The job's own count includes replaced pods."""
    exit_code: int | None = None
    last_line: LastLine | None = None


def rank_of(job: ResolvedJob, pod_name: str) -> int | None:
    """Return the rank of a replica, even one that a scale-down has removed."""
    if (replica := job.replica_named(pod_name)) is None:
        return None
    before = itertools.takewhile(lambda role: role is not replica.role, job.roles.values())
    return sum(role.replicas for role in before) + replica.index


def pods_of(job: ResolvedJob, candidates: Iterable[Pod]) -> dict[str, Pod]:
    """Return the job's pods by name, leaving out those of an earlier job with the same name."""
    return {pod.metadata.name: pod for pod in candidates if job.stored.controls(pod)}


def main_container(job: ResolvedJob, pod: Resource) -> str:
    """Return the name of the pod's training container."""
    label = pod.metadata.labels.get(REPLICA_TYPE)
    roles = (role.container for role in job.roles.values() if role.label == label)
    return next(roles, job.kind.container)


def ranks(
    job: ResolvedJob, pods: dict[str, Pod], last_lines: Mapping[str, LastLine]
) -> Iterator[Rank]:
    """Yield a row for each replica that is wanted, and then for any other that still has a pod."""
    attempt = job.stored.status.attempt
    records = (attempt and attempt.roles) or {}
    succeeded = {role: parse_indexes(record.succeeded) for role, record in records.items()}
    wanted: dict[str, Replica] = {replica.name: replica for replica in job.replicas()}
    for name in (*wanted, *sorted(pods.keys() - wanted.keys())):
        if (rank := rank_of(job, name)) is None:
            continue
        if name in pods:
            yield _row_for_pod(job, rank, pods[name], last_lines.get(pods[name].metadata.uid))
        elif wanted[name].index in succeeded.get(wanted[name].role.name, ()):
            yield Rank(rank=rank, pod=name, state="Succeeded", exit_code=0)
        else:
            yield Rank(rank=rank, pod=name, state="NoPod")


def _row_for_pod(job: ResolvedJob, rank: int, pod: Pod, last_line: LastLine | None) -> Rank:
    name = main_container(job, pod)
    main = next((each for each in pod.status.container_statuses if each.name == name), None)
    failed_init = (each for each in pod.status.init_container_statuses if _exit_code(each))
    # The exit code shown is the main container's, or else that of a failed init container.
    deciding = main if main and _exit_code(main) is not None else next(failed_init, None)
    return Rank(
        rank=rank,
        pod=pod.metadata.name,
        state=_state(job, pod, deciding),
        node=pod.spec.node_name or None,
        restarts=pod.restart_count,
        exit_code=_exit_code(deciding) if deciding else None,
        last_line=last_line if main and main.state.running else None,
    )


def _exit_code(container: ContainerStatus) -> int | None:
    exit = container.state.terminated or container.last_state.terminated
    return exit.exit_code if exit else None


def _state(job: ResolvedJob, pod: Pod, deciding: ContainerStatus | None) -> str:
    if pod.terminating:
        return "Terminating"
    if pod.status.reason == "DeadlineExceeded":
        return "Stopped"
    if pod.status.phase == "Failed":
        exit = deciding and deciding.state.terminated
        reason = pod.status.reason or (exit.reason if exit else "")
        return "Failed" if reason in ("", "Error", "Completed") else reason
    if pod.status.phase == "Succeeded":
        return "Succeeded"
    for container in pod.all_containers:
        if wait := container.start_problem:
            return wait.reason
    if unscheduled := pod.condition("PodScheduled", "False"):
        return unscheduled.reason or "Pending"
    if pod.status.phase == "Running" and (order := order_of(pod)) and order.state == "stop":
        return "Terminating" if job.stored.status.ending else "Restarting"
    return "Starting" if pod.status.phase == "Pending" and pod.spec.node_name else pod.status.phase
