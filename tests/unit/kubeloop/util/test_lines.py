import io

from hypothesis import given
from hypothesis import strategies as st

from kubeloop import LineSplitter

CHUNKS = st.lists(st.text("ab\r\n", max_size=8).map(str.encode))


def split(chunks, limit=None):
    splitter = LineSplitter(limit)
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    return [*lines, rest] if (rest := splitter.flush()) else lines


@given(CHUNKS)
def test_the_lines_do_not_depend_on_the_chunks(chunks):
    assert split(chunks) == io.BytesIO(b"".join(chunks)).readlines()


@given(CHUNKS, st.integers(1, 10))
def test_a_limit_bounds_the_length_and_loses_nothing(chunks, limit):
    lines = split(chunks, limit)
    assert b"".join(lines) == b"".join(chunks)
    assert all(len(line) < limit + max(map(len, chunks)) for line in lines)


def test_a_line_is_cut_once_it_reaches_the_limit():
    assert split([b"ab", b"cd", b"e\nf"], limit=4) == [b"abcd", b"e\n", b"f"]
