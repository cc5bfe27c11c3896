import io
import re
from datetime import UTC, datetime, timedelta

import pytest
from rich.console import Console

from tests.support.local import shell_job
from trainop.jobs import resolve_job
from trainop.jobs.model.labels import REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.kinds.pytorch import PyTorch
from trainop.views import screen
from trainop.views.advice import WHILE_WAITING
from trainop.views.changes import job_changes, rank_changes
from trainop.views.report import report
from trainop.views.timeline import StoredEvent
from trainop_api import PyTorchJob, WaitingReason

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
RUNNING = {"running": {}}


def job(workers=2, state="Running", **status):
    document = shell_job("true", "j", workers)
    document["metadata"] |= {"namespace": "ns", "uid": "uid"}
    condition = {"type": state, "status": "True", "reason": state, "lastTransitionTime": NOW}
    document["status"] = {"conditions": [condition] if state else [], **status}
    return resolve_job(PyTorch(), PyTorchJob.model_validate(document))


def pod(name, state=RUNNING, phase="Running", owner="uid", node="gpu-1", init=None):
    reference = {"apiVersion": "v1", "kind": "PyTorchJob", "name": "j", "controller": True}
    metadata = {
        "name": f"j-{name}",
        "labels": {REPLICA_TYPE: name.partition("-")[0]},
        "ownerReferences": [reference | {"uid": owner}],
    }
    status = {"phase": phase, "containerStatuses": [{"name": "pytorch", "state": state}]}
    status["initContainerStatuses"] = [{"name": "init", "state": init}] if init else []
    return Pod.model_validate({"metadata": metadata, "spec": {"nodeName": node}, "status": status})


def exited(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason}}


def events(*reasons_and_messages):
    return [
        StoredEvent.model_validate(
            {
                "metadata": {"resourceVersion": str(95 + number)},
                "reason": reason,
                "message": message,
                "lastTimestamp": NOW - timedelta(minutes=1),
            }
        )
        for number, (reason, message) in enumerate(reasons_and_messages)
    ]


def drawn(described, *, fit=False, width=80, height=24):
    console = Console(file=io.StringIO(), width=width, height=height)
    fitted = screen.one_screen(described, NOW, console)
    console.print(fitted if fit else screen.description(described, NOW))
    return console.file.getvalue()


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
    assert "First failure  rank 412 (j-worker-411): OOMKilled" in output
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
        "First failure: rank 1 (j-worker-0): Error, exit code 137 (SIGKILL)",
        "PyTorchJob j: Failed",
    ]
