"""Gathers the code that travels with a script: the script itself, or a folder around it."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trainop.errors import UserError
from trainop.files.ignored import ignored_in
from trainop.files.limits import MIB
from trainop.files.reading import file_error, printable
from trainop.jobs.render.events import some_of

MAX_BYTES = MIB
"""What the API server lets a ConfigMap hold."""
MAX_FILES = 1000
"""Every pod lists them all."""

_MAX_VISITED = 20 * MAX_FILES
_NAMED = 5
_REMEDY = (
    "Add what the job does not need to .gitignore, or give --code a smaller folder. Data and "
    "models belong on a volume (--claim), and libraries in the image"
)


class CodeFile(NamedTuple):
    content: bytes
    is_executable: bool


@dataclass(frozen=True)
class Code:
    script: str
    files: Mapping[str, CodeFile]
    """By their paths from the job's working directory."""
    left_behind: Mapping[str, list[str]] = field(default_factory=dict)
    """Paths by the reason."""

    def summary(self) -> list[str]:
        """Return a line about what is sent, and one for each reason to leave something behind."""
        total = byte_size(sum(len(each.content) for each in self.files.values()))
        count = f"{len(self.files)} file{'s' * (len(self.files) > 1)}"
        names = sorted(self.files, key=lambda name: name != self.script)
        return [
            f"Code: {count}, {total}: {_some_of(names)}",
            *(f"Left behind, {why}: {_some_of(paths)}" for why, paths in self.left_behind.items()),
        ]


def gather(script: Path, folder: Path | None) -> Code:
    """Read the script and all of `folder` that may travel. Raises `UserError`.

    Paths are kept as they are from the current folder, so that a relative path in an argument means
    the same on a cluster. Code from elsewhere begins at its own folder.
    """
    if not script.is_file():
        raise file_error(script, ["there is no such file"])
    if folder and not folder.is_dir():
        raise UserError(printable(f"--code: {folder} is not a folder"))
    place = script.parent.resolve() / script.name
    root = folder.resolve() if folder else place.parent
    if not place.is_relative_to(root):
        raise UserError(printable(f"{script} is not in the folder {folder} that --code names"))
    base = Path.cwd() if root.is_relative_to(Path.cwd()) else root
    if any(part.startswith(".") for part in root.relative_to(base).parts):
        base = root
    if any(part.startswith(".") for part in place.relative_to(base).parts):
        raise file_error(script, ["hidden files and folders are not sent: rename or move it"])
    walk = _Walk(root, base, place)
    paths = {place: place, **(walk.files() if folder else {})}
    sources = {path.relative_to(base).as_posix(): source for path, source in sorted(paths.items())}
    _check_limits({name: source.stat().st_size for name, source in sources.items()})
    for name in sources:
        if not name.isprintable():
            raise file_error(name, ["a name must be printable UTF-8 text: rename or ignore it"])
    files = {n: CodeFile(s.read_bytes(), os.access(s, os.X_OK)) for n, s in sources.items()}
    return Code(place.relative_to(base).as_posix(), files, walk.left_behind)


class _Walk:
    def __init__(self, root: Path, base: Path, script: Path) -> None:
        self._root, self._base, self._script = root, base, script
        self._links: list[Path] = []
        self._visited = 0
        self.left_behind: dict[str, list[str]] = {}

    def files(self) -> dict[Path, Path]:
        """Map each path that travels to the file with its content.

        A link travels as a copy, and only if its target does. It could otherwise reach a secret.
        """
        plain = list(self._below(self._root, ignored_in(self._root)))
        found = {path: path for path in plain}
        for link in self._links:
            target = Path(os.path.realpath(link))
            inside = [] if link.is_relative_to(target) else plain
            copies = {link / p.relative_to(target): p for p in inside if p.is_relative_to(target)}
            found |= copies
            if not copies:
                self._leave(link, "as links to what is not sent")
        return found

    def _below(self, folder: Path, ignored: set[Path]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            self._visited += 1
            if self._visited > _MAX_VISITED:
                where = printable(f"such as those in {folder}")
                raise UserError(f"the code has over {MAX_FILES:,} files, {where}. {_REMEDY}")
            if path.name in ("__pycache__", ".git"):
                continue
            if path.name.startswith("."):
                self._leave(path, "as hidden")
            elif path in ignored:
                self._leave(path, "as git ignores them")
            elif path.is_symlink():
                self._links.append(path)
            elif path.is_dir():
                is_repository = (path / ".git").exists()
                yield from self._below(path, ignored_in(path) if is_repository else ignored)
            elif path.is_file():
                yield path
            else:
                self._leave(path, "as they are no regular files")

    def _leave(self, path: Path, why: str) -> None:
        if path != self._script:
            name = path.relative_to(self._base).as_posix() + "/" * path.is_dir()
            self.left_behind.setdefault(why, []).append(name)


def _check_limits(sizes: Mapping[str, int]) -> None:
    if (total := sum(sizes.values())) > MAX_BYTES:
        largest = Counter(sizes).most_common(_NAMED)
        lines = "".join(f"  {byte_size(size):>9}  {printable(name)}\n" for name, size in largest)
        problem = f"the code is {total:,} bytes, and a ConfigMap holds {MAX_BYTES:,} (1 MiB)"
        raise UserError(f"{problem}. The largest files:\n{lines}{_REMEDY}")
    if len(sizes) > MAX_FILES:
        fullest = Counter(name.rpartition("/")[0] or "." for name in sizes).most_common(_NAMED)
        lines = "".join(f"  {count:>9,}  {printable(name)}/\n" for name, count in fullest)
        problem = f"the code has {len(sizes):,} files, and the limit is {MAX_FILES:,}"
        raise UserError(f"{problem}. The fullest folders:\n{lines}{_REMEDY}")


def byte_size(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    return f"{size / 1024:.1f} KiB" if size < MIB else f"{size / MIB:.1f} MiB"


def _some_of(names: list[str]) -> str:
    return printable(some_of(names, shown=_NAMED))
