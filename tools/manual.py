"""Copies the manual to `build/docs`, with a page for each file outside `docs` that it links to.

The pages also have to read well in a checkout, so they link to such files by their real paths.
"""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parent.parent
STAGED = ROOT / "build/docs"
_TOP_LEVEL = ("CHANGELOG.md", "CONTRIBUTING.md")
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")


def _site_path(path: str) -> str:
    return path if path in _TOP_LEVEL else f"source/{path}.md"


def _page_of(path: str) -> str:
    text = (ROOT / path).read_text()
    if path in _TOP_LEVEL:
        return text.replace("](docs/", "](")
    header = "---\nsearch: {exclude: true}\nhide: [navigation, toc]\n---"
    return f"{header}\n# `{path}`\n\n````{Path(path).suffix[1:]}\n{text}````\n"


def main() -> None:
    shutil.rmtree(STAGED, ignore_errors=True)
    shutil.copytree(ROOT / "docs", STAGED)
    linked = set()
    for page in STAGED.glob("*.md"):
        linked.update(_OUTSIDE.findall(text := page.read_text()))
        page.write_text(_OUTSIDE.sub(lambda link: f"]({_site_path(link[1])}", text))
    for path in linked:
        target = STAGED / _site_path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(_page_of(path))


if __name__ == "__main__":
    main()
