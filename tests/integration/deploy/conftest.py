import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubeloop.envtest import ControlPlane
from tests.support.helm import find_helm

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
async def own_cluster():
    """A control plane that this module may install into and uninstall from."""
    async with ControlPlane() as started:
        yield started


@pytest.fixture
async def shell(own_cluster, tmp_path):
    """Runs commands as the admin of `own_cluster`, in a folder that looks like a checkout."""
    (tmp_path / "config").symlink_to(ROOT / "config")
    programs = [own_cluster.binaries.folder, Path(sys.executable).parent]

    async def run(script, check=True):
        extra = [(await find_helm()).parent] if "helm " in script else []
        env = {
            "PATH": os.pathsep.join(map(str, [*extra, *programs, os.defpath])),
            "HOME": str(own_cluster.folder),
            "KUBECONFIG": str(own_cluster.kubeconfig),
        }
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = await asyncio.to_thread(
            subprocess.run, command, env=env, cwd=tmp_path, capture_output=True, text=True
        )
        assert not (check and done.returncode), f"{script}\n{done.stderr}"
        return done

    return run
