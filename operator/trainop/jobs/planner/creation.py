"""Chooses the next batch of pods and services to create."""

from collections.abc import Iterator
from itertools import islice

from trainop.jobs.model.index_ranges import IndexRanges
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.roles import Replica, Role
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.dependencies import unready_needs
from trainop.jobs.planner.in_place.fallback import gives_supervisors
from trainop.jobs.planner.plan import CreateReplicas
from trainop.jobs.planner.reports import any_still_stopping
from trainop.jobs.planner.restarts import is_delayed
from trainop.jobs.render.node_avoidance import nodes_to_avoid

FIRST_BATCH = 8
LARGEST_BATCH = 512


def create_missing(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Create the next batch, in rank order.

    Batches grow with the number of pods that exist. So a job whose pods are all rejected costs only
    a few requests, and a suspension need not wait for the last of thousands of pods.
    """
    job, observed = builder.job, builder.observed
    if observed.gang.hold_pods or job.obstacle:
        return
    failure = observed.create_failure
    size = FIRST_BATCH if failure else min(max(3 * len(observed.pods), FIRST_BATCH), LARGEST_BATCH)
    services = builder.service_names
    if sum(replica.name in services for replica, _ in replicas.live) == job.size:
        return  # Every replica has its pod and its service.
    incomplete = list(islice(_incomplete(builder, replicas, services), size + 1))
    builder.needs_creates = bool(incomplete)
    if not incomplete or (failure and not builder.is_due(failure.retry_at)):
        return
    batch = incomplete[:size]
    wanted = job.services_of(replica for replica, _ in batch) if job.has_services else []
    builder.batch = CreateReplicas(
        services=[each for each in wanted if each.name not in services],
        pods=[replica for replica, needs_pod in batch if needs_pod],
        attempt=builder.attempt.number,
        avoid_nodes=nodes_to_avoid(job.failure_policy, builder.state.node_failures),
        has_more=len(incomplete) > size,
        supervised=gives_supervisors(builder),
        joins=builder.attempt.barrier_since is not None,
    )


def _incomplete(
    builder: PlanBuilder, replicas: ClassifiedReplicas, services: set[str]
) -> Iterator[tuple[Replica, bool]]:
    """Yield each replica that needs a pod or a service now, and whether it needs the pod."""
    job, with_service = builder.job, _with_service(builder.job, services)
    for role in job.roles.values():
        need_service = IndexRanges(range(role.replicas)).difference(with_service[role.name])
        if not (need_service or role.name in replicas.missing):
            continue
        is_held = role.traits.created_when_ready and any(unready_needs(builder, replicas, role))
        need_pod = _may_get_pod(builder, role, None if is_held else replicas.missing.get(role.name))
        for index in need_pod.union(need_service).below(role.buildable):
            yield job.replica(role, index), index in need_pod


def _may_get_pod(builder: PlanBuilder, role: Role, missing: IndexRanges | None) -> IndexRanges:
    """Return the missing replicas that need not wait for old pods, an incident or a delay."""
    attempt = builder.attempt
    if not missing or attempt.draining or attempt.incident or any_still_stopping(builder):
        return IndexRanges()
    if not is_delayed(builder):
        return missing
    if attempt.starting_since is None and not attempt.came_up:  # the whole gang is being replaced
        return IndexRanges()
    return missing.difference(builder.state.replicas(role.name).recovering)


def _with_service(job: ResolvedJob, services: set[str]) -> dict[str, IndexRanges]:
    """Return, for each role, the replicas that have a service or need none."""
    if not job.has_services or (job.shares_service and job.name in services):
        return {name: IndexRanges(range(role.replicas)) for name, role in job.roles.items()}
    indexes: dict[str, list[int]] = {name: [] for name in job.roles}
    for name in () if job.shares_service else services:
        if replica := job.replica_named(name):
            indexes[replica.role.name].append(replica.index)
    return {name: IndexRanges(each) for name, each in indexes.items()}
