"""The researcher's first page, by its own script and command."""

import re
import shlex

import pytest

from tests.support.docs import blocks
from tests.support.local import output_of

pytestmark = pytest.mark.slow

PAGE = "docs/first-job.md"


async def test_it_crashes_resumes_and_succeeds(tmp_path):
    [script], [shown] = blocks(PAGE, "python"), blocks(PAGE, "text")
    [command] = (block for block in blocks(PAGE, "sh") if block.startswith("trainop run"))
    (tmp_path / "train.py").write_text(script)

    output = await output_of(*shlex.split(command)[1:], cwd=tmp_path)

    assert re.search(".*".join(map(re.escape, shown.splitlines())), output, re.DOTALL), output
