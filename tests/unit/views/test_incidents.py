from datetime import timedelta

from tests.support.reports import NOW, incident, job
from trainop.views.timeline import StoredEvent, timeline


def event(reason, seconds_ago, message="", **fields):
    time = NOW - timedelta(seconds=seconds_ago)
    document = {"reason": reason, "message": message, "lastTimestamp": time, **fields}
    return StoredEvent.model_validate({"metadata": {}, **document})


def reasons(history, *events, conditions=()):
    return [each.reason for each in timeline(job(history=history, conditions=conditions), events)]


def test_with_no_events_the_history_gives_each_incident_and_recovery():
    hang = incident(2, 5, "Hang", recovered=False, pod=None, node=None, message="no progress")
    entries = timeline(job(history=[incident(1, 9), hang], conditions=[]), [])
    assert [(each.incident, each.reason, each.message) for each in entries] == [
        (1, "Exception", "rank 1: KeyError: 1 (attempt 0, on gpu-1)"),
        (None, "Recovered", "Running again after 30s"),
        (2, "Hang", "no progress (attempt 1)"),
    ]


def test_numbers_that_skip_show_how_many_incidents_are_left_out():
    entries = timeline(job(history=[incident(1, 9), incident(5, 5), incident(6, 3)]), [])
    warnings = [each.incident or each.message for each in entries if each.warning]
    assert warnings == [1, "3 more incidents, no longer in the status", 5, 6]


def test_an_incident_is_listed_once_while_its_events_are_there():
    def first(seconds_ago, count):
        return {"firstTimestamp": NOW - timedelta(seconds=seconds_ago), "count": count}

    assert reasons(
        [incident(1, 9), incident(2, 5, "Signal")],
        event("PyTorchJobRunning", 270, **first(600, 3)),
        event("PyTorchJobRestarting", 298, **first(538, 2)),
        event("SuccessfulDeletePod", 300),
    ) == [
        "PyTorchJobRunning",
        "Exception",
        "Recovered",
        "Signal",
        "SuccessfulDeletePod",
        "Recovered",
    ]


def test_a_restart_in_place_is_listed_once():
    crash = event("Error", 299, "Error pod j-worker-0 container pytorch exitCode: 1")
    wait = event("CrashLoopBackOff", 298, "Error pod j-worker-0 container pytorch waiting message:")
    assert reasons([incident(1, 5)], crash, wait) == ["Exception", "CrashLoopBackOff", "Recovered"]


def test_a_restart_that_is_no_incident_is_kept():
    restarts = event("PyTorchJobRestarting", 900), event("PyTorchJobRestarting", 60)
    assert reasons([incident(1, 5)], *restarts) == [
        "PyTorchJobRestarting",
        "Exception",
        "Recovered",
        "PyTorchJobRestarting",
    ]


def test_the_end_of_a_job_follows_its_cause_and_does_not_repeat_it():
    failed = {"type": "Failed", "status": "True", "reason": "PyTorchJobFailed"}
    failed |= {"message": "It failed.", "lastTransitionTime": NOW}
    ended = job(history=[incident(1, 0, recovered=False)], conditions=[failed])
    cause, end = timeline(ended, [event("PyTorchJobFailed", 0, "It failed. The cause: KeyError")])
    assert (cause.incident, end.message, end.warning) == (1, "It failed.", True)


def test_incidents_that_overlap_have_one_recovery():
    history = [incident(1, 9, recoveredAt=NOW), incident(3, 5, "Signal", recoveredAt=NOW)]
    assert reasons(history, event("Resized", 60)) == [
        "Exception",
        "LeftOut",
        "Signal",
        "Resized",
        "Recovered",
    ]
