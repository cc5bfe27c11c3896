"""Finds errors that come with no traceback: from C++, the dynamic loader or a shell."""

import re
from collections.abc import Iterator, Sequence

from trainop.jobs.diagnosis.errors import Error, Fate, is_old
from trainop.jobs.diagnosis.lines import Line
from trainop.jobs.diagnosis.patterns import match_category
from trainop_api import FailureCategory

# An uncaught C++ exception, or a record at the FATAL level of glog or absl.
_FATAL = re.compile(r" *what\(\): +|(?=\[?F\d{3,4} \d|[\d-]{10} [\d:.]{8,20}: F )")
_HARMLESS = re.compile(r"^\[?[IW]\d{0,4} |: [IW] |(?i:warning)|\bINFO\b")
_DETAILS = 5


def native_errors(lines: Sequence[Line]) -> Iterator[Error]:
    """Yield each abort, and each other line near the end that has a known message."""
    for position, line in enumerate(lines):
        if fatal := _FATAL.match(line.text):
            text = line.text[fatal.end() :] or line.text.strip()
            following = lines[position + 1 : position + 1 + _DETAILS]
            details = [each.text for each in following if each.process == line.process]
            category = match_category("\n".join([text, *details]))
            yield Error(line._replace(text=text), Fate.ABORT, category or FailureCategory.EXCEPTION)
            continue
        if is_old(line, Fate.ASIDE) or line.text[0].isspace() or _HARMLESS.search(line.text):
            continue
        if category := match_category(line.text):
            yield Error(line, Fate.ASIDE, category)
