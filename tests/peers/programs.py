"""Finds the peers' programs through environment variables, and runs them on a control plane."""

import contextlib
import os
from pathlib import Path

import pytest
import yaml

from kubeloop.envtest import ControlPlane, Process
from trainop.cli.register import register
from trainop.kinds import all_kinds


def given(peer, *variables):
    """Return the path in each variable. If one is not set, skip the test and name the peer."""
    if unset := [name for name in variables if not os.environ.get(name)]:
        pytest.skip(f"{peer} is not given: set {', '.join(unset)}")
    paths = [Path(os.environ[name]).absolute() for name in variables]
    for name, path in zip(variables, paths, strict=True):
        if not path.exists():
            pytest.fail(f"{name} is {path}, which does not exist", pytrace=False)
    return paths


ALL_KINDS = [f"--enable-scheme={kind.name}" for kind in all_kinds()]


def documents(text):
    return list(filter(None, yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))))


async def install_crds_of(control_plane, source):
    """Install the CRDs that a kubebuilder project keeps in its source tree."""
    files = sorted(source.glob("config/crd/bases/*.yaml"))
    assert files, f"{source} has no config/crd/bases"
    await control_plane.install_crds(*(c for file in files for c in documents(file.read_text())))


@contextlib.asynccontextmanager
async def new_cluster(**options):
    """Start a control plane for one peer, with our CRDs."""
    async with ControlPlane(**options) as control_plane:
        await register(control_plane.client, all_kinds())
        yield control_plane


@contextlib.asynccontextmanager
async def running(control_plane, program, *flags):
    """Run a program that knows of no other cluster. Its log is shown with a test that fails."""
    folder = control_plane.folder
    log = folder / f"{program.name}.log"
    env = {"KUBECONFIG": str(control_plane.kubeconfig), "HOME": str(folder), "TMPDIR": str(folder)}
    async with Process.start([program, *flags], log=log, env=env, cwd=folder) as process:
        try:
            yield process
        finally:
            lines = log.read_text(errors="replace").splitlines()
            print(f"The log of {program.name} ends:", *lines[-30:], sep="\n")
        assert process.running, f"{program.name} ended early"
