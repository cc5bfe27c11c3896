"""What a pod says on its report port is the tenant's, and cannot harm the operator."""

import asyncio
import contextlib
import json
from datetime import UTC, datetime, timedelta

import pytest

from kubeloop.envtest import eventually
from trainop.jobs.reconcile.supervisor_link import SupervisorLink, read_report

NOW = datetime(2026, 1, 1, tzinfo=UTC)
GOOD = {"version": 1, "uid": "pod", "attempt": 0, "state": "running", "watchedSeconds": 1}


def line(**changes):
    return json.dumps(GOOD | changes).encode() + b"\n"


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        b"HTTP/1.1 400 Bad Request\r\n",
        b"\xff\n",
        line(uid="another pod with this address"),
        line(version=2),
        line(state="paused"),
        line(reason="any text"),
        line(exitCode=2**40),
        line(quietSeconds=1e300),
        line(watchedSeconds=-1),
    ],
)
def test_anything_but_this_pods_report_is_refused(bad):
    with pytest.raises(ValueError):
        read_report(bad, "pod", NOW, None)


def test_a_later_supervisor_may_add_fields():
    assert read_report(line(gpus=8), "pod", NOW, None).state == "running"


def test_an_exit_keeps_its_time_from_one_heartbeat_to_the_next():
    first = read_report(line(exitCode=1, exitedSecondsAgo=3), "pod", NOW, None)
    later = read_report(line(exitCode=1, exitedSecondsAgo=3.2), "pod", NOW, first)
    assert first.exited_at == later.exited_at == NOW - timedelta(seconds=3)


async def test_it_dials_again_after_nonsense_and_wakes_the_job_only_for_news():
    replies = [b"x" * 100_000, line() + line(watchedSeconds=2) + line(state="stopped")]
    heard = []

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            writer.write(replies.pop(0))
            heard.append(await reader.read())

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        states = []
        link = SupervisorLink(
            "pod",
            server.sockets[0].getsockname(),
            lambda: NOW,
            lambda: states.append(link.contact.report.state),
        )
        task = asyncio.create_task(link.run(asyncio.Semaphore()))
        await eventually(lambda: "stopped" in states)
        link.close()
        await asyncio.wait([task])
        await eventually(lambda: heard)
    assert (states, set(heard)) == (["running", "stopped"], {b""})
