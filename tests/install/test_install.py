"""The package as a user installs it, into an empty environment. Run by `make test-install`."""

import sys

import pytest
import yaml

from tests.install.environments import environment_with, run
from tests.support.docs import ROOT
from tests.support.local import by_rank, shell_job

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, wheel, tmp_path_factory):
    """The `bin` folder of an environment that holds the package and nothing else."""
    source = wheel if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    return environment_with(source, tmp_path_factory.mktemp(request.param))


def test_crd_works_from_any_folder_and_under_every_name(scripts, tmp_path):
    printed = run(scripts / "python", "-m", "operator", "crd", cwd=tmp_path)
    names = [crd["metadata"]["name"] for crd in yaml.load_all(printed, yaml.CSafeLoader)]
    assert "pytorchjobs.kubeflow.org" in names
    assert run(scripts / "python", "-m", "operator", "crd", cwd=ROOT) == printed
    assert run(scripts / "kubectl-trainop", "crd", cwd=tmp_path) == printed


def test_run_uses_that_environments_python(scripts, tmp_path):
    job = shell_job("python -c 'import sys; print(sys.prefix)'")
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    output = run(scripts / "python", "-m", "operator", "run", "job.yaml", cwd=tmp_path)
    assert by_rank(output) == {0: [str(scripts.parent)], 1: [str(scripts.parent)]}


def test_other_modules_still_run_inside_the_checkout(scripts, tmp_path):
    run(scripts / "python", "-m", "venv", "--without-pip", tmp_path / "inner", cwd=ROOT)
    assert (tmp_path / "inner" / "pyvenv.cfg").exists()
    script = "import operator; print(operator.add(1, 2), hasattr(operator, '__path__'))"
    assert run(scripts / "python", "-c", script, cwd=ROOT) == "3 False\n"
    collected = run(sys.executable, "-m", "pytest", "--collect-only", "tests/unit/local", cwd=ROOT)
    assert "test_addresses.py" in collected
