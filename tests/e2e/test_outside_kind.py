"""The kind of docs/adding-a-kind.md, installed and run by that page's own code and commands."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.docs import blocks
from tests.support.local import command

PAGE = "docs/adding-a-kind.md"


def install(folder):
    """Return an environment in which pip installs below `folder`, and offline."""
    return os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(folder / "site"),
        "PIP_TARGET": str(folder / "site"),
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this option the wrong way round
        "PIP_NO_INDEX": "1",
    }


async def test_a_package_adds_a_kind_to_every_command(tmp_path):
    files = {"sweep_kind.py": "python", "pyproject.toml": "toml", "sweep.yaml": "yaml"}
    for name, language in files.items():
        (text,) = blocks(PAGE, language)
        (tmp_path / name).write_text(text)
    package = [(tmp_path / name).read_text() for name in ("sweep_kind.py", "pyproject.toml")]
    assert sum(len(text.splitlines()) for text in package) < 60

    (commands,) = blocks(PAGE, "sh")
    async with command("sh", "-ec", commands, cwd=tmp_path, env=install(tmp_path)) as shell:
        printed = await shell.exits(0)

    assert "name: rates-trial-1" in printed
    assert "tried 0.1\n" in printed and "tried 0.01\n" in printed
    assert "SweepJob rates: Succeeded" in printed
    crd = yaml.safe_load((tmp_path / "crd.yaml").read_text())
    assert crd["metadata"]["name"] == "sweepjobs.example.com"
    rules = next(yaml.safe_load_all((tmp_path / "roles.yaml").read_text()))["rules"]
    ours = {
        name for rule in rules if "example.com" in rule["apiGroups"] for name in rule["resources"]
    }
    assert {"sweepjobs", "sweepjobs/status"} <= ours


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import absent_library", "No module named 'absent_library'"),
        ("Broken = 1", "it is not a subclass of trainop.jobs.Kind"),
        ("from trainop.jobs import Kind\nclass Broken(Kind): ...", "it does not set `model`"),
        ("from trainop.kinds.jax import JAX as Broken", "another kind is already named JAXJob"),
    ],
)
def test_a_broken_kind_is_reported_with_its_package(tmp_path, source, reason):
    (tmp_path / "broken.py").write_text(source)
    (info := tmp_path / "broken_kind-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken-kind\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[trainop.kinds]\nbroken = broken:Broken\n")
    expected = f"the kind broken:Broken cannot be used: {reason}. Fix or uninstall broken-kind"

    for words in (["crd"], []) if "absent" in source else (["crd"],):
        ended = subprocess.run(
            [sys.executable, "-m", "operator", *words],
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert ended.returncode != 0
        assert ended.stderr == f"error: {expected}\n"
