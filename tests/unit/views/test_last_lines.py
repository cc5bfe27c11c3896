import asyncio
from collections import Counter

import pytest

from kubeloop import Forbidden, NotFound
from tests.support.reports import NOW, exited, job, pod
from trainop.views.last_lines import (
    LONGEST_TEXT,
    READ_BYTES,
    READS_AT_ONCE,
    READS_AT_ONCE_ON_A_NODE,
    LastLineReader,
    Limits,
    last_text,
)
from trainop.views.ranks import LastLine

PATIENT = Limits(seconds=600, seconds_each=600)


class Logs:
    """Answers for logs with `answer(pod)`: its lines, an error, or None for a dead node."""

    def __init__(self, answer=lambda _: [b"step 1\n"]):
        self.answer, self.asked, self.open, self.most_open = answer, Counter(), 0, 0

    async def logs(self, name, namespace, container, *, timestamps, tail_lines, limit_bytes):
        assert (namespace, container, limit_bytes) == ("ns", "pytorch", READ_BYTES)
        self.asked[name] += 1
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        await asyncio.sleep(0)
        self.open -= 1
        if (lines := self.answer(name)) is None:
            await asyncio.Future()
        if isinstance(lines, Exception):
            raise lines
        for line in lines[-tail_lines:]:
            yield f"{NOW.isoformat()} ".encode() * timestamps + line


def workers(count, per_node=8):
    return [pod(f"worker-{index}", node=f"gpu-{index // per_node}") for index in range(count)]


async def read(logs, pods, limits=PATIENT, state="Running"):
    reader = LastLineReader(logs, limits)
    await reader.read(job(len(pods), state), pods)
    return reader


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (b"", ""),
        (b"one\ntwo\n \n\n", "two"),
        (b"\r 10%\r 20%\r 30%", "30%"),
        (b"10%\r20%\r   \r\n", "20%"),
        (b"\r 10% |#|" * 2000 + b"\r 20% |##|\r 3", "20% |##|"),
        (b"\x1b[31mred\x1b[0m \x07\xff\n\x1b[A", r"red \x07\xff"),
        (b"x" * 20000, "x" * LONGEST_TEXT),
    ],
    ids=["empty", "blank", "bar", "cleared bar", "cut bar", "codes", "long"],
)
def test_the_last_text_is_what_a_terminal_would_show_last(output, text):
    assert last_text(output) == text


async def test_each_running_rank_has_a_line_or_a_reason_why_not():
    answers = {
        "j-worker-0": [b"step 1\n", b"\n"],
        "j-worker-1": [],
        "j-worker-2": NotFound("it is gone"),
    }
    pods = [*workers(3), pod("worker-3", exited(0)), pod("worker-4", owner="an earlier job")]
    lines = (await read(Logs(answers.__getitem__), pods)).lines
    spoke = lines.pop("worker-0")
    assert (spoke.text, spoke.time) == ("step 1", NOW)
    assert lines == {"worker-1": LastLine(), "worker-2": LastLine(error="it is gone")}


async def test_a_job_that_has_ended_is_not_read():
    logs = Logs()
    await read(logs, workers(3), state="Failed")
    assert not logs.asked


async def test_a_thousand_ranks_cost_a_limited_number_of_reads_that_cover_every_node():
    logs, pods = Logs(), workers(1000)
    lines = (await read(logs, pods)).lines
    assert (logs.asked.total(), logs.most_open) == (Limits().logs, READS_AT_ONCE)
    assert len({each.spec.node_name for each in pods if each.metadata.uid in lines}) == 125


async def test_a_dead_node_costs_one_round_of_reads_and_hides_no_other_rank():
    dead = {f"j-worker-{index}" for index in range(100)}
    logs = Logs(lambda name: None if name in dead else [b"step 1\n"])
    lines = (await read(logs, workers(110, 100), PATIENT._replace(seconds_each=0.5))).lines
    assert len(dead & logs.asked.keys()) == READS_AT_ONCE_ON_A_NODE
    outcomes = Counter(each.text or each.error for each in lines.values())
    assert outcomes == {"step 1": 10, "its node did not answer": 100}


async def test_when_the_time_is_up_what_was_read_is_kept():
    logs = Logs(lambda name: [b"step 1\n"] if name == "j-worker-0" else None)
    assert list((await read(logs, workers(3), PATIENT._replace(seconds=0.5))).lines) == ["worker-0"]


async def test_a_missing_permission_is_noted_once_and_ends_the_reading():
    logs, pods = Logs(lambda _: Forbidden("no")), workers(200)
    reader = await read(logs, pods)
    await reader.read(job(200), pods)
    assert (reader.lines, reader.missing_permissions) == ({}, ["get pods/log"])
    assert logs.asked.total() <= READS_AT_ONCE
