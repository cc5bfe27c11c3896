"""Print constraints that pin each dependency to the oldest version that `pyproject.toml` allows."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    name, oldest = requirement.split(">=")
    print(f"{name}=={oldest}")
