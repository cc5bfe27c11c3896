"""Turns a container's spec into a command line, an environment and a working directory."""

import importlib.util
import os
import shlex
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trainop.jobs.model.labels import MASTER_HOST, WORK_FOLDER
from trainop.kinds import master_wait
from trainop.local.addresses import LOOPBACK, Addresses
from trainop.local.config_reader import ConfigReader
from trainop.local.devices import with_process_count
from trainop.local.objects import Json, RawPod
from trainop.local.variables import expand, inline_config_values, resolve
from trainop.local.volumes import Volumes, relocate
from trainop_api import TrainJob

OWN_FOLDER_NOTE = "each pod starts in an empty folder that goes with it, unless it has a workingDir"

_SDK_SCRIPT = "SCRIPT << EOM"


@dataclass(frozen=True)
class ProcessSpec:
    """How to start a container's process."""

    command: list[str]
    env: dict[str, str]
    cwd: Path | None


@dataclass(frozen=True)
class Launcher:
    """Builds the `ProcessSpec` of each container in one pod."""

    pod: RawPod
    inherited: Mapping[str, str]
    addresses: Addresses
    reader: ConfigReader
    volumes: Volumes
    folder: Path
    """The pod's own, which goes with it."""

    async def prepare(self, container: Json, termination_log: Path) -> ProcessSpec:
        """Return how to start the container, or raise `ContainerConfigError`."""
        locations = await self.volumes.locations(container.get("volumeMounts") or ())
        locations[container["terminationMessagePath"]] = termination_log
        env = await inline_config_values(container, self.reader)
        local = self.addresses.rewrite(
            {
                "env": [self._with_masters_name(each) for each in env],
                "command": [*container["command"], *container.get("args", ())],
            }
        )
        variables = with_process_count(resolve(local["env"], self.pod), container)
        return ProcessSpec(
            command=[relocate(expand(part, variables), locations) for part in local["command"]],
            env={
                **self.inherited,
                "HOSTNAME": self.pod.metadata.name,
                **{name: relocate(value, locations) for name, value in variables.items()},
            },
            cwd=self._folder_for(container, locations),
        )

    def _folder_for(self, container: Json, locations: Mapping[str, Path]) -> Path | None:
        """Return where a process starts. No TrainJob starts among the user's files by default.

        Trainer's SDK writes its script under the name of the user's own source file.
        """
        declared = container.get("workingDir")
        folder = _working_folder(declared, locations)
        owner = self.pod.metadata.controller
        if owner is None or owner.kind != TrainJob.resource_type.kind:
            return folder
        writes_script = any(_SDK_SCRIPT in word for word in container["command"])
        if folder is None or (writes_script and folder == Path(declared or "")):
            folder = self.folder / "work"
            folder.mkdir(exist_ok=True)
        return folder

    def _with_masters_name(self, variable: Json) -> Json:
        """Undo the operator's swap of that name for an address, which all pods share here."""
        path = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
        if f"['{MASTER_HOST}']" not in path:
            return variable
        waits = (each for each in self.pod.spec["initContainers"] if master_wait.is_built_in(each))
        return {"name": variable["name"], "value": master_wait.master_of(next(waits))}


def _working_folder(declared: str | None, locations: Mapping[str, Path]) -> Path | None:
    """Return where a process starts, or `None` for the current folder.

    That stands in for a folder of the image. It also stands in for a script's copy of its code, so
    that the script finds the user's data, and what it writes is kept.
    """
    if not declared or declared == WORK_FOLDER:
        return None
    folder = Path(relocate(declared, locations))
    if folder != Path(declared):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if folder.is_dir() else None


def inherited_environment(folder: Path) -> dict[str, str]:
    """Return the environment that replaces an image's: our own, with our Python first in PATH.

    Wrapper scripts are written to `folder`. This Python may not be called `python`, and if its
    PyTorch comes from another installation, there is no `torchrun` beside it.
    """
    wrappers = {"python": "", "python3": ""}
    if importlib.util.find_spec("torch"):
        wrappers["torchrun"] = "-m torch.distributed.run"
    folder.mkdir(parents=True)
    for name, arguments in wrappers.items():
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    path = [str(folder), sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    # By default gloo and torchrun use this machine's hostname, which may not resolve to loopback.
    on_loopback = {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PET_LOCAL_ADDR": LOOPBACK,
    }
    return {**os.environ, **on_loopback, "PATH": os.pathsep.join(path)}
