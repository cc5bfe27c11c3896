"""Counts the GPUs that a job asks for, of any vendor."""

import re
from collections.abc import Mapping
from typing import Any

from trainop.jobs import ResolvedJob
from trainop.jobs.model.requests import whole_amount

_GPU = re.compile(r".*/(gpu(\.shared)?|mig-.*)|gpu\.intel\.com/(i915|xe)")


def asked_for(container: Mapping[str, Any]) -> dict[str, int | str]:
    """Return a container's amount of each resource: its limit, or else its request."""
    resources = container.get("resources") or {}
    return {**(resources.get("requests") or {}), **(resources.get("limits") or {})}


def gpus_of(container: Mapping[str, Any]) -> int:
    amounts = asked_for(container)
    return sum(whole_amount(amount) for name, amount in amounts.items() if _GPU.fullmatch(name))


def gpus_of_job(job: ResolvedJob) -> int:
    """Return the GPUs of all the pods that the job's spec asks for, whether or not they run."""
    return sum(
        role.replicas * gpus_of(container)
        for role in job.roles.values()
        for container in role.pod_spec.get("containers") or ()
    )
