"""Empty virtual environments, and commands that cannot see the checkout."""

import os
import subprocess
import sys

from tests.support.docs import ROOT

INSTALL = ("install", "--quiet", "--constraint", ROOT / "constraints.txt")


def run(*words, cwd, code=0):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def environment_with(source, folder):
    """Return the `bin` folder of a new environment into which `source` is installed."""
    run(sys.executable, "-m", "venv", folder / "venv", cwd=ROOT)
    scripts = folder / "venv" / "bin"
    run(scripts / "pip", *INSTALL, source, cwd=folder)
    return scripts
