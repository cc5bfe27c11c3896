"""The files in which a launcher finds its hosts, and how they change as workers come and go."""

from collections.abc import Iterator, Mapping, Sequence

from trainop.jobs.model.objects import Pod
from trainop.kinds.mpi import spec
from trainop.kinds.mpi.spec import DISCOVER_HOSTS, LAUNCHER, WORKER, Resolved
from trainop.kinds.mpi.volumes import CONFIG_FOLDER, annotation_of

HOSTFILE, ADDRESSES = "hostfile", "addresses"
HOSTFILE_PATH = f"{CONFIG_FOLDER}/{HOSTFILE}"

_ANNOTATION_BYTES = 256 * 1024
_SPARE_BYTES = 8 * 1024  # for the annotations of others, such as a CNI plugin
_LONGEST_ADDRESS = len("ffff:" * 8)


def host(job: Resolved, pod: str, domain: str) -> str:
    """Return the name by which the launcher reaches a pod."""
    if not spec.uses_ssh(job.stored):
        return pod
    return ".".join(filter(None, (pod, job.name, job.namespace, "svc", domain)))


def files(job: Resolved, domain: str, pods: Mapping[str, Pod]) -> dict[str, str]:
    """Return the launcher's files, given the job's pods by name.

    `addresses` is for the init container in `wait.py`. It is empty until all workers are ready.
    """
    launcher = job.pod_name(LAUNCHER, 0)
    first = [launcher] if spec.launcher_is_host(job.stored) else []
    workers = [job.pod_name(WORKER, index) for index in range(spec.worker_count(job))]
    running = [name for name in workers if name in pods and pods[name].status.phase == "Running"]
    listed = (_hostfile_line(job, host(job, name, domain)) for name in (*first, *workers))
    echoed = (_discovery_line(job, host(job, name, domain)) for name in (*first, *running))
    found = {HOSTFILE: "".join(listed), DISCOVER_HOSTS: "#!/bin/sh\n" + "".join(echoed)}
    if spec.waits_for_workers(job):
        addresses = list(_addresses(job, launcher, workers, pods))
        found[ADDRESSES] = "\n".join(addresses) if all(addresses) else ""
    return found


def outdated_files(
    job: Resolved, domain: str, launcher: Pod, pods: Sequence[Pod]
) -> dict[str, str]:
    """Return the annotations to change on a launcher. One that has no such file gets none."""
    live = {pod.metadata.name: pod for pod in pods if not pod.terminating}
    wanted = files(job, domain, live)
    if launcher.status.phase == "Pending":
        wanted.setdefault(ADDRESSES, "-")  # It was created to wait, and an edit has ended that.
    else:
        wanted.pop(ADDRESSES, None)
    texts = {annotation_of(name): text for name, text in wanted.items()}
    stored = launcher.metadata.annotations
    return {key: text for key, text in texts.items() if stored.get(key, text) != text}


def most_hosts(job: Resolved, domain: str) -> int:
    """Return how many hosts the files can list, as annotations of one pod."""
    longest = host(job, job.pod_name(WORKER, 9999), domain)
    each = len(_hostfile_line(job, longest) + _discovery_line(job, longest)) + _LONGEST_ADDRESS
    taken = sum(len(f"{k}{v}".encode()) for k, v in job.roles[LAUNCHER].annotations.items())
    return max(_ANNOTATION_BYTES - _SPARE_BYTES - taken, 0) // each


def _hostfile_line(job: Resolved, name: str) -> str:
    between = " slots=" if spec.implementation(job.stored) == "OpenMPI" else ":"
    return f"{name}{between}{spec.slots(job.stored)}\n"


def _discovery_line(job: Resolved, name: str) -> str:
    slots = "" if spec.uses_ssh(job.stored) else f":{spec.slots(job.stored)}"
    return f"echo {name}{slots}\n"


def _addresses(
    job: Resolved, launcher: str, workers: Sequence[str], pods: Mapping[str, Pod]
) -> Iterator[str]:
    """Yield each pod's address: empty if it is not ready, and `-` if DNS need not have it."""
    in_dns = spec.uses_ssh(job.stored)
    if in_dns:  # MPICH and Intel MPI call the launcher back by its name.
        yield pods[launcher].status.pod_ip if launcher in pods else ""
    for pod in map(pods.get, workers):
        if pod and pod.is_ready:
            yield pod.status.pod_ip if in_dns else "-"
        else:
            yield "-" if pod and pod.status.phase == "Succeeded" else ""
