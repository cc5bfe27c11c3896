"""Writes the benchmark's figures into the performance page, its chart and the README.

    python -m tools.performance_page build/bench.json

A page has `<!-- bench: ROW... -->` and `<!-- /bench -->` around each table. In place of rows,
`headlines` stands for the headline figures, and `method` for the machine and the peers.
"""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs/performance.md", ROOT / "README.md")
_PART = re.compile(r"(<!-- bench: (.*?) -->\n).*?(<!-- /bench -->)", re.DOTALL)


def table(figures: Iterable[dict[str, Any]], *, brief: bool = False) -> str:
    rows = [("Workload", "Measured", "Target", "Detail"), ("---",) * 4]
    for figure in figures:
        value, limit, unit = figure["value"], figure["limit"], figure["unit"]
        digits = 0 if value is None or value % 1 == 0 or value > 20 else 2
        measured = "n/a" if value is None else f"{value:,.{digits}f} {unit}".strip()
        missed = None not in (value, limit) and value > limit
        target = "" if limit is None else f"{limit:,}{', **missed**' * missed}"
        rows.append((figure["name"], measured, target, figure["remark"]))
    lines = (f"| {' | '.join(row[:2] if brief else row)} |\n" for row in rows)
    return re.sub(r"(?<=\d) x ", " \N{MULTIPLICATION SIGN} ", "".join(lines))


def filled(page: str, results: dict[str, Any]) -> str:
    """Return the page with each marked part written anew."""
    rows = results["rows"]

    def part(found: re.Match[str]) -> str:
        if found[2] == "method":
            text = "".join(f"- {name}: {value}\n" for name, value in results["method"].items())
        elif found[2] == "headlines":
            text = table((f for row in rows.values() for f in row if f["headline"]), brief=True)
        else:
            text = table(figure for name in found[2].split() for figure in rows[name])
        return f"{found[1]}{text}{found[3]}"

    return _PART.sub(part, page)


def main(output: Path) -> None:
    from tools.chart import draw  # It needs matplotlib, which only the benchmark installs.

    results = json.loads(output.read_text())
    try:
        texts = {page: filled(page.read_text(), results) for page in PAGES}
    except KeyError as error:
        sys.exit(f"{output} lacks the row {error}: the page takes all its figures from one run")
    for page, text in texts.items():
        page.write_text(text)
    draw(results, ROOT / "docs/performance.svg")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
