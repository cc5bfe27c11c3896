"""Decides when a PyTorch worker may first look its master's name up.

A name that is looked up before its pod has an address is denied, and DNS often caches the denial
for 30 s, for every pod that asks. So a worker that is created before then is *held*: it gets an
empty annotation, which a downward API volume shows to its init container as a file. The operator
fills the annotation in once the master has an address, and only then does the container ask DNS.

After a gang has been recreated, DNS may just as long give the old master's address, where a worker
would wait for a minute. So these workers get the new address in place of the name. They read it
from another annotation, which the kubelet does only when the init container has ended.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from trainop.jobs import ResolvedJob
from trainop.jobs.model.labels import ATTEMPT, MASTER_ADDRESS, MASTER_HOST
from trainop.jobs.model.objects import Pod
from trainop.kinds import master_wait

LONGEST_HOLD_SECONDS = 60
"""After this a worker asks DNS anyway, since the operator may be down or unable to tell it."""

_DNS_LAG_SECONDS, _LONGEST_DNS_LAG_SECONDS = 0.5, 10
# The default limits on the requests with which kube-controller-manager writes EndpointSlices.
_SLICES_AT_ONCE, _SLICES_A_SECOND = 30, 20

_VARIABLES = ("MASTER_ADDR", "PET_MASTER_ADDR")
_VOLUME = "trainop-master"
_FOLDER, _FILE = "/trainop-master", "address"


def master_name(job: ResolvedJob) -> str:
    """Return the name of the pod that the workers wait for."""
    return job.pod_name(job.leading_role.name, 0) if job.leading_role else ""


def _master_host(job: ResolvedJob) -> str:
    return master_name(job) + job.host_suffix


def hold_if_early(job: ResolvedJob, master: Pod | None, pod: dict[str, Any]) -> None:
    """Edit a pod that is about to be created, if it would look the master up too early.

    Only the built-in init container can be held. Any other is left as its author wrote it.
    """
    metadata, spec = pod["metadata"], pod["spec"]
    init, volumes = spec.get("initContainers"), spec.get("volumes") or ()
    if not (init and master_wait.is_built_in(init[-1])):
        return
    attempt, annotations = metadata["labels"].get(ATTEMPT), metadata["annotations"]
    if job.restarts_as_gang and attempt != "0":
        annotations[MASTER_HOST] = _master_host(job)
        spec["containers"] = [_reading_host(job, each) for each in spec["containers"]]
    if master and _can_be_announced(job, master, attempt, annotations):
        annotations |= _host(master, annotations)
        return
    if any(volume.get("name") == _VOLUME for volume in volumes):
        return
    held = master_wait.waiting_for_file(
        init[-1], f"{_FOLDER}/{_FILE}", at_most=_hold_seconds(job), then=_dns_lag_seconds(job)
    )
    held["volumeMounts"] = [{"name": _VOLUME, "mountPath": _FOLDER, "readOnly": True}]
    item = {"path": _FILE, "fieldRef": {"fieldPath": f"metadata.annotations['{MASTER_ADDRESS}']"}}
    spec["initContainers"] = [*init[:-1], held]
    spec["volumes"] = [*volumes, {"name": _VOLUME, "downwardAPI": {"items": [item]}}]
    annotations[MASTER_ADDRESS] = ""


def _reading_host(job: ResolvedJob, container: dict[str, Any]) -> dict[str, Any]:
    source = {"fieldRef": {"fieldPath": f"metadata.annotations['{MASTER_HOST}']"}}
    ours = [{"name": name, "value": _master_host(job)} for name in _VARIABLES]
    env = [
        {"name": each["name"], "valueFrom": source} if each in ours else each
        for each in container.get("env") or ()
    ]
    return container | {"env": env}


def workers_to_tell(job: ResolvedJob, master: Pod, pods: Iterable[Pod]) -> list[Pod]:
    """Return the held workers that can now be given the master's address.

    One that is no longer Pending has stopped waiting by itself, and needs no write.
    """
    if not _has_address(job, master):  # So a large job's pods are not scanned while it has none.
        return []
    return [
        pod
        for pod in pods
        if pod.status.phase == "Pending"
        and pod.metadata.annotations.get(MASTER_ADDRESS) == ""
        and not pod.terminating
        and _can_be_announced(
            job, master, pod.metadata.labels.get(ATTEMPT), pod.metadata.annotations
        )
    ]


def announcement(master: Pod, worker: Pod) -> dict[str, str]:
    """Return the annotations that release a held worker."""
    return {MASTER_ADDRESS: master.status.pod_ip, **_host(master, worker.metadata.annotations)}


def _host(master: Pod, annotations: Mapping[str, str]) -> dict[str, str]:
    """Return the address to use for the name. IPv6 would break a command that adds `:port`."""
    address = master.status.pod_ip
    return {MASTER_HOST: address} if MASTER_HOST in annotations and "." in address else {}


def _can_be_announced(
    job: ResolvedJob, master: Pod, attempt: str | None, annotations: Mapping[str, str]
) -> bool:
    """Tell whether a worker with these annotations may go ahead.

    A master that has not run may yet be replaced alone, so no worker may keep its address.
    """
    is_final = master.status.phase == "Running" or MASTER_HOST not in annotations
    return is_final and _has_address(job, master) and _same_attempt(master, attempt)


def _has_address(job: ResolvedJob, master: Pod) -> bool:
    """Tell whether DNS has this pod's address, and will keep it."""
    leaving = master.terminating or master.finished
    return bool(master.status.pod_ip) and not leaving and job.stored.controls(master)


def _same_attempt(master: Pod, attempt: str | None) -> bool:
    """Tell whether a worker of that attempt belongs with the master, as far as labels show."""
    return attempt is None or master.metadata.labels.get(ATTEMPT, attempt) == attempt


def _hold_seconds(job: ResolvedJob) -> int:
    """Return the longest hold, which alone must never use up the job's time to start."""
    limit = job.failure_policy.startup_timeout_seconds
    return min(LONGEST_HOLD_SECONDS, limit // 2) if limit else LONGEST_HOLD_SECONDS


def _dns_lag_seconds(job: ResolvedJob) -> float:
    """Return how long DNS may take to learn an address that the master's pod already shows.

    Each service's EndpointSlice is written twice, empty and with the address. In a large job these
    writes queue up, and the master's may be the last.
    """
    services = 1 if job.shares_service else job.size
    queued = services if 2 * services > _SLICES_AT_ONCE else 0
    return min(_DNS_LAG_SECONDS + queued / _SLICES_A_SECOND, _LONGEST_DNS_LAG_SECONDS)
