"""Reacts to a change in the job's size, and deletes the pods and services that must go."""

from collections.abc import Mapping

from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.objects import Pod, Service
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.in_place import fallback
from trainop.jobs.planner.reports import is_in_place


def handle_resize(builder: PlanBuilder) -> None:
    """Restart a gang whose size has changed, or warn that running pods keep the old size."""
    job = builder.job
    if builder.attempt.draining or job.obstacles:
        return
    before = {name: states.size for name, states in builder.attempt.roles.items() if states.size}
    after = {name: role.replicas for name, role in job.roles.items() if role.replicas}
    if before and before != after and builder.observed.pods:
        if job.restarts_as_gang and not job.elasticity:
            builder.begin_next_attempt()
            builder.emit("Resized", f"Restarting all pods, as the job now has {job.size}")
            if is_in_place(builder):
                fallback.record(builder, "Resized", "Running pods cannot learn a new size")
        elif not job.elasticity or job.elasticity.least == job.elasticity.most:
            message = (
                "The job was resized, but its running pods keep the size that they started with. "
                "Suspend and resume it, or give it elastic bounds or restartScope: Gang"
            )
            builder.emit("ResizedWhileRunning", message, warning=True)
    builder.attempt.resize({name: role.replicas for name, role in job.roles.items()})


def delete_unwanted(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Delete the pods that are being replaced, and the services of replicas scaled away."""
    job, observed = builder.job, builder.observed
    replacing = {
        job.pod_name(name, index)
        for name in job.roles
        for index in builder.state.replicas(name).replacing
    }
    if builder.attempt.draining:
        builder.delete_pods(observed.pods)
    elif replacing:
        builder.delete_pods(pod for pod in observed.pods if pod.metadata.name in replacing)
    sizes = {name: role.replicas for name, role in job.roles.items()}
    if names := builder.service_names - {replica.name for replica, _ in replicas.live}:
        unused = (each for each in observed.services if each.metadata.name in names)
        builder.delete_services(each for each in unused if _is_beyond(job, sizes, each))


def finish_scale_down(builder: PlanBuilder) -> None:
    """Delete what was scaled away before the job ended. A scale-down after that removes nothing."""
    observed = builder.observed
    sizes = {
        name: max(role.replicas, recorded)
        for name, role in builder.job.roles.items()
        if (recorded := builder.state.replicas(name).size) is not None
    }
    deleted = {each.metadata.uid for each in (*builder.pods_to_delete, *builder.services_to_delete)}

    def is_surplus(child: Pod | Service) -> bool:
        return _is_beyond(builder.job, sizes, child) and child.metadata.uid not in deleted

    builder.delete_pods(filter(is_surplus, observed.pods))
    builder.delete_services(filter(is_surplus, observed.services))


def _is_beyond(job: ResolvedJob, sizes: Mapping[str, int], child: Pod | Service) -> bool:
    """Tell whether a child's index is at or above the size of its role."""
    replica = job.replica_named(child.metadata.name)
    return replica is not None and replica.index >= sizes.get(replica.role.name, replica.index + 1)
