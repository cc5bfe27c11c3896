import pytest

from tests.support.reports import incident, job
from trainop.views.advice import AFTER_FAILING, WHILE_WAITING, advice
from trainop_api import FailureCategory


def after(category, state="Failed", *, recovered=False, waiting=None, rank=1, **fields):
    """Return the advice after a failure. With no category, an earlier release stored it."""
    failure = {"pod": "j-worker-0", "container": "pytorch", "reason": "Error", **fields}
    status = {"lastFailure": failure | {"category": category}}
    status["history"] = [incident(1, 1, category, recovered=recovered)] if category else None
    status["waiting"] = waiting and {"reason": waiting}
    return advice(job(state=state, **status), rank)


@pytest.mark.parametrize("category", FailureCategory)
def test_every_category_has_advice_until_the_job_has_recovered(category):
    cure = AFTER_FAILING[category]
    assert after(category).startswith(cure)
    assert after(category, "Restarting") == cure
    assert after(category, "Restarting", waiting="BackOff") == cure
    assert after(category, "Restarting", waiting="PodTerminating").startswith(cure)
    assert after(category, "Running", waiting="CrashLoopBackOff").startswith(cure)
    assert after(category, "Running", recovered=True) is None
    assert after(category, "Succeeded") is None


@pytest.mark.parametrize(
    ("category", "fields", "words"),
    [
        ("Hang", {"reason": "Stalled"}, "stallTimeoutSeconds"),
        ("Hang", {"reason": "NoProgress"}, "firstProgressTimeoutSeconds"),
        ("StartFailure", {"reason": "StartupTimeout"}, "startupTimeoutSeconds"),
        ("StartFailure", {"reason": "StartError"}, "command"),
        ("StartFailure", {"reason": "LeaderNotRunning"}, "rank 0"),
        ("Signal", {"exitCode": 137}, "OOM killer"),
        ("Signal", {"exitCode": 1, "summary": "killed by SIGKILL"}, "OOM killer"),
        ("Signal", {"exitCode": 139}, "PYTHONFAULTHANDLER"),
        ("Exception", {}, ".\ntrainop logs j -n ns --rank 1"),
        ("OfALaterRelease", {}, "trainop logs j -n ns --rank 1"),
        (None, {}, "trainop logs j -n ns --rank 1"),
        (None, {"reason": "OOMKilled"}, "memory limit"),
        (None, {"reason": "Stalled"}, "stallTimeoutSeconds"),
        (None, {"reason": "StartupTimeout"}, "startupTimeoutSeconds"),
    ],
)
def test_advice_fits_the_details_of_the_failure(category, fields, words):
    assert words in after(category, **fields)


def test_a_restart_that_is_held_back_gets_the_advice_for_that():
    assert after("GPUFault", "Restarting", waiting="Queued") == WHILE_WAITING["Queued"]
    assert after(None, "Restarting", waiting="BackOff") == WHILE_WAITING["BackOff"]


def test_no_command_is_suggested_without_a_rank():
    assert after("Exception", rank=None) == AFTER_FAILING["Exception"]


@pytest.mark.parametrize(
    ("first_progress", "logged_by", "warned"),
    [(None, None, True), (60, None, False), (None, "j-master-0/pytorch", False)],
)
def test_a_stall_timeout_that_has_not_started_is_pointed_out(first_progress, logged_by, warned):
    policy = {"stallTimeoutSeconds": 10, "firstProgressTimeoutSeconds": first_progress}
    running = job(defaults={"failurePolicy": policy}, attempt={"firstLoggedBy": logged_by})

    assert ("set firstProgressTimeoutSeconds" in (advice(running, None) or "")) is warned
