from datetime import timedelta

import pytest

from tests.support.world import START
from trainop.jobs.planner.inputs import DownNode
from trainop.jobs.reconcile.node_monitor import NodeHealth

NODES = "abcd"
LATER = START + timedelta(minutes=5)


@pytest.fixture
def health():
    health = NodeHealth()
    for name in NODES:
        assert health.record(name, True, START) == set()
    return health


def test_a_node_is_down_since_it_was_first_seen_so_and_until_it_returns(health):
    assert health.record("a", False, START) == {"a"}
    assert health.record("a", False, LATER) == set()
    assert health.down(NODES, LATER) == {"a": DownNode(START)}

    health.record("a", True, LATER)

    assert health.down(NODES, LATER) == {}


def test_a_node_that_was_deleted_or_never_seen_is_gone(health):
    assert health.record("a", None, START) == {"a"}

    assert health.down("abz", LATER) == dict.fromkeys("az", DownNode(LATER, gone=True))


def test_none_is_down_while_most_are_and_the_last_to_return_get_their_whole_time(health):
    for name in "abc":
        health.record(name, False, START)
    assert health.down(NODES, LATER) == {}

    assert health.record("c", True, LATER) >= {"a", "b"}

    assert health.down(NODES, LATER) == dict.fromkeys("ab", DownNode(LATER))
