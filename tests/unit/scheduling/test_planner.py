from dataclasses import replace

import pytest

from tests.support.capacity import GPU, carry_out, cluster, demand, job, node, pending, sizes
from trainop.scheduling.capacity.model import ResizeCause, Taint
from trainop.scheduling.capacity.planner import plan


def test_a_job_grows_into_idle_gpus_up_to_its_maximum():
    assert sizes(plan(cluster([node("a"), node("b")], [job("j", "a", most=11)]), 1)) == {"j": 11}


@pytest.mark.parametrize(
    ("needs", "size"), [(demand(gpus=1, cpu=1), 7), (demand(gpus=0, cpu=16), 3)], ids=["gpu", "cpu"]
)
def test_growth_stops_at_the_ceiling_of_any_resource(needs, size):
    assert sizes(plan(cluster([node("a")], [job("j", "a", needs=needs)]), 0.97)) == {"j": size}


def test_a_load_exactly_at_the_ceiling_is_allowed():
    lone = cluster([node("a", gpus=100, cpu=1000)], [job("j", "a", most=100)])
    assert sizes(plan(lone, 0.29)) == {"j": 29}  # In floating point, 100 * 0.29 is below 29.


def test_the_least_fulfilled_job_grows_first():
    jobs = [job("half", "aaa", most=5), job("starved", "a", most=5)]
    assert sizes(plan(cluster([node("a", gpus=6)], jobs), 1)) == {"starved": 3}
    assert sizes(plan(cluster([node("a", gpus=8)], jobs), 1)) == {"starved": 4, "half": 4}


def test_gpus_scattered_over_nodes_do_not_make_room_for_a_pod():
    nodes = [node("a", busy=1), node("b", busy=5), node("c", busy=5)]
    assert not plan(cluster(nodes, [job("j", "a", needs=demand(gpus=4))]), 1).resizes


def test_a_job_grows_only_onto_nodes_that_it_may_use():
    taint = Taint(key="reserved", effect="NoSchedule")
    pool = {"pool": "x"}
    nodes = [node("a", 2, labels=pool), node("b", labels=pool, taints=(taint,)), node("c")]
    picky = job("j", "a", needs=demand(nodeSelector=pool))
    assert sizes(plan(cluster(nodes, [picky]), 1)) == {"j": 2}


def test_pods_that_request_nothing_are_bounded_by_the_nodes_pod_count():
    weightless = job("j", "a", most=10_000, needs=demand(gpus=0, cpu=0))
    assert sizes(plan(cluster([node("a")], [weightless]), 0.5)) == {"j": 110}


def test_room_held_by_a_terminating_pod_is_reserved_but_not_grown_into():
    nodes = [node("a", terminating={GPU: 4000})]
    assert not plan(cluster(nodes, [job("j", "aaaa")]), 1).resizes
    waited_for = plan(cluster(nodes, [job("j", "aaaa")], [pending("p", demand(4))]), 1)
    assert (waited_for.resizes, waited_for.reservations) == ([], {"p-0": "a"})
    assert not waited_for.schedulable


def test_the_most_fulfilled_job_shrinks_first():
    jobs = [job("full", "aaaa", most=4), job("half", "aaaa", most=7)]
    full = cluster([node("a")], jobs)
    assert sizes(plan(replace(full, pending=[pending("p", demand(2))]), 1)) == {"full": 2}
    assert sizes(plan(replace(full, pending=[pending("p", demand(3))]), 1)) == {
        "full": 2,
        "half": 3,
    }
    assert sizes(plan(full, 0.75)) == {"full": 2}


@pytest.mark.parametrize(
    "waiting",
    [
        pending("too-big", demand(8)),
        pending("elsewhere", demand(1, nodeSelector={"pool": "other"})),
        pending("short-of-cpu", demand(1, cpu=100)),
        pending("half-a-gang", demand(4), demand(4)),
        pending("not-yet-tried", demand(1), may_preempt=False),
    ],
    ids=lambda waiting: waiting.name,
)
def test_nothing_shrinks_for_a_pod_that_it_would_not_help(waiting):
    assert not plan(cluster([node("a")], [job("j", "a" * 8)], [waiting]), 1).resizes


def test_a_partial_gang_gets_its_minimum_and_then_what_fits():
    waiting = pending("p", *[demand(2)] * 5, min_pods=2)
    decided = plan(cluster([node("a")], [job("j", "a" * 8)], [waiting]), 1)
    assert (sizes(decided), len(decided.reservations)) == ({"j": 2}, 3)


def test_a_job_that_holds_nothing_of_use_is_spared():
    jobs = [
        job("cpu-only", "aaaa", most=4, needs=demand(gpus=0)),
        job("other-node", "bbbb", most=4),
        job("gpu", "a" * 8, most=20),
    ]
    nodes = [node("a", labels={"pool": "a"}), node("b", gpus=4)]
    waiting = pending("p", demand(1, nodeSelector={"pool": "a"}))
    assert sizes(plan(cluster(nodes, jobs, [waiting]), 1)) == {"gpu": 7}


def test_shrinking_goes_as_deep_as_the_index_that_is_in_the_way():
    nodes = [node("a", 2, labels={"pool": "a"}), node("b", 2)]
    waiting = pending("p", demand(1, nodeSelector={"pool": "a"}))
    (resize,) = plan(cluster(nodes, [job("j", "aabb")], [waiting]), 1).resizes
    assert (resize.after, resize.reasons) == (1, {ResizeCause.PREEMPTED: "p is waiting for room"})


def test_a_small_pod_of_a_gang_does_not_take_the_only_place_for_a_large_one():
    nodes = [node("a", gpus=4, cpu=8), node("b", gpus=0, cpu=8)]
    gang = pending("p", demand(gpus=0, cpu=8), demand(gpus=3, cpu=4))
    decided = plan(cluster(nodes, [job("j", "aaaa", needs=demand(cpu=0))], [gang]), 1)
    assert (sizes(decided), decided.reservations) == ({"j": 1}, {"p-0": "b", "p-1": "a"})


def test_room_is_not_made_twice_while_the_first_pods_terminate():
    before = cluster(
        [node("a"), node("b")], [job("j", "ab" * 8, most=16)], [pending("p", demand(3))]
    )
    first = plan(before, 1)
    assert sizes(first) == {"j": 11}
    assert not plan(carry_out(before, first, bind=False), 1).resizes


def test_a_small_pod_stays_if_a_large_one_had_to_go_anyway():
    jobs = [job("small", "aa", most=2), job("large", "aa", most=3, needs=demand(gpus=4))]
    assert sizes(plan(cluster([node("a", gpus=10)], jobs), 0.7)) == {"large": 1}


def test_a_job_above_its_maximum_is_brought_back():
    (resize,) = plan(cluster([node("a")], [job("j", "aaaaa", most=3)]), 1).resizes
    assert (resize.after, list(resize.reasons)) == (3, [ResizeCause.ABOVE_MAXIMUM])


@pytest.mark.parametrize(
    "on", [["a", "a", None, None], ["a", None, "a", None]], ids=["last", "in-between"]
)
def test_a_jobs_own_pods_that_have_no_room_are_withdrawn(on):
    (resize,) = plan(cluster([node("a", gpus=2)], [job("j", on)]), 1).resizes
    assert (resize.after, list(resize.reasons)) == (2, [ResizeCause.UNSCHEDULABLE])


def test_running_pods_are_not_removed_for_a_sibling_that_could_not_replace_them():
    on_cordoned = job("j", ["gone", None, "gone"], may_grow=False)
    assert not plan(cluster([node("a", gpus=0)], [on_cordoned]), 1).resizes
