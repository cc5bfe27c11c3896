import json
from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.jobs import pytorch_job, stamp
from tests.support.logs import raised
from tests.support.world import START, World
from trainop.jobs.model import history
from trainop_api import Failure


def restarted(times):
    world = World(pytorch_job(failurePolicy={"restartScope": "Gang"}))
    for number in range(times):
        world.launch(bound=True)
        world.logs["j-worker-0"] = raised(f"ValueError: bug {number}")
        world.exit("j-worker-0", 1)
        world.settle()
        world.wait(2)
        world.reap()
        world.wait(400)
    return world


def test_an_incident_is_recorded_with_the_time_at_which_the_job_ran_again():
    world = restarted(1)
    assert world.status["currentReason"] == "Error"
    assert "recoveredAt" not in world.status["history"][0]

    world.launch()

    assert world.status["history"] == [
        {
            "number": 1,
            "attempt": 0,
            "failedAt": stamp(START),
            "recoveredAt": stamp(START + timedelta(seconds=402)),
            "pod": "j-worker-0",
            "node": "node-of-j-worker-0",
            "category": "Exception",
            "message": "ValueError: bug 0",
        }
    ]
    assert "currentReason" not in world.status


def test_the_first_and_the_newest_nine_are_kept():
    kept = restarted(13).status["history"]

    assert [each["number"] for each in kept] == [1, *range(5, 14)]
    assert [each["attempt"] for each in kept] == [0, *range(4, 13)]


@pytest.mark.parametrize("character", ["x", "<", "\x1b", "é", "😀", '"'])
def test_the_longest_history_is_within_8_kib_as_the_api_server_stores_it(character):
    failure = Failure(
        pod="p" * 63,
        node="n" * 253,
        category="HostOutOfMemory",
        summary=character * 999,
        time=START,
    )
    records = ()
    for _ in range(12):
        records = history.recovered(history.appended(records, failure, 2**31 - 1), START)

    stored = json.dumps([each.to_wire() for each in records], separators=(",", ":"))
    assert 7000 < len(stored.replace("<", r"\u003c")) <= 8192


def test_a_job_that_succeeds_shows_no_reason_but_keeps_its_last_failure():
    world = restarted(1)
    world.exit("j-master-0", 0)
    world.settle()

    assert (world.states[-1], world.status.get("currentReason")) == ("Succeeded", None)
    assert world.status["lastFailure"]["reason"] == "Error"


def test_a_container_in_a_crash_loop_has_not_recovered():
    world = World(pytorch_job()).launch()
    status = jobs.restarted(1, at=world.now)
    status["containerStatuses"][0]["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    world.report("j-worker-0", status)
    world.settle()

    assert world.status["currentReason"] == "CrashLoopBackOff"
    assert "recoveredAt" not in world.status["history"][0]


@pytest.mark.parametrize(("restart", "reason"), [("Never", "Error"), ("ExitCode", None)])
def test_a_job_from_a_release_with_no_history_gets_its_reason(restart, reason):
    world = World(pytorch_job(restart=restart)).launch()
    world.exit("j-worker-0", 137)
    world.launch()
    del world.status["history"]
    world.status.pop("currentReason", None)

    world.settle()

    assert world.status.get("currentReason") == reason


def test_a_crash_that_is_seen_before_and_after_its_restart_is_one_incident():
    world = World(pytorch_job()).launch()
    for count in (1, 2):
        world.report("j-worker-0", jobs.restarted(count, at=START))
        world.settle()

    assert (world.counts, len(world.status["history"])) == ((2, 2), 1)
