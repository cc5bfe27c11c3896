"""Puts a pod's command under the supervisor, which travels in the pod's own annotations."""

import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from kubeloop import Event
from trainop.jobs.model import labels
from trainop.jobs.model.in_place_obstacles import SUPERVISOR_FOLDER, SUPERVISOR_VOLUME
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.orders import Order, new_order
from trainop.jobs.model.roles import Replica
from trainop.supervisor import hook_source, launcher, supervisor_source

REPORT_PORT = 19473
HOST_PORTS = 3000
"""Under `hostNetwork` the pods of a node share its ports, so each takes one of this many."""

_ALREADY_STARTED = "raise SystemExit('The supervisor has started, and its source was removed')"
"""Unlike an empty file, this would have the launcher run the command by itself."""
_FILES = {
    "supervisor.py": f"metadata.annotations['{labels.SUPERVISOR}']",
    "python/sitecustomize.py": f"metadata.annotations['{labels.SUPERVISOR_HOOK}']",
    "order": f"metadata.annotations['{labels.ORDER}']",
    "port": f"metadata.annotations['{labels.REPORT_PORT}']",
    "uid": "metadata.uid",
}
_VOLUME = {
    "name": SUPERVISOR_VOLUME,
    "downwardAPI": {
        "items": [{"path": path, "fieldRef": {"fieldPath": each}} for path, each in _FILES.items()]
    },
}
_MOUNT = {"name": SUPERVISOR_VOLUME, "mountPath": SUPERVISOR_FOLDER, "readOnly": True}


def add_supervisor(
    job: ResolvedJob, replica: Replica, pod: dict[str, Any], *, attempt: int, joins: bool
) -> None:
    """Edit a pod that is being built. One that `joins` kept pods waits for the order to run.

    Any other runs at once, and its failure ends it as usual until the operator has reached it.
    """
    spec, role = pod["spec"], replica.role
    [main] = spec["containers"]
    main["command"] = [*launcher(SUPERVISOR_FOLDER), *main["command"]]
    main["volumeMounts"] = [*(main.get("volumeMounts") or ()), _MOUNT]
    spec["volumes"] = [*(spec.get("volumes") or ()), _VOLUME]
    if joins:
        order = new_order(job, role, attempt - 1, "stop", hold=True)
        pod["metadata"]["annotations"][labels.JOINED] = "true"
    else:
        order = new_order(job, role, attempt, "run", hold=False)
    pod["metadata"]["annotations"] |= {
        labels.SUPERVISOR: supervisor_source(),
        labels.SUPERVISOR_HOOK: hook_source(),
        labels.ORDER: order.encode(),
        labels.REPORT_PORT: str(_report_port(job, replica, spec)),
        labels.SPEC_HASH: job.spec_hashes[role.name],
    }


def order_patch(order: Order, *, has_answered: bool) -> dict[str, Any]:
    """Return the merge patch that gives a pod an order. Its label follows the attempt it runs.

    A supervisor that runs loses its source, which would make every later write of the pod slower.
    """
    metadata = {"annotations": {labels.ORDER: order.encode()}}
    if has_answered:
        metadata["annotations"][labels.SUPERVISOR] = _ALREADY_STARTED
    if order.state == "run":
        metadata["labels"] = {labels.ATTEMPT: str(order.attempt)}
    return {"metadata": metadata}


def _report_port(job: ResolvedJob, replica: Replica, spec: dict[str, Any]) -> int:
    first = REPORT_PORT
    if spec.get("hostNetwork"):
        first += zlib.crc32(f"{job.namespace}/{replica.name}".encode()) % HOST_PORTS
    containers = (*spec["containers"], *(spec.get("initContainers") or ()))
    taken = {port.get("containerPort") for each in containers for port in each.get("ports") or ()}
    return next(port for port in itertools.count(first) if port not in taken)


def preload_warnings(job: ResolvedJob) -> Iterator[Event]:
    """Yield a Warning if `preloadModules` is set where it can have no effect."""
    if not job.failure_policy.preload_modules:
        return
    commands = {
        role.name: (role.main_container.get("command") or [""])[0]
        for role in job.roles.values()
        if role.buildable
    }
    indirect = [
        name
        for name, program in commands.items()
        if not re.fullmatch(r"python[\d.]*", PurePosixPath(program).name)
    ]
    if not job.asks_for_in_place:
        why = "without restartStrategy: InPlace"
    elif indirect:
        why = f"on {', '.join(indirect)}, whose command does not begin with python"
    else:
        return
    yield Event("PreloadIgnored", f"preloadModules has no effect {why}", warning=True)
