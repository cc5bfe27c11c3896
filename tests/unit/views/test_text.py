import io
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from trainop.views.console import log_line
from trainop.views.text import safe_line


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m\n", "red"),
        ("\x1b]52;c;aGk=\x07", r"\x1b]52;c;aGk=\x07"),
        ("10%\r50%\r100%\r\n", "100%"),
        ("a\x08b\x9b2J", r"a\x08b\x9b2J"),
        ("abc\u202edef", r"abc\u202edef"),
        ("損失\t0.5 █", "損失\t0.5 █"),
    ],
)
def test_a_line_is_made_safe_to_print(text, shown):
    assert safe_line(text) == shown


@given(st.binary() | st.text("\x1b[];m0\r\n\x9b\x07a").map(str.encode))
def test_no_control_code_survives(output):
    text = log_line(0, output).plain
    assert text.startswith("[rank 0] ")
    assert not [each for each in text if unicodedata.category(each) == "Cc" and each != "\t"]


def test_markup_and_emoji_codes_stay_as_written():
    console = Console(file=io.StringIO(), width=100)
    console.print(log_line(1, b"[link=x][bold]:fire:[/oops]", job="j", container="side"))
    assert console.file.getvalue() == "[j rank 1 side] [link=x][bold]:fire:[/oops]\n"
