"""Kubernetes' own controllers, in tests that are skipped if there is no kube-controller-manager."""

import contextlib
import os

import pytest


@contextlib.asynccontextmanager
async def running_controllers(control_plane, *names, flags=()):
    """Like `ControlPlane.run_controllers`, but skip the test if the program was not given."""
    program = control_plane.binaries.controller_manager
    if os.environ.get("KUBEBUILDER_ASSETS") and not program.exists():
        pytest.skip(f"KUBEBUILDER_ASSETS lacks {program.name}")
    async with control_plane.run_controllers(*names, flags=flags):
        yield
