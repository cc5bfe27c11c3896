"""The code in the manual, for the tests that run it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """Return the fenced blocks in one language of a page, named from the repository's root."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text())
