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


def test_a_deleted_node_is_gone_and_one_that_was_never_seen_gets_time_to_join(health):
    assert health.record("a", None, START) == {"a"}
    health.down("z", START)
    assert health.down("abz", LATER) == {"a": DownNode(START, gone=True), "z": DownNode(START)}

    for name in "az":
        health.record(name, True, LATER)

    assert (health.down("abz", LATER), health.absent) == ({}, {})


def test_deleted_nodes_are_forgotten(health):
    health.record("a", None, START)
    health.record("b", None, START + timedelta(days=1))

    assert list(health.absent) == ["b"]


def test_none_is_down_while_most_are_and_the_last_to_return_get_their_whole_time(health):
    for name in "abc":
        health.record(name, False, START)
    assert health.down(NODES, LATER) == {}

    assert health.record("c", True, LATER) >= {"a", "b"}

    assert health.down(NODES, LATER) == dict.fromkeys("ab", DownNode(LATER))
