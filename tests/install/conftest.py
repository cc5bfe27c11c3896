import sys

import pytest

from tests.install.environments import run
from tests.support.docs import ROOT


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """It is built by way of the source archive, which shows that that is complete too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=ROOT)
    [built] = folder.glob("*.whl")
    return built
