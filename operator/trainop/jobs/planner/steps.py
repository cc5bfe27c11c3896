"""The steps of a plan, in order."""

from dataclasses import replace
from datetime import datetime

from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.state import JobPhase, JobState
from trainop.jobs.planner import (
    accelerators,
    cleanup,
    dead_nodes,
    goodput,
    scaling,
    suspension,
    timeouts,
)
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.classify import ClassifiedReplicas, classify_replicas
from trainop.jobs.planner.container_restarts import count_container_restarts
from trainop.jobs.planner.counts import count_replicas
from trainop.jobs.planner.creation import create_missing
from trainop.jobs.planner.failures import handle_failures
from trainop.jobs.planner.in_place import barrier, fallback
from trainop.jobs.planner.in_place.orders import give_orders
from trainop.jobs.planner.inputs import GangStatus, Observed
from trainop.jobs.planner.ordering import changes, order_actions
from trainop.jobs.planner.plan import NodesNeeded, Plan
from trainop.jobs.planner.restarts import restart_for_scheduler
from trainop.jobs.planner.templates import replace_outdated
from trainop.jobs.planner.waiting import explain_wait
from trainop.jobs.render.events import exit_events

# In order of precedence: each runs only if none before it has ended the job. None runs while
# the logs of failed containers are being read, since most of them delete pods.
_POLICIES = (
    dead_nodes.find_lost_pods,
    fallback.check,
    handle_failures,
    restart_for_scheduler,
    timeouts.check_stall,
    timeouts.check_startup,
    dead_nodes.relax_avoidance,
    replace_outdated,
    barrier.advance,
)


def plan_job(
    job: ResolvedJob, state: JobState, observed: Observed, now: datetime
) -> Plan | NodesNeeded:
    """Return what to save and do next. None of the arguments is changed."""
    if job.blocker:
        observed = replace(observed, gang=GangStatus(hold_pods=True, waiting=job.blocker))
    builder = PlanBuilder(job, state, _without_completed(job, state, observed), now)
    if state.finished and state.observed_generation is None:
        # It finished under another operator, so its status is left alone.
        cleanup.clean_up(builder)
        return Plan(builder.state, tuple(changes(builder)), builder.next_run)

    if not state.finished:
        builder.state.mark_created(job.name, builder.timestamp)
        if job.is_cancelled:
            builder.finish(JobPhase.FAILED, f"Job {job.name} has failed because it was cancelled")
            builder.state.report_ready(0, wanted=job.size)
        elif job.policy.suspend or observed.was_suspended:
            suspension.suspend(builder)
        elif _enter_attempt(builder):
            _run_attempt(builder)
    if builder.state.finished:
        builder.observed = observed
        builder.state.report_waiting(None)
        cleanup.stop_remaining_pods(builder)
        cleanup.clean_up(builder)
        scaling.finish_scale_down(builder)
    dead_nodes.force_delete_stuck_pods(builder)
    give_orders(builder)
    switches = goodput.account(builder, state)
    accelerators.account(builder, switches)

    if builder.nodes_to_read:
        return NodesNeeded(builder.nodes_to_read)
    return Plan(builder.state, tuple(order_actions(builder, state)), builder.next_run)


def _without_completed(job: ResolvedJob, state: JobState, observed: Observed) -> Observed:
    """Leave out the pods of completed roles, so that their logs outlast restarts and resumes."""
    if not state.completed_roles or state.finished:
        return observed
    replicas = ((job.replica_named(pod.metadata.name), pod) for pod in observed.pods)
    done = state.completed_roles
    pods = [p for each, p in replicas if not (each and each.role.name in done and p.finished)]
    return replace(observed, pods=pods)


def _enter_attempt(builder: PlanBuilder) -> bool:
    """Begin or continue an attempt. Return false if the job has failed, as it can get no pod."""
    job, state, pods = builder.job, builder.state, builder.observed.pods
    if was_suspended := state.phase is JobPhase.SUSPENDED:
        suspension.resume(builder)
    if not state.has_attempt:
        # If another operator suspended the job, the pods that it deleted may still be there.
        draining = was_suspended and any(pod.terminating for pod in pods)
        state.begin_first_attempt(job.defaults, draining=draining)
        if job.obstacles and not pods and not any(job.replicas()):
            builder.finish(JobPhase.FAILED, f"Job {job.name} has failed because {job.obstacles[0]}")
            return False
    state.attempt.renumber(builder.latest_attempt)
    if pods or not builder.observed.gang.hold_pods:
        state.start_deadline_clock(builder.timestamp)
    if not pods:
        state.attempt.finish_draining()
    return True


def _run_attempt(builder: PlanBuilder) -> None:
    job, state = builder.job, builder.state
    scaling.handle_resize(builder)
    fallback.recreate_without_supervisors(builder)
    replicas = classify_replicas(builder)
    count_container_restarts(builder, replicas)
    builder.events += exit_events(job, [(each.name, 0) for each in replicas.just_succeeded])
    if replicas.job_has_succeeded:
        builder.finish(JobPhase.SUCCEEDED, job.kind.message(job, "Succeeded"))
    if not state.finished:
        timeouts.check_deadline(builder)
    for policy in _POLICIES:
        if not (state.finished or builder.logs_to_read):
            attempt = builder.attempt
            policy(builder, replicas)
            if builder.attempt is not attempt and builder.attempt.barrier_since:
                replicas = classify_replicas(builder)  # The same pods now belong to a new attempt.
    if not state.finished:
        _mark_running_if_recovered(builder, replicas)
        scaling.delete_unwanted(builder, replicas)
        create_missing(builder, replicas)
        explain_wait(builder, replicas)
    count_replicas(builder, replicas)


def _mark_running_if_recovered(builder: PlanBuilder, replicas: ClassifiedReplicas) -> None:
    """Enter Running, but after a restart only once all the pods that were replaced run again."""
    job, attempt = builder.job, builder.attempt
    if attempt.draining or replicas.failed:
        return
    roles = [role for role in attempt.roles.values() if role.recovering]
    if any(role.recovering.difference(role.started, role.finished) for role in roles):
        return
    attempt.end_recovery()
    if replicas.job_is_running:
        builder.state.mark_running(job.kind.message(job, "Running"), builder.timestamp)
        crashing = (c.start_problem for _, pod in replicas.restarted for c in pod.all_containers)
        if attempt.came_up and not any(crashing):
            builder.state.mark_recovered(builder.timestamp)
