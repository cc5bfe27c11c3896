import asyncio

import pytest

from trainop.local.logs import ContainerLog


@pytest.mark.parametrize("tail", [0, 1, 2, 7000, 19_999, 20_000, 20_001, 2**63 - 1])
async def test_a_tail_is_the_last_lines_however_many_blocks_they_span(tmp_path, tail):
    lines = [b"line %d\n" % number for number in range(20_000)]
    output, log = asyncio.StreamReader(), ContainerLog(tmp_path / "log")
    output.feed_data(b"".join(lines))
    output.feed_eof()
    await log.record(output, lambda _: None)

    chunks = [chunk async for chunk in log.read(tail_lines=tail)]

    assert b"".join(chunks) == b"".join(lines[max(len(lines) - tail, 0) :])
