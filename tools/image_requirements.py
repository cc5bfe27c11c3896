"""Print the dependencies that the image needs: all but those of the local cluster."""

import re
import tomllib
from pathlib import Path

LOCAL_CLUSTER = {"filelock", "platformdirs", "py-rattler"}

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if re.split(r"[^\w.-]", requirement)[0] not in LOCAL_CLUSTER:
        print(requirement)
