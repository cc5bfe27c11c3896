"""Keeps `status.accelerators`. Like goodput, it changes only when the job or its pods do."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from trainop.jobs.model.objects import Pod
from trainop.jobs.model.state import JobPhase, JobState
from trainop.jobs.planner.builder import PlanBuilder
from trainop.jobs.planner.goodput import Switch
from trainop_api import Accelerators, AcceleratorUse, Activity

MAX_RESOURCES = 16
_MAX_HELD = 2**40  # leaves room in an int64 for the seconds


def account(builder: PlanBuilder, switches: Sequence[Switch]) -> None:
    """Follow the `switches` of goodput, which may lie in the past, and record what is held now."""
    state, record = builder.state, builder.state.accelerators
    held = held_by(builder.observed.pods)
    if record is None and not held:
        return
    if record and builder.logs_to_read and not (switches or state.finished):
        return  # A failure is about to be dated, and the record cannot go back beyond `since`.
    known = [*(record.resources or ())] if record else []
    recorded = [*dict.fromkeys([*known, *sorted(held)])][:MAX_RESOURCES]
    held = {name: min(held[name], _MAX_HELD) for name in recorded if name in held}
    if record is None:
        record = _first_record(state, held, is_new=bool(switches))
    for activity, at in switches:
        if activity and record.held:
            record = record.switched(AcceleratorUse(activity), record.held, at)
    use = _present_use(state)
    if held != record.held or (held and use != record.activity):
        record = record.switched(use, held, builder.timestamp)
    state.report_accelerators(record)


def held_by(pods: Iterable[Pod]) -> dict[str, int]:
    """Return what the scheduler counts as taken by these pods, even by terminating ones."""
    asking = (pod for pod in pods if pod.spec.containers or pod.spec.init_containers)
    specs = (pod.spec for pod in asking if pod.spec.node_name and not pod.finished)
    total: Counter[str] = Counter()
    for _, alike in itertools.groupby(specs, lambda spec: (spec.containers, spec.init_containers)):
        first, *others = alike
        total.update({name: n * (1 + len(others)) for name, n in first.accelerators().items()})
    return total


def _first_record(state: JobState, held: dict[str, int], *, is_new: bool) -> Accelerators:
    """Begin a record. A job that has trained without one is taken to have held the same since."""
    goodput = state.goodput
    if goodput and goodput.since and goodput.activity == Activity.TRAINING and not is_new:
        return Accelerators().switched(AcceleratorUse.TRAINING, held, goodput.since)
    return Accelerators()


def _present_use(state: JobState) -> AcceleratorUse:
    if state.finished or state.phase is JobPhase.SUSPENDED:
        return AcceleratorUse.LEFTOVER
    activity = state.goodput.activity if state.goodput else None
    # With no activity the job is queued, and these pods are a part of its gang.
    return next((use for use in AcceleratorUse if use == activity), AcceleratorUse.STARTING)
