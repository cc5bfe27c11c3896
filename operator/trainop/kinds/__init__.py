"""The kinds of job that this operator can serve: its own, and those of other packages."""

import os
from collections.abc import Collection, Iterable
from importlib import metadata

from trainop.errors import UserError
from trainop.jobs import Kind
from trainop.kinds.generic import Generic
from trainop.kinds.init_container import KUBECTL_IMAGE
from trainop.kinds.jax import JAX
from trainop.kinds.master_wait import MasterWait
from trainop.kinds.paddle import Paddle
from trainop.kinds.pytorch import PyTorch
from trainop.kinds.tensorflow import TensorFlow
from trainop.kinds.xgboost import XGBoost
from trainop_api import Job

ENTRY_POINTS = "trainop.kinds"
"""The entry point group in which a package names its subclasses of `Kind`."""

DEFAULT = "default"
"""Among the names of kinds, this stands for all that are on by default."""

_OFF_BY_DEFAULT = {"trainingjob", "mpijob", "trainjob"}
"""These are imported only when they are wanted, since their models take several megabytes."""


def all_kinds(
    master_wait: MasterWait | None = None, kubectl_image: str = KUBECTL_IMAGE
) -> list[Kind]:
    """Return every known kind, ours first."""
    return _kinds(_OFF_BY_DEFAULT, master_wait, kubectl_image)


def select_kinds(
    names: Iterable[str], master_wait: MasterWait | None = None, kubectl_image: str = KUBECTL_IMAGE
) -> list[Kind]:
    """Return the kinds with these names, in any letter case. With no names, return the defaults."""
    wanted = {name.lower(): name for name in names} or {DEFAULT: DEFAULT}
    kinds = _kinds(wanted, master_wait, kubectl_image)
    if wanted.pop(DEFAULT, None):
        wanted |= {kind.name.lower(): kind.name for kind in kinds if kind.on_by_default}
    for unknown in sorted(wanted.keys() - {kind.name.lower() for kind in kinds}):
        known = ", ".join(kind.name for kind in all_kinds())
        raise UserError(f"there is no kind {wanted[unknown]!r} here: choose among {known}")
    return [kind for kind in kinds if kind.name.lower() in wanted]


def _kinds(
    named: Collection[str], master_wait: MasterWait | None, kubectl_image: str
) -> list[Kind]:
    """Return the kinds that are on by default, ours that are `named`, and other packages'."""
    cluster_domain = os.environ.get("CUSTOM_CLUSTER_DOMAIN", "")
    kinds: list[Kind] = [
        PyTorch(master_wait),
        TensorFlow(cluster_domain),
        Paddle(),
        XGBoost(),
        JAX(),
        Generic(),
    ]
    if "trainingjob" in named:
        from trainop.kinds.edl import EDL

        kinds.append(EDL())
    if "mpijob" in named:
        from trainop.kinds.mpi import MPI

        kinds.append(MPI(cluster_domain, kubectl_image))
    if "trainjob" in named:
        from trainop.kinds.trainjob import Train

        kinds.append(Train(cluster_domain))
    for entry in sorted(metadata.entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            kinds.append(_load(entry, kinds))
        except Exception as error:  # another package's import can raise anything
            package = entry.dist.name if entry.dist else entry.module
            raise UserError(
                f"the kind {entry.value} cannot be used: {error}. Fix or uninstall {package}"
            ) from error
    return kinds


def _load(entry: metadata.EntryPoint, earlier: Iterable[Kind]) -> Kind:
    cls = entry.load()
    if not (isinstance(cls, type) and issubclass(cls, Kind)):
        raise TypeError("it is not a subclass of trainop.jobs.Kind")
    kind: Kind = cls()
    for attribute in ("model", "framework", "container"):
        if not hasattr(kind, attribute):
            raise TypeError(f"it does not set `{attribute}`")
    if not (issubclass(kind.model, Job) and hasattr(kind.model, "resource_type")):
        raise TypeError("its model is not a subclass of trainop_api.Job with a group and a plural")
    # The name goes into pods' labels, so it must be unique across API groups too.
    if kind.name.lower() in {*_OFF_BY_DEFAULT, *(other.name.lower() for other in earlier)}:
        raise TypeError(f"another kind is already named {kind.name}")
    return kind
