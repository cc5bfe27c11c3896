import re
from datetime import timedelta

import pytest

from tests.support.reports import NOW, RUNNING, drawn, events, exited, incident, job, pod
from trainop.views.advice import WHILE_WAITING
from trainop.views.changes import job_changes, rank_changes
from trainop.views.ranks import LastLine
from trainop.views.report import report
from trainop_api import WaitingReason


@pytest.mark.parametrize(
    ("worker", "expected"),
    [
        (pod("worker-0", exited(137, "OOMKilled"), "Failed"), ("OOMKilled", 137)),
        (
            pod("worker-0", {"waiting": {"reason": "ErrImagePull"}}, "Pending"),
            ("ErrImagePull", None),
        ),
        (
            pod("worker-0", {"waiting": {"reason": "PodInitializing"}}, "Pending"),
            ("Starting", None),
        ),
        (pod("worker-0", {"waiting": {}}, "Failed", init=exited(2)), ("Failed", 2)),
        (pod("worker-0", owner="an earlier job"), ("NoPod", None)),
    ],
)
def test_a_rank_has_a_state_and_an_exit_code(worker, expected):
    rank = report(job(), [worker]).ranks[1]
    assert (rank.rank, rank.pod, rank.state, rank.exit_code) == (1, "j-worker-0", *expected)


def test_a_rank_that_succeeded_stays_so_without_its_pod_and_a_surplus_pod_is_listed():
    remembering = job(attempt={"roles": {"Worker": {"succeeded": "1"}}})
    ranks = report(remembering, [pod("worker-5")]).ranks
    states = [(rank.rank, rank.state) for rank in ranks]
    assert states == [(0, "NoPod"), (1, "NoPod"), (2, "Succeeded"), (6, "Running")]


def test_every_reason_to_wait_has_advice():
    assert set(WHILE_WAITING) == set(WaitingReason)


def test_a_waiting_reason_comes_with_what_to_try():
    since = NOW - timedelta(seconds=150)
    waiting = {"reason": "ImagePullBackOff", "message": "j-worker-1: not found", "since": since}
    output = drawn(report(job(waiting=waiting), []))
    assert "Waiting  ImagePullBackOff for 2m30s: j-worker-1: not found" in output
    assert "Try      Check the image's name" in output


def test_a_job_that_no_operator_has_seen_says_so():
    assert "No operator has seen this job" in drawn(report(job(state=None), []))


@pytest.mark.parametrize(("width", "height"), [(80, 24), (120, 40), (72, 20)])
def test_a_thousand_pods_fit_one_screen_with_the_troubled_ones_first(width, height):
    pods = [pod(f"worker-{index}", node=f"gpu-{index // 8}") for index in range(999)]
    pods[411] = pod("worker-411", exited(137, "OOMKilled"), "Failed")
    for index in range(500, 540):
        pods[index] = pod(f"worker-{index}", exited(1 + index % 10), "Failed")
    traceback = "  a line of the traceback, longer than most terminals are wide" * 2 + "\n"
    failure = {"pod": "j-worker-411", "reason": "OOMKilled", "message": traceback * 8 + "KeyError"}
    history = events(*((f"Reason{number}", "words " * 30) for number in range(40)))
    described = report(job(999, lastFailure=failure), [pod("master-0"), *pods], history)

    output = drawn(described, fit=True, width=width, height=height)

    assert len(output.splitlines()) < height
    assert re.search(r"RANK.*\n412 +j-worker-411 +gpu-1 +OOMKilled +0 +137", output)
    assert "Last failure  rank 412 (j-worker-411): OOMKilled" in output
    assert "KeyError" in output
    assert "Timeline" in output


def test_ranks_in_the_same_state_share_a_row():
    pods = [pod(f"worker-{index}", node=f"gpu-{index // 8}") for index in range(99) if index != 9]
    output = drawn(report(job(99), [pod("master-0"), *pods]))
    assert re.search(r"0-9,11-99 +99 pods +13 nodes +Running", output)


def test_markup_and_control_codes_from_the_cluster_are_escaped():
    hostile = "[/bold]\x1b]0;x\x07"
    status = {
        "waiting": {"reason": hostile, "message": hostile},
        "lastFailure": {"pod": hostile, "node": hostile, "reason": hostile, "message": hostile},
    }
    waiting = pod("worker-0", {"waiting": {"reason": hostile}}, node=hostile)
    described = report(job(**status), [waiting], events((hostile, hostile)))
    output = drawn(described, width=200)
    assert output.count(r"[/bold]\x1b]0;x\x07") == 10
    assert "\x1b" not in "".join(
        [output, *job_changes(None, described), *rank_changes(None, described)]
    )


def test_the_timeline_folds_consecutive_pod_events_and_adds_the_conditions():
    history = events(
        ("SuccessfulCreateService", "Created service: j-master-0"),
        ("SuccessfulCreatePod", "Created pod: j-master-0"),
        ("SuccessfulCreatePod", "Created pod: j-worker-0"),
        ("SuccessfulCreatePod", "Created pod: j-worker-1, j-worker-2, j-worker-3 and 5 more"),
        ("ExitedWithCode", "Pod: ns.j-worker-1 exited with code 1"),
        ("SuccessfulCreatePod", "Created pod: j-worker-1"),
    )
    entries = report(job(), [], history[::-1]).timeline
    assert [entry.message or entry.reason for entry in entries] == [
        "Created pod: j-master-0 (and 2 similar events)",
        "Pod: ns.j-worker-1 exited with code 1",
        "Created pod: j-worker-1",
        "Running",
    ]


def test_a_repeated_event_is_listed_at_its_first_and_last_time_and_replaces_its_condition():
    [event] = events(("Running", "It runs again."))
    times = {"first_timestamp": NOW - timedelta(hours=1), "count": 4}
    entries = report(job(), [], [event.model_copy(update=times)]).timeline
    assert [((NOW - each.time).seconds, each.count) for each in entries] == [(3600, 1), (60, 3)]


def test_a_failure_whose_event_has_expired_is_listed_once_as_a_warning():
    shared = {"reason": "OutOfLuck", "message": "It failed.", "lastTransitionTime": NOW}
    conditions = [
        {"type": "Running", "status": "False", **shared},
        {"type": "Failed", "status": "True", **shared},
    ]
    [entry] = report(job(conditions=conditions), []).timeline
    assert (entry.reason, entry.warning) == ("OutOfLuck", True)


def test_only_changes_are_printed():
    before = report(job(), [pod("master-0"), pod("worker-0")])
    failure = {"pod": "j-worker-0", "reason": "Error", "exitCode": 137}
    pods = [pod("master-0"), pod("worker-0", exited(137), "Failed")]
    after = report(job(state="Failed", lastFailure=failure), pods)

    assert [*rank_changes(before, before), *job_changes(before, before)] == []
    assert [*rank_changes(before, after), *job_changes(before, after)] == [
        "Rank 1 (j-worker-0): Failed, exit code 137",
        "Failure: rank 1 (j-worker-0): Error, exit code 137 (SIGKILL)",
        "PyTorchJob j: Failed",
    ]


RAISED = {
    "pod": "j-worker-0",
    "node": "gpu-1",
    "container": "pytorch",
    "reason": "Error",
    "exitCode": 1,
    "category": "Exception",
    "summary": "KeyError: 'label'",
    "message": '  File "train.py", line 7, in step\n' * 25 + "KeyError: 'label'",
}


def test_the_cause_of_a_failure_comes_right_after_the_state():
    history = [incident(1, 1, recovered=False)]
    output = drawn(report(job(state="Failed", lastFailure=RAISED, history=history), []))
    assert output.splitlines()[1].startswith("Cause  Exception (rank 1): KeyError: 'label'")
    assert "Last failure  rank 1 (j-worker-0) on gpu-1: Error, exit code 1" in output


@pytest.mark.parametrize("state", ["Running", "Succeeded", "Suspended", "Failed"])
def test_a_failure_that_the_job_recovered_from_is_not_given_as_the_cause(state):
    described = report(job(state=state, lastFailure=RAISED, history=[incident(1, 5)]), [])
    output = drawn(described)
    assert "Recovered from  rank 1 (j-worker-0)" in output
    assert "  Exception (rank 1): KeyError: 'label'" in output
    assert not re.search("Cause|Last failure|Fix the", output)
    assert next(job_changes(None, described)).startswith("Recovered from: rank 1")
    wire = described.to_wire()
    assert (wire["failure"]["recovered"], wire["history"][0]["rank"]) == (True, 1)


def test_a_failure_is_printed_when_it_happens_or_is_corrected_but_not_when_it_is_over():
    def at(state, failure, recovered):
        history = [incident(1, 1, recovered=recovered)]
        return report(job(state=state, lastFailure=failure, history=history), [])

    unexplained = at("Restarting", RAISED | {"category": "Unknown", "summary": None}, False)
    explained, over = at("Restarting", RAISED, False), at("Running", RAISED, True)

    assert "Cause: Unknown (rank 1)" in job_changes(None, unexplained)
    assert "Cause: Exception (rank 1): KeyError: 'label'" in job_changes(unexplained, explained)
    assert list(job_changes(explained, over)) == ["PyTorchJob j: Running"]


def test_markup_and_control_codes_in_causes_and_last_lines_are_escaped():
    hostile = "[/bold]\x1b]0;x\x07"
    failure = RAISED | {"category": hostile, "summary": hostile}
    history = [incident(1, 1, hostile, recovered=False, message=hostile, pod=hostile, node=hostile)]
    lines = {"master-0": LastLine(text=hostile, time=NOW), "worker-0": LastLine(error=hostile)}
    pods = [pod("master-0"), pod("worker-0")]
    described = report(job(lastFailure=failure, history=history), pods, last_lines=lines)
    output = drawn(described, width=200)
    assert output.count(r"[/bold]\x1b]0;x\x07") == 8
    assert "\x1b" not in "".join([output, *job_changes(None, described)])


def said(text, seconds_ago):
    return LastLine(text=text, time=NOW - timedelta(seconds=seconds_ago), age_seconds=seconds_ago)


def test_last_lines_are_listed_oldest_first_after_ranks_that_have_none():
    lines = {
        "master-0": said("step 3", 60),
        "worker-0": said("step 2", 75),
        "worker-1": LastLine(),
        "worker-2": LastLine(),
        "worker-3": LastLine(error="its node did not answer"),
    }
    output = drawn(report(job(5), map(pod, [*lines, "worker-4"]), last_lines=lines))
    assert [" ".join(line.split()) for line in output.split("\n\n")[2].splitlines()] == [
        "Last lines oldest first; 1 not read",
        "ranks 2-3 no output yet",
        "rank 4 cannot be read: its node did not answer",
        "rank 1 1m15s ago step 2",
        "rank 0 1m0s ago step 3",
    ]


@pytest.mark.parametrize("workers", [1, 3, 7, 15, 999])
@pytest.mark.parametrize("state", ["Running", "Restarting", "Failed"])
def test_any_job_fits_80_by_24_with_what_matters_most(state, workers):
    names = ["master-0", *(f"worker-{index}" for index in range(workers))]
    lines = {name: said("step 9 " * 30, 5) for name in names} | {"worker-0": said("step 2", 90)}
    history = [incident(n, 30 - n, recovered=n < 20 or state == "Running") for n in (1, 19, 20)]
    status = {"lastFailure": RAISED | {"summary": "KeyError: " + "x " * 99}, "history": history}
    if state == "Restarting":
        status["waiting"] = {"reason": "BackOff", "message": "words " * 200}
    pods = [pod(name, RUNNING if state == "Running" else exited(1)) for name in names]
    noise = events(*((f"Reason{number}", "words " * 30) for number in range(40)))

    described = report(job(workers, state, **status), pods, noise, last_lines=lines)
    output = drawn(described, fit=True)

    assert 20 < len(output.splitlines()) < 24
    assert max(map(len, output.splitlines())) <= 80
    assert output.startswith(f"PyTorchJob ns/j  {state}")
    assert "Exception (rank 1): KeyError" in output
    assert "rank 1: KeyError: 20" in output
    assert ("1m30s ago  step 2" if state == "Running" else "  KeyError: 'label'") in output


@pytest.mark.parametrize(
    ("state", "ready", "label"),
    [
        ("Failed", 0, "Last failure"),
        ("Running", 2, "Last failure"),
        ("Running", 3, "Recovered from"),
        ("Succeeded", 0, "Recovered from"),
    ],
)
def test_a_failure_with_no_category_and_no_history_keeps_its_traceback(state, ready, label):
    failure = RAISED | {"category": None, "summary": None}
    stored = job(state=state, lastFailure=failure, readyReplicas=ready, wantedReplicas=3)
    output = drawn(report(stored, []), fit=True)
    assert f"{label}  rank 1 (j-worker-0) on gpu-1: Error, exit code 1\n    File" in output
    assert "  KeyError: 'label'" in output
    assert "Cause" not in output


def test_what_a_job_holds_is_counted_up_to_now():
    gpus = {"nvidia.com/gpu": {"held": 8, "startingSeconds": 5400}}
    held = {"resources": gpus, "activity": "Training", "since": NOW - timedelta(hours=1)}
    output = drawn(report(job(accelerators=held), []))
    assert re.search(r"Held +8 nvidia.com/gpu now, 9.5h in all, 1.5h of it wasted", output)
