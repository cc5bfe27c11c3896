"""The files in which a launcher finds its hosts, and how they change as workers come and go."""

from collections.abc import Iterator, Mapping, Sequence

from trainop.jobs.model.objects import Pod
from trainop.kinds.mpi.launch import Launch
from trainop.kinds.mpi.volumes import CONFIG_FOLDER, annotation_of

HOSTFILE, DISCOVER_HOSTS, ADDRESSES = "hostfile", "discover_hosts.sh", "addresses"
HOSTFILE_PATH = f"{CONFIG_FOLDER}/{HOSTFILE}"


def files(launch: Launch, pods: Mapping[str, Pod]) -> dict[str, str]:
    """Return the launcher's files, given the job's pods by name.

    `addresses` is for the init container in `wait.py`. It is empty until all workers are ready.
    """
    running = {launch.launcher, *(name for name, p in pods.items() if p.status.phase == "Running")}
    echoed = (launch.discovery_line(name) for name in launch.hosts if name in running)
    found = {
        HOSTFILE: "".join(map(launch.hostfile_line, launch.hosts)),
        DISCOVER_HOSTS: "#!/bin/sh\n" + "".join(echoed),
    }
    if launch.waits:
        addresses = list(_addresses(launch, pods))
        found[ADDRESSES] = "\n".join(addresses) if all(addresses) else ""
    return found


def outdated_files(launch: Launch, launcher: Pod, pods: Sequence[Pod]) -> dict[str, str]:
    """Return the annotations to change on a launcher. One that has no such file gets none."""
    wanted = files(launch, {pod.metadata.name: pod for pod in pods if not pod.terminating})
    if launcher.status.phase == "Pending":
        wanted.setdefault(ADDRESSES, "-")  # It was created to wait, and an edit has ended that.
    else:
        wanted.pop(ADDRESSES, None)
    texts = {annotation_of(name): text for name, text in wanted.items()}
    stored = launcher.metadata.annotations
    return {key: text for key, text in texts.items() if stored.get(key, text) != text}


def _addresses(launch: Launch, pods: Mapping[str, Pod]) -> Iterator[str]:
    """Yield each pod's address: empty if it is not ready, and `-` if DNS need not have it."""
    if launch.over_ssh:  # MPICH and Intel MPI call the launcher back by its name.
        yield pods[launch.launcher].status.pod_ip if launch.launcher in pods else ""
    for pod in map(pods.get, launch.workers):
        if pod and pod.is_ready:
            yield pod.status.pod_ip if launch.over_ssh else "-"
        else:
            yield "-" if pod and pod.status.phase == "Succeeded" else ""
