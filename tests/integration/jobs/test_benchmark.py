"""The benchmark takes any operator's command line, as the manual shows."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.docs import blocks

ROOT = Path(__file__).parents[3]


async def test_the_manuals_command_measures_the_operator_that_it_names(tmp_path):
    (command,) = (each for each in blocks("docs/performance.md", "sh") if "--operator" in each)
    output = tmp_path / "figures.json"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    small = f"{command.strip()} --shrink 64 --runs 1 --json {shlex.quote(str(output))}"

    await asyncio.to_thread(
        subprocess.run, small, shell=True, check=True, cwd=ROOT, env=os.environ | {"PATH": path}
    )

    seconds = json.loads(output.read_text())["rows"]["one-large"][0]["samples"]
    assert len(seconds["operator"]) == len(seconds["floor"]) == 1
    assert min(*seconds["operator"], *seconds["floor"]) > 0
