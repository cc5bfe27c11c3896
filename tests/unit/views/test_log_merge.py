import contextlib
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop import Unreachable
from trainop.views.log_merge import merged
from trainop.views.rank_log import Line


def line(second, rank, text=b""):
    return Line(datetime.fromtimestamp(second, UTC), rank, text)


async def log_of(lines):
    for each in lines:
        yield each


@given(st.lists(st.lists(st.integers(0, 20), max_size=70), max_size=6), st.integers(0, 6))
async def test_lines_come_in_order_of_time_and_then_of_rank(seconds, max_open):
    logs = [
        [line(second, rank, b"%d" % number) for number, second in enumerate(sorted(each))]
        for rank, each in enumerate(seconds)
    ]
    expected = sorted((each for log in logs for each in log), key=lambda each: each.time)
    assert [each async for each in merged([log_of(log) for log in logs], max_open)] == expected


async def test_the_first_line_needs_one_line_of_each_log_and_stopping_closes_them():
    read, closed = [], []

    async def log(rank):
        try:
            for second in range(1000):
                read.append(rank)
                yield line(second, rank)
        finally:
            closed.append(rank)

    logs = [log(0), log(1)]
    async with contextlib.aclosing(merged(logs)) as lines:
        assert await anext(lines) == line(0, 0)
    assert read == sorted(closed) == [0, 1]


@pytest.mark.parametrize("max_open", [1, 4])
async def test_long_logs_are_not_held_in_memory(max_open):
    logs = [log_of(line(n, rank, bytes(20_000)) for n in range(800)) for rank in range(4)]
    total = 0
    tracemalloc.start()
    try:
        async for each in merged(logs, max_open):
            total += len(each.text)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == 64_000_000
    assert peak < total / 4


async def test_an_error_in_a_downloaded_log_is_raised():
    async def failing():
        raise Unreachable("the connection was lost")
        yield

    with pytest.raises(Unreachable):
        await anext(merged([failing()], max_open=0))
