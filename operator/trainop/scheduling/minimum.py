"""The least that a gang needs before any of it is placed."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from trainop.jobs import Blueprint
from trainop.scheduling.podspec import PodSpec, Quantities, amounts
from trainop.scheduling.quantity import from_milli
from trainop_api import SchedulingPolicy

Admission = Callable[[PodSpec], PodSpec]
"""Fills in a template's `priority` and `overhead`, as the API server will for its pods."""


def scheduling_policy(job: Blueprint[Any]) -> SchedulingPolicy:
    return job.policy.scheduling_policy or SchedulingPolicy()


def min_member(job: Blueprint[Any]) -> int:
    """Return how many pods must be placed together. scheduler-plugins refuses 0."""
    stated = scheduling_policy(job).min_available
    return max(job.size if stated is None else stated, 1)


def min_resources(job: Blueprint[Any], admit: Admission) -> dict[str, str]:
    """Return the stated resources, or else the requests of the first `min_member` pods.

    Raises `ValueError` for a bad quantity, which would keep a scheduler from reading any PodGroup.
    """
    stated = scheduling_policy(job).min_resources
    total = _of_first_pods(job, admit) if stated is None else amounts(stated)
    return {name: from_milli(milli) for name, milli in sorted(total.items())}


def resource_changes(live: Quantities, wanted: Mapping[str, str]) -> dict[str, str | None]:
    """Return the merge patch between two lists of resources, in whatever spelling."""
    try:
        if amounts(live) == amounts(wanted):
            return {}
    except ValueError:
        pass
    return {**dict.fromkeys(live), **wanted}


def _of_first_pods(job: Blueprint[Any], admit: Admission) -> Counter[str]:
    """Take pods by priority, then the leading role's, then by the name of the role."""
    roles = [(role, admit(PodSpec.of_role(job, role))) for role in job.roles.values()]
    roles.sort(key=lambda each: (-each[1].priority, each[0] is not job.leading_role, each[0].name))
    total: Counter[str] = Counter()
    left = min_member(job)
    for role, spec in roles:
        count = min(role.replicas, left)
        left -= count
        total += {name: milli * count for name, milli in spec.requests().items()}
    return total
