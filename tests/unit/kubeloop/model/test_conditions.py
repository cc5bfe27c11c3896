from datetime import UTC, datetime, timedelta

from kubeloop import Condition, find_condition, set_condition

START = datetime(2030, 1, 1, tzinfo=UTC)
LATER = START + timedelta(hours=1)
READY = Condition(type="Ready", status="True")


def test_the_transition_time_moves_only_with_the_status():
    first = set_condition((), READY, START + timedelta(microseconds=5))
    assert set_condition(first, READY, LATER) == first
    (reworded,) = set_condition(first, Condition(type="Ready", status="True", reason="B"), LATER)
    assert (reworded.reason, reworded.last_transition_time) == ("B", START)
    (flipped,) = set_condition(first, Condition(type="Ready", status="False"), LATER)
    assert flipped.last_transition_time == LATER


def test_other_conditions_keep_their_place():
    both = set_condition([READY], Condition(type="Full", status="True"), START)
    both = set_condition(both, Condition(type="Ready", status="Unknown"), LATER)
    assert [condition.type for condition in both] == ["Ready", "Full"]
    assert find_condition(both, "Ready").status == "Unknown"
    assert find_condition(both, "Empty") is None
