"""Writes a new project from the templates."""

import importlib.metadata
import subprocess
import sys
import tempfile
from pathlib import Path

import jinja2

from kubeloop._scaffold.names import Names

_FILES = {
    ".dockerignore": "dockerignore",
    ".gitignore": "gitignore",
    "Dockerfile": "Dockerfile",
    "README.md": "README.md",
    "pyproject.toml": "pyproject.toml",
    "{package}/__init__.py": "init.py",
    "{package}/__main__.py": "main.py",
    "{package}/api.py": "api.py",
    "{package}/controller.py": "controller.py",
    "{package}/manifests.py": "manifests.py",
    "tests/test_controller.py": "test_controller.py",
}


def render(names: Names) -> dict[str, str]:
    """Return the text of each hand-editable file, by its path in the project."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("kubeloop._scaffold"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    values = {
        word: getattr(names, word)
        for word in ("name", "kind", "group", "package", "singular", "plural")
    }
    values["version"] = importlib.metadata.version("trainop")
    return {
        path.format(**values): templates.get_template(f"{template}.jinja").render(values)
        for path, template in _FILES.items()
    }


def write(names: Names, folder: Path) -> None:
    """Create the project as `folder`, whole or not at all. Raise `OSError` if that exists."""
    if folder.exists() or folder.is_symlink():
        raise FileExistsError(f"{folder} exists already: remove it, or choose another name")
    with tempfile.TemporaryDirectory(prefix=".kubeloop-", dir=folder.parent) as scratch:
        draft = Path(scratch, folder.name)
        for path, text in render(names).items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_text(text)
        command = [sys.executable, "-B", "-m", f"{names.package}.manifests"]
        (draft / "install.yaml").write_bytes(subprocess.check_output(command, cwd=draft))
        draft.rename(folder)
