from datetime import UTC, datetime, timedelta

import pytest

from trainop.metrics.jobs import (
    category_of,
    new_incidents,
    seconds_spent,
    transitions,
    waited_since,
)
from trainop.metrics.time_counters import TimeCounters
from trainop_api import Activity, Goodput, JobStatus, PyTorchJob

CREATED_AT, RESUMED_AT = (datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2))


def status(*conditions, restarts=None):
    """A condition with a leading `-` is False."""
    listed = [
        {"type": c.lstrip("-"), "status": str(c[0] != "-"), "lastTransitionTime": RESUMED_AT}
        for c in conditions
    ]
    return JobStatus(conditions=listed, restarts=restarts)


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        (status(), status(), {}),
        (status(), status("Created"), {"created": 1}),
        (status(), status("Created", "Failed"), {"created": 1, "failed": 1}),
        (status("Created"), status("Created", "Running"), {}),
        (status("Running"), status("-Running", "Succeeded"), {"successful": 1}),
        (status("Succeeded"), status("Succeeded"), {}),
        (status("Running", restarts=1), status("Restarting", restarts=3), {"restarted": 2}),
        (status("Restarting", restarts=3), status("Restarting", restarts=3), {}),
        (status("Running", restarts=3), status("Running"), {}),
        (
            JobStatus(restarts=2, in_place_restarts=1),
            JobStatus(restarts=4, in_place_restarts=2),
            {"restarted": 2, "restarted_in_place": 1},
        ),
        (JobStatus(in_place_restarts=1), JobStatus(), {}),
    ],
)
def test_only_a_change_counts(old, new, added):
    assert transitions(old, new) == added


@pytest.mark.parametrize(
    ("old", "new", "since"),
    [
        (status("Created"), status("Created", "Running"), CREATED_AT),
        (status("-Suspended"), status("-Suspended", "Running"), RESUMED_AT),
        (status("Created"), status("Created"), None),
        (status("Running"), status("Running"), None),
        (status("Restarting"), status("Running"), None),
    ],
)
def test_time_to_running_starts_at_creation_or_resumption(old, new, since):
    job = PyTorchJob(
        metadata={"creationTimestamp": CREATED_AT}, spec={"pytorchReplicaSpecs": {}}, status=new
    )
    assert waited_since(old, job) == since


@pytest.mark.parametrize(
    ("old", "new", "categories"),
    [
        ({}, {}, []),
        ({}, {1: "Hang"}, ["Hang"]),
        ({1: "Hang"}, {1: "Hang"}, []),
        ({1: "LostPeer"}, {1: "Exception"}, []),
        ({1: "LostPeer"}, {1: "Signal", 2: "Hang", 3: "Hang"}, ["Hang", "Hang"]),
        ({1: "Hang", 11: "Hang"}, {1: "Hang", 12: "GPUFault"}, ["GPUFault"]),
        ({1: "Hang", 2: "Hang"}, {1: "Hang"}, []),
        ({1: "Hang"}, {}, []),
        ({}, {1: "OfALaterRelease", 2: ""}, ["Unknown", "Unknown"]),
    ],
)
def test_an_incident_counts_once_by_its_number(old, new, categories):
    def with_history(incidents):
        records = [{"number": number, "category": each} for number, each in incidents.items()]
        return JobStatus(history=records or None)

    assert [*map(category_of, new_incidents(with_history(old), with_history(new)))] == categories


def at(second):
    return CREATED_AT + timedelta(seconds=second)


def scrape(counters, second, **jobs):
    """Book these jobs, each a status or a record of goodput. Return the totals that are not 0."""
    for uid, each in jobs.items():
        stored = JobStatus(goodput=each) if isinstance(each, Goodput) else each
        counters.record(uid, ("ns",), seconds_spent(stored, at(second)))
    return {activity: total for (_, activity), total in counters.publish().items() if total}


TRAINING = Goodput().switched(Activity.STARTING, at(0)).switched(Activity.TRAINING, at(10))
HUNG = TRAINING.switched(Activity.STALLED, at(110))


def test_a_new_job_counts_from_its_start_up_to_each_scrape():
    counters = TimeCounters()
    assert scrape(counters, 0, a=JobStatus()) == {}
    assert len(counters.publish()) == len(Activity)
    assert scrape(counters, 30, a=TRAINING) == {"Starting": 10, "Training": 20}
    assert scrape(counters, 45, a=TRAINING) == {"Starting": 10, "Training": 35}


def test_a_new_leader_counts_no_time_from_before_it_led():
    counters = TimeCounters()
    assert scrape(counters, 500, a=TRAINING) == {}
    assert scrape(counters, 530, a=TRAINING) == {"Training": 30}


def test_training_that_turns_out_to_be_a_hang_is_made_up_for_and_never_taken_back():
    counters = TimeCounters()
    resumed = HUNG.switched(Activity.RECOVERING, at(410)).switched(Activity.TRAINING, at(415))
    scrape(counters, 0, a=JobStatus())
    assert scrape(counters, 400, a=TRAINING)["Training"] == 390

    rest = {"Starting": 10, "Stalled": 300, "Recovering": 5}
    assert scrape(counters, 420, a=resumed) == rest | {"Training": 390}
    assert scrape(counters, 700, a=resumed) == rest | {"Training": 390}
    assert scrape(counters, 1000, a=resumed) == resumed.seconds(at(1000))


def test_another_job_makes_up_for_one_that_ended_in_a_hang():
    counters = TimeCounters()
    scrape(counters, 10, a=TRAINING, b=TRAINING)
    assert scrape(counters, 400, a=TRAINING, b=TRAINING) == {"Training": 780}
    scrape(counters, 410, a=HUNG.switched(None, at(410)))
    counters.record("a", ("ns",), None)
    assert scrape(counters, 1010, b=TRAINING) == {"Training": 100 + 1000, "Stalled": 300}


def test_a_record_that_an_outdated_crd_hid_is_not_counted_again():
    counters = TimeCounters()
    scrape(counters, 10, a=TRAINING)
    scrape(counters, 20, a=TRAINING)
    assert scrape(counters, 30, a=JobStatus(start_time=at(0))) == {"Training": 10}
    assert scrape(counters, 40, a=TRAINING) == {"Training": 10}
    assert scrape(counters, 45, a=TRAINING) == {"Training": 15}
