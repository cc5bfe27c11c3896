import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubeloop.envtest import ControlPlane
from tests.support.conda import find_helm
from tests.support.docs import ROOT


@pytest.fixture(scope="module")
async def own_cluster():
    """A control plane that this module may install into and uninstall from."""
    async with ControlPlane() as started:
        yield started


@pytest.fixture
def shell(tmp_path):
    """Runs commands as a control plane's admin, in a folder that looks like a checkout."""
    (tmp_path / "config").symlink_to(ROOT / "config")

    async def run(cluster, script, check=True):
        programs = [cluster.binaries.folder, Path(sys.executable).parent]
        extra = [(await find_helm()).parent] if "helm " in script else []
        env = {
            "PATH": os.pathsep.join(map(str, [*extra, *programs, os.defpath])),
            "HOME": str(cluster.folder),
            "KUBECONFIG": str(cluster.kubeconfig),
        }
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = await asyncio.to_thread(
            subprocess.run, command, env=env, cwd=tmp_path, capture_output=True, text=True
        )
        assert not (check and done.returncode), f"{script}\n{done.stderr}"
        return done

    return run
