"""How a failure's reason and exit code are weighed against its log."""

import pytest

from trainop.jobs.diagnosis import LogSummary, categorise
from trainop_api import FailureCategory


def showing(category):
    return LogSummary(category=category and FailureCategory(category))


@pytest.mark.parametrize(
    ("reason", "disrupted", "expected"),
    [
        ("NodeNotReady", True, "LostNode"),
        ("NodeLost", True, "LostNode"),
        ("DeletionByTaintManager", True, "LostNode"),
        ("DeletionByPodGC", True, "LostNode"),
        ("PreemptionByScheduler", True, "Preempted"),
        ("EvictionByEvictionAPI", True, "Preempted"),
        ("TerminationByKubelet", True, "Preempted"),
        ("Deleted", True, "Preempted"),
        ("Evicted", True, "Preempted"),
        ("OutOfcpu", True, "Preempted"),
        ("Evicted", False, "DiskFull"),
        ("OOMKilled", False, "HostOutOfMemory"),
        ("Stalled", False, "Hang"),
        ("NoProgress", False, "Hang"),
        ("StartupTimeout", False, "StartFailure"),
        ("LeaderNotRunning", False, "StartFailure"),
        ("StartError", False, "StartFailure"),
        ("ContainerCannotRun", False, "StartFailure"),
        ("OutOfcpu", False, "StartFailure"),
        ("DeadlineExceeded", False, "Unknown"),
    ],
)
def test_what_ended_a_container_from_outside_goes_before_its_log(reason, disrupted, expected):
    assert categorise(reason, 143, showing("GPUFault"), disrupted=disrupted) == expected


@pytest.mark.parametrize(
    ("exit_code", "shown", "expected"),
    [
        (1, "MissingModule", "MissingModule"),
        (134, "LostPeer", "LostPeer"),
        (137, "LostPeer", "Signal"),
        (139, "Exception", "Signal"),
        (135, "GPUOutOfMemory", "Signal"),
        (137, "HostOutOfMemory", "HostOutOfMemory"),
        (135, "DiskFull", "DiskFull"),
        (143, None, "Signal"),
        (128, None, "Unknown"),
        (255, None, "Unknown"),
        (1, None, "Unknown"),
        (None, None, "Unknown"),
    ],
)
def test_a_log_explains_an_exit_unless_the_process_was_killed(exit_code, shown, expected):
    assert categorise("Error", exit_code, showing(shown), disrupted=False) == expected


def test_a_launcher_exits_with_1_when_its_worker_is_killed():
    assert categorise("Error", 1, LogSummary(signal=9), disrupted=False) == "Signal"
