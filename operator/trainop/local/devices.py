"""Stands in for the devices that a container asks for, which the local node does not allocate."""

from collections.abc import Mapping

from trainop.jobs.model.requests import is_extended
from trainop.local.objects import Json
from trainop.scheduling.gpus import asked_for, gpus_of


def requested_devices(container: Json) -> list[str]:
    """Return the names of the extended resources that a container asks for."""
    amounts = asked_for(container)
    return [name for name, amount in amounts.items() if is_extended(name) and str(amount) != "0"]


def with_process_count(variables: Mapping[str, str], container: Json) -> dict[str, str]:
    """Have torchrun start one process for each GPU that was asked for, as it would on a cluster.

    Here it would count this machine's GPUs or cores, and train with another world size.
    """
    counts_devices = variables.get("PET_NPROC_PER_NODE") in ("auto", "gpu")
    gpus = gpus_of(container) if counts_devices else 0
    return {**variables, "PET_NPROC_PER_NODE": str(gpus)} if gpus else dict(variables)
