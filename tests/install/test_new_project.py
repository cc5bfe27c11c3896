"""`python -m kubeloop new`, from the built wheel, as the manual's first page has it."""

import re
import shutil
import sys

import pytest

from tests.install.environments import INSTALL, environment_with, run
from tests.support.docs import blocks

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    return environment_with(wheel, tmp_path_factory.mktemp("new"))


@pytest.fixture(scope="module")
def written(scripts):
    folder = scripts.parent.parent
    run(scripts / "python", "-m", "kubeloop", "new", "guest-book", cwd=folder)
    run(scripts / "pip", *INSTALL, "--editable", ".[dev]", cwd=folder / "guest-book")
    return folder / "guest-book"


@pytest.fixture
def project(written, tmp_path):
    """A copy to edit."""
    return shutil.copytree(written, tmp_path / "guest-book")


def passes_its_checks(scripts, project, tests):
    assert f"{tests} passed" in run(scripts / "pytest", cwd=project)
    run(scripts / "ruff", "check", cwd=project)
    run(scripts / "ruff", "format", "--check", cwd=project)
    run(scripts / "mypy", cwd=project)


def test_it_passes_its_own_checks_as_it_stands(scripts, project):
    passes_its_checks(scripts, project, tests=4)


def test_it_passes_them_after_the_changes_of_the_manual(scripts, project):
    for diff in blocks("docs/first-controller.md", "diff"):
        path, *lines = diff.splitlines(keepends=True)
        old, new = (
            "".join(line[1:] or "\n" for line in lines if line[0] != other) for other in "+-"
        )
        file = project / path.split()[-1]
        assert old in file.read_text(), old
        file.write_text(file.read_text().replace(old, new))
    manifests = run(scripts / "python", "-m", "guest_book.manifests", cwd=project)
    (project / "install.yaml").write_text(manifests)
    passes_its_checks(scripts, project, tests=5)


def test_both_type_checkers_find_a_wrong_status_and_a_misspelt_field(scripts, project):
    file = project / "guest_book/controller.py"
    text = file.read_text().replace("api.Status(conditions=conditions)", "obj.spec")
    file.write_text(text.replace(", data={", ", date={"))
    wrong = {
        str(n)
        for n, line in enumerate(file.read_text().splitlines(), 1)
        if re.search("set_status|date=", line)
    }

    by_mypy = run(scripts / "mypy", cwd=project, code=1)
    pyright = (sys.executable, "-m", "pyright", "--pythonpath", scripts / "python", "guest_book")
    by_pyright = run(*pyright, cwd=project, code=1)

    assert set(re.findall(r"\.py:(\d+): error", by_mypy)) == wrong
    assert set(re.findall(r"\.py:(\d+):\d+ - error", by_pyright)) == wrong
