"""Changes the pods of an MPI job so that `mpirun` works between them, with no sshd and no kubectl.

Real sshd would need a port for each pod, keys at a fixed path, and often root. So every pod runs
`remote_shell.py`, which `mpirun` calls in place of either program.
"""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from trainop.jobs import Role
from trainop.jobs.model.labels import REPLICA_TYPE
from trainop.kinds.mpi import kind as mpi_job
from trainop.kinds.mpi import kubectl_exec, wait
from trainop.kinds.mpi.spec import LAUNCHER
from trainop.kinds.mpi.volumes import CONFIG_VOLUME
from trainop.kinds.trainjob import kind as train_job
from trainop.local.objects import Json, RawPod

NOTE = (
    "neither sshd nor kubectl runs: a stand-in starts the launcher's commands in the workers, "
    "and takes the place of a worker's command if that is sshd or sleep"
)

HOST_LISTS = r"(?:(?<![\w-])(?:-H|--?hosts?)[= \0]|\0serve\0[^\0]+\0)[^\s\0]+"
"""The arguments that name pods to the stand-in, which would not know them by an address."""

_SHELL = [sys.executable, "-I", "-S", str(Path(__file__).with_name("remote_shell.py"))]
_KEY_VOLUMES = (mpi_job.KEY_VOLUME, train_job.KEY_VOLUME)
_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
_SETTINGS = {
    wait.DNS_SECONDS: "0",
    # The "hosts" share their memory and their cores, which Open MPI must not assume to be its own.
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl_tcp_if_include": _LOOPBACK,
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "HYDRA_IFACE": _LOOPBACK,
    "HYDRA_LAUNCHER": "ssh",
}


def is_mpi(pod: RawPod) -> bool:
    volumes = {each["name"] for each in pod.spec.get("volumes", ())}
    return not volumes.isdisjoint({*_KEY_VOLUMES, CONFIG_VOLUME})


def checked_spec(role: Role) -> Json:
    """Return a template's spec as it must be to run here, where a daemon needs no command."""
    main, *others = role.pod_spec.get("containers") or [{}]
    if not (role.traits.is_daemon and _only_waits(main)):
        return role.pod_spec
    return {**role.pod_spec, "containers": [{**main, "command": _SHELL, "args": []}, *others]}


def adapted(pod: RawPod, sockets: Path) -> RawPod:
    """Return the pod with the stand-in as its command, and without keys or kubectl."""
    spec, name = pod.spec, pod.metadata.name
    main, *others = spec["containers"]
    is_launcher = pod.metadata.labels.get(REPLICA_TYPE) == LAUNCHER.lower()
    own = [] if _only_waits(main) and not is_launcher else main.get("command")
    main = {**main, "volumeMounts": [m for m in main.get("volumeMounts", ()) if _is_used(m)]}
    if own is not None:
        main["command"] = [*_SHELL, "serve", str(sockets), name, *own]
        main["args"] = main.get("args", []) if own else []
    first = spec.get("initContainers", ())
    first = [each for each in first if each["name"] != kubectl_exec.DELIVERY_CONTAINER]
    spec = {**spec, "initContainers": first, "containers": [main, *others]}
    return pod.model_copy(update={"spec": spec})


def agent_files(sockets: Path) -> dict[str, dict[str, str]]:
    """Return, by volume, the file that replaces the script which would call kubectl."""
    return {CONFIG_VOLUME: {kubectl_exec.AGENT: _agent(sockets)}}


def environment(inherited: Mapping[str, str], folder: Path, sockets: Path) -> dict[str, str]:
    """Return a pod's inherited variables, with an `ssh` in PATH that is written to `folder`."""
    sockets.mkdir(parents=True, exist_ok=True)
    scratch, agent = folder / "tmp", folder / "bin" / "ssh"
    scratch.mkdir()
    agent.parent.mkdir()
    agent.write_text(_agent(sockets))
    agent.chmod(0o755)
    own = {
        "PATH": os.pathsep.join([str(agent.parent), inherited["PATH"]]),
        "TMPDIR": str(scratch),
        "HYDRA_LAUNCHER_EXEC": str(agent),
    }
    return {**_SETTINGS, **inherited, **own}


def _agent(sockets: Path) -> str:
    return f'#!/bin/sh\nexec {shlex.join([*_SHELL, "call", str(sockets)])} "$@"\n'


def _is_used(mount: Json) -> bool:
    return mount["name"] not in (*_KEY_VOLUMES, kubectl_exec.KUBECTL_VOLUME)


def _only_waits(container: Json) -> bool:
    """Tell whether a worker's command is sshd, sleep, or left for the operator to fill in."""
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    return not words or words[0] == "sleep" or any("sshd" in word for word in words)
