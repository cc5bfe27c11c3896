"""Lend the virtual environment a PyTorch that is already installed, to spare a large download.

Run with the environment's Python, given the Python that it was made from. Exits 1, after a
warning about the download, if neither has the version that the samples are tested with.
"""

import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

FIND = """
import importlib.metadata as metadata
torch, numpy = metadata.distribution("torch"), metadata.distribution("numpy")
print(torch.version.partition("+")[0], torch.locate_file(""), numpy.locate_file(""), sep="\\n")
"""


def installed_folders(python: str, version: str) -> list[str]:
    """Return the folders from which `python` imports that PyTorch and NumPy, if it does."""
    found = subprocess.run([python, "-c", FIND], capture_output=True, text=True, check=False)
    lines = found.stdout.splitlines()
    return lines[1:] if lines[:1] == [version] else []


def main(base_python: str) -> int:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    wanted = map(Requirement, project["optional-dependencies"]["demo"])
    pin = next(r for r in wanted if r.name == "torch" and (not r.marker or r.marker.evaluate()))
    version = str(pin.specifier).removeprefix("==")
    if installed_folders(sys.executable, version):
        return 0
    if folders := installed_folders(base_python, version):
        print(f"Using the PyTorch {version} in {folders[0]}")
        # These come last on the search path, so the environment's own packages still win.
        Path(sysconfig.get_path("purelib"), "torch-reused.pth").write_text("\n".join(folders))
        return 0
    print(
        f"Installing PyTorch {version}. On Linux its default build is a download of several GB.\n"
        "The CPU build is far smaller and is enough here. To use it, stop now, install it into\n"
        f"{sys.prefix} as PyTorch's installation guide says, and run make again.",
        flush=True,
    )
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
