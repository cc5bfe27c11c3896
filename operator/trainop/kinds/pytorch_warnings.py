"""Warns about a number of processes that does not suit the pod or its command."""

from collections.abc import Iterator, Mapping
from typing import Any

from kubeloop import Event
from trainop.jobs import ResolvedJob, Role
from trainop.kinds.torch_command import TorchCommand
from trainop_api import PyTorchJob

Resolved = ResolvedJob[PyTorchJob]


def processes_per_node(job: Resolved) -> int | None:
    """Return `nprocPerNode` if it is a number."""
    stated = job.stored.spec.nproc_per_node or ""
    return int(stated) if stated.isdecimal() and len(stated) < 10 else None


def process_warnings(job: Resolved) -> Iterator[Event]:
    """Yield each Warning once, however many roles it applies to."""
    roles = [role for role in job.roles.values() if role.buildable]
    if any(_starts_a_process_for_each_core(job, role) for role in roles):
        message = (
            f"spec.nprocPerNode is {job.stored.spec.nproc_per_node or 'auto'}, so torchrun starts "
            "a process for each core of the node, whatever the container's CPU limit. "
            "Set spec.nprocPerNode to a number"
        )
        yield Event("ProcessForEachCore", message, warning=True)
    count = processes_per_node(job) or 1
    if count > 1 and any(TorchCommand.of(role.main_container).is_plain_python for role in roles):
        message = (
            f"spec.nprocPerNode is {count}, but the command runs python, which starts one process "
            "in each pod. Unless the script starts the others, it can wait for ever for their "
            "ranks. Start it with torchrun, or remove spec.nprocPerNode"
        )
        yield Event("NoLauncher", message, warning=True)


def _starts_a_process_for_each_core(job: Resolved, role: Role) -> bool:
    spec, container = job.stored.spec, role.main_container
    resources = container.get("resources") or {}
    pod_limits = (role.pod_spec.get("resources") or {}).get("limits") or {}
    if "cpu" not in (resources.get("limits") or {}) and "cpu" not in pod_limits:
        return False
    elastic = spec.elastic_policy
    if elastic and elastic.n_proc_per_node is not None:
        return False
    command = TorchCommand.of(container)
    setting = command.option("--nproc-per-node") or spec.nproc_per_node or "auto"
    if setting != "cpu" and (setting != "auto" or _has_accelerator(resources)):
        return False
    # Assume that the image's ENTRYPOINT is torchrun if the job sets fields that only it reads.
    expects_torchrun = spec.nproc_per_node is not None or elastic is not None
    return command.is_torchrun or (expects_torchrun and not command.is_plain_python)


def _has_accelerator(resources: Mapping[str, Any]) -> bool:
    limits = resources.get("limits") or {}
    extended = ("/" in name and str(amount) != "0" for name, amount in limits.items())
    return bool(resources.get("claims")) or any(extended)
