"""Asks git which files of a folder it ignores."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from trainop.errors import UserError
from trainop.files.reading import printable

_LIST = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def ignored_in(folder: Path) -> set[Path]:
    """Return the ignored files, and the folders that are ignored whole.

    A folder that is in no repository, or that its repository ignores, is asked about as if it were
    one of its own. Its `.gitignore` files count all the same.
    """
    in_repository = any((each / ".git").exists() for each in (folder, *folder.parents))
    if shutil.which("git") is None:
        if in_repository or (folder / ".gitignore").exists():
            raise UserError(printable(f"{folder}: install git, which knows what to leave out"))
        return set()
    if in_repository and _git(folder, "check-ignore", ".", allowed=(0, 1)) == b"":
        listed = _git(folder, *_LIST)
    else:
        with tempfile.TemporaryDirectory() as empty:
            _git(Path(empty), "init", "--bare", "--quiet")
            listed = _git(folder, f"--git-dir={empty}", "--work-tree=.", *_LIST)
    return {folder / os.fsdecode(name) for name in listed.split(b"\0") if name}


def _git(folder: Path, *arguments: str, allowed: tuple[int, ...] = (0,)) -> bytes:
    # A git hook that calls us has set variables that name its own repository.
    own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in own}
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
    if done.returncode not in allowed:
        why = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UserError(printable(f"{folder}: git cannot say what it ignores: {why}"))
    return done.stdout
