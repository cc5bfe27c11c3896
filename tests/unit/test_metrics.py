from datetime import UTC, datetime

import pytest

from trainop.metrics import new_failures, transitions, waited_since
from trainop_api import JobStatus, PyTorchJob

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

    assert new_failures(with_history(old), with_history(new)) == categories
