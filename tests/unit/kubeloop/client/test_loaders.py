import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import sys
from kubeloop import Client
from kubeloop._client import loaders
from kubernetes_asyncio import config
assert config.__file__.startswith(sys.argv[1])
assert loaders.KubeConfigLoader is config.kube_config.KubeConfigLoader
"""


@pytest.mark.parametrize(
    "new_line",
    [
        "from kubernetes_asyncio.client import CoreV1Api",
        "import kubernetes_asyncio; kubernetes_asyncio.__version__",
    ],
)
def test_a_library_that_needs_more_than_the_stand_ins_is_imported_normally(tmp_path, new_line):
    installed = Path(importlib.util.find_spec("kubernetes_asyncio").origin).parent
    changed = tmp_path / installed.name
    shutil.copytree(installed / "config", changed / "config")
    for entry in installed.iterdir():
        if entry.name not in ("config", "__pycache__"):
            (changed / entry.name).symlink_to(entry)
    with (changed / "config" / "kube_config.py").open("a") as file:
        file.write(f"\n{new_line}\n")

    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], cwd=tmp_path, check=True)
