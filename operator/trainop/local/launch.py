"""Turns a container's spec into a command line, an environment and a folder."""

import importlib.util
import os
import shlex
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trainop.local.addresses import LOOPBACK, Addresses
from trainop.local.objects import Json, Pod
from trainop.local.sources import Sources
from trainop.local.variables import expand, inline_sources, resolve
from trainop.local.volumes import Volumes, relocate


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str]
    cwd: Path | None


@dataclass(frozen=True)
class Launcher:
    """What the containers of one pod have in common."""

    pod: Pod
    inherited: Mapping[str, str]
    addresses: Addresses
    sources: Sources
    volumes: Volumes

    async def prepare(self, container: Json, termination_log: Path) -> Launch:
        """Return how to start the container, or raise `ConfigError`."""
        places = await self.volumes.places(container.get("volumeMounts") or ())
        places[container["terminationMessagePath"]] = termination_log
        local = self.addresses.rewrite(
            {
                "env": await inline_sources(container, self.sources),
                "command": [*container["command"], *container.get("args", ())],
            }
        )
        variables = resolve(local["env"], self.pod)
        folder = container.get("workingDir")
        return Launch(
            command=[relocate(expand(part, variables), places) for part in local["command"]],
            env={
                **self.inherited,
                "HOSTNAME": self.pod.metadata.name,
                **{name: relocate(value, places) for name, value in variables.items()},
            },
            cwd=Path(relocate(folder, places)) if folder else None,
        )


def inherited_environment(folder: Path) -> dict[str, str]:
    """Return what stands in for an image: our own environment, with our Python first in PATH.

    Wrappers are written to `folder`, because this Python need not be called `python`, and a
    PyTorch that it borrows from another installation brings no `torchrun`.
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
    # Left alone, these two look up this machine's name, which need not resolve or be local.
    on_loopback = {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PET_LOCAL_ADDR": LOOPBACK,
    }
    return {**os.environ, **on_loopback, "PATH": os.pathsep.join(path)}
