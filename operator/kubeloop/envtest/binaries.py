"""Finds the control plane's programs, and installs them on first use."""

import asyncio
import dataclasses
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, cast

import filelock
import platformdirs

from .errors import EnvtestError

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"

_PACKAGES = (
    f"kubernetes-server =={KUBERNETES_VERSION}",
    f"kubernetes-client =={KUBERNETES_VERSION}",
    f"etcd =={ETCD_VERSION}",
)
_REQUIRED = ("etcd", "kube-apiserver", "kubectl")

Progress = Callable[[str], None]
"""A callback for short progress messages. It may be called from any thread."""


class StepUpdate(str):
    """A `progress` message that tells how far a long step has come. A log needs only the first."""

    step: str
    """What all the updates of that step have in common."""

    def __new__(cls, step: str, detail: str) -> Self:
        message = super().__new__(cls, f"{step}: {detail}")
        message.step = step
        return message


@dataclasses.dataclass(frozen=True)
class Binaries:
    """The folder that holds the control plane's programs."""

    folder: Path

    @property
    def etcd(self) -> Path:
        return self.folder / "etcd"

    @property
    def api_server(self) -> Path:
        return self.folder / "kube-apiserver"

    @property
    def scheduler(self) -> Path:
        return self.folder / "kube-scheduler"

    @property
    def controller_manager(self) -> Path:
        return self.folder / "kube-controller-manager"

    @property
    def kubectl(self) -> Path:
        return self.folder / "kubectl"

    def missing(self) -> list[str]:
        """Name the programs that every control plane needs and the folder lacks."""
        return [name for name in _REQUIRED if not os.access(self.folder / name, os.X_OK)]


async def find_binaries(
    progress: Progress = lambda _: None, *, controller_manager: bool = False
) -> Binaries:
    """Return the programs in `$KUBEBUILDER_ASSETS`, or else those in the user's cache folder.

    The cache is filled from conda-forge, by one process while any others wait. Release 0.1 left
    kube-controller-manager out of it: `controller_manager=True` downloads that if it is missing.
    """
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        given = Binaries(Path(assets).absolute())  # noqa: ASYNC240
        if missing := given.missing():
            raise EnvtestError(f"KUBEBUILDER_ASSETS is {assets}, which lacks {', '.join(missing)}")
        return given

    cache = platformdirs.user_cache_path("kubeloop")
    binaries = Binaries(cache / f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}")

    def is_complete() -> bool:
        has_manager = binaries.controller_manager.exists()
        return not binaries.missing() and (has_manager or not controller_manager)

    if is_complete():
        return binaries
    try:
        cache.mkdir(parents=True, exist_ok=True)
        progress("Waiting for the download folder")
        async with filelock.AsyncFileLock(cache / "install.lock"):
            if not is_complete():
                await _install(binaries, cache / "partial", progress)
    except Exception as error:  # rattler's errors share no base class
        raise EnvtestError(
            f"cannot install Kubernetes {KUBERNETES_VERSION} from conda-forge into {cache}: "
            f"{error}. Try again, or set KUBEBUILDER_ASSETS to a folder with "
            f"{', '.join(_REQUIRED)}"
        ) from error
    return binaries


async def _install(binaries: Binaries, scratch: Path, progress: Progress) -> None:
    """Install into `scratch`, and then move the programs into the cache."""
    import rattler

    await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
    progress(f"Looking up Kubernetes {KUBERNETES_VERSION} on conda-forge")
    records = await rattler.solve(
        ["conda-forge"],
        _PACKAGES,
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    reporter = _Downloads(sum(record.size or 0 for record in records), progress)
    await rattler.install(
        records,
        scratch / "prefix",
        cache_dir=scratch / "packages",
        show_progress=False,
        reporter=cast("Any", reporter),
    )
    await asyncio.to_thread(_keep_programs, scratch, binaries)


def _keep_programs(scratch: Path, binaries: Binaries) -> None:
    """Move each program into the cache atomically, since other processes may be using the folder.

    The required ones go last, so a new folder never looks complete too early. They are Go programs
    that need nothing else of their packages.
    """
    binaries.folder.mkdir(exist_ok=True)
    for name in (binaries.scheduler.name, binaries.controller_manager.name, *_REQUIRED):
        (scratch / "prefix" / "bin" / name).replace(binaries.folder / name)
    shutil.rmtree(scratch)


class _Downloads:
    """Reports total download progress. rattler calls this per package, from its own threads."""

    def __init__(self, total: int, progress: Progress) -> None:
        self._total = total
        self._progress = progress
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, _package: str) -> int:
        return operation

    def on_download_start(self, operation: int) -> int:
        return operation

    def on_download_progress(self, operation: int, received: int, _size: int | None) -> None:
        self._received[operation] = received
        done = sum(self._received.copy().values())
        step = f"Downloading Kubernetes {KUBERNETES_VERSION}, once"
        self._progress(StepUpdate(step, f"{done / 1e6:.0f} of {self._total / 1e6:.0f} MB"))

    def __getattr__(self, _other_report: str) -> Callable[..., int]:
        return lambda *_: 0
