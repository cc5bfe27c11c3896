"""Decides for a role that cannot work until others are ready, as a launcher needs its workers."""

from collections.abc import Iterator, Sequence

from trainop.jobs.model.objects import Pod
from trainop.jobs.model.roles import Role
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.causes import is_victim
from trainop.jobs.planner.classify import ClassifiedReplicas
from trainop.jobs.planner.failure_rules import FailureAction
from trainop.jobs.planner.root_cause import has_culprit
from trainop_api import Casualty, Failure


def unready_needs(builder: PlanBuilder, replicas: ClassifiedReplicas, role: Role) -> Iterator[str]:
    """Yield the pods that a role needs, and that are neither ready nor finished."""
    ready = {replica.name for replica, pod in replicas.live if pod.is_ready}
    for needed in _needed_roles(builder, role):
        finished = builder.state.replicas(needed.name).finished
        for index in range(needed.replicas):
            name = builder.job.pod_name(needed.name, index)
            if name not in ready and index not in finished:
                yield name


def failed_for_lack_of_needs(
    builder: PlanBuilder, replicas: ClassifiedReplicas, role: Role, failure: Failure
) -> bool:
    """Tell whether a pod of the role failed before all the pods that it needs had come up.

    So did one that only noticed the loss of a pod which has been replaced since. A loss that has
    not been acted on does not count, since both failures are then judged as one incident.
    """
    if role.traits.needs and has_culprit(builder, failure):
        return True
    for needed in _needed_roles(builder, role):
        states = builder.state.replicas(needed.name)
        if len(states.started) + len(states.finished) < needed.replicas:
            return True
        pods = (pod for replica, pod in replicas.live if replica.role is needed)
        if any(_came_up_after(pod, failure) for pod in pods):
            return True
    return False


def excuse_victims(builder: PlanBuilder, casualties: Sequence[Casualty]) -> list[Casualty]:
    """Return the casualties, with a free restart for each that only lost a pod which it needs."""
    failed_roles = {each.role for each in casualties}
    return [
        excused(each)
        if is_victim(each.failure) and failed_roles & {*builder.job.roles[each.role].traits.needs}
        else each
        for each in casualties
    ]


def excused(casualty: Casualty) -> Casualty:
    return casualty.model_copy(update={"action": FailureAction.IGNORE.value})


def _needed_roles(builder: PlanBuilder, role: Role) -> Iterator[Role]:
    return (builder.job.roles[name] for name in role.traits.needs if name in builder.job.roles)


def _came_up_after(pod: Pod, failure: Failure) -> bool:
    """Go by `ContainersReady`, since `Ready` also turns false when a node is lost."""
    if pod.condition("ContainersReady", "False"):
        return True
    ready = pod.condition("ContainersReady")
    since = ready and ready.last_transition_time
    return bool(since and failure.time and since > failure.time)
