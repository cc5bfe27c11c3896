"""What holds for any cluster. The checks do their own arithmetic, apart from the planner's."""

import random
from collections import Counter
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.capacity import GPU, carry_out, cluster, demand, drained, job, node, pending
from trainop.scheduling.capacity.model import ResizeCause, Taint
from trainop.scheduling.capacity.planner import plan

TAINT = Taint(key="reserved", effect="NoSchedule")
TOLERATION = {"key": "reserved", "operator": "Exists"}


def random_demand(rng):
    return demand(
        gpus=rng.choice([0, 1, 1, 1, 2, 4]),
        cpu=rng.choice([0, 1, 2, 7]),
        nodeSelector=rng.choice([{}, {}, {"pool": "x"}]),
        tolerations=rng.choice([[], [TOLERATION]]),
    )


def random_cluster(seed):
    """Mostly full clusters, on which every kind of decision is common."""
    rng = random.Random(seed)
    nodes = [
        node(
            f"n{index}",
            gpus=rng.choice([4, 8, 8]),
            cpu=rng.choice([16, 32]),
            busy=rng.choice([0, 0, 2]),
            labels={"pool": rng.choice("xy")},
            taints=rng.choice([(), (), (TAINT,)]),
            terminating=rng.choice([{}, {}, {}, {GPU: 1000}]),
        )
        for index in range(rng.randint(1, 4))
    ]
    jobs = []
    for index in range(rng.randint(1, 5)):
        needs, least, on = random_demand(rng), rng.randint(1, 2), []
        for _ in range(rng.randint(least, 8)):
            so_far = cluster(nodes, [*jobs, job("", on, needs=needs)]).nodes
            places = [each.name for each in so_far if takes(each, needs)]
            if places or len(on) < least or rng.random() < 0.1:
                on.append(rng.choice(places or [None, "cordoned"]))
        most = least + rng.randint(0, 9)
        jobs.append(job(f"j{index}", on, least, most, needs, may_grow=None not in on))
    groups = []
    for index in range(rng.randint(0, 3)):
        pods = [random_demand(rng)] * rng.randint(1, 3) + [random_demand(rng)] * rng.randint(0, 1)
        min_pods, may_preempt = rng.randint(1, len(pods)), rng.random() < 0.8
        groups.append(pending(f"c{index}", *pods, min_pods=min_pods, may_preempt=may_preempt))
    return cluster(nodes, jobs, groups), rng.choice([0.5, 0.8, 0.97, 1, 1])


def accepts(on, needs):
    tolerated = not on.taints or needs.constraints.tolerations
    return tolerated and dict(needs.constraints.selector).items() <= on.labels.items()


def takes(on, needs):
    held = Counter(on.used) + Counter(on.terminating)
    return accepts(on, needs) and all(held[r] + n <= on.allocatable[r] for r, n in needs.requests)


def growths(decided):
    return [resize for resize in decided.resizes if resize.after > resize.before]


def for_any_cluster(test):
    scenarios = st.integers(0, 2**32).map(random_cluster)
    return settings(max_examples=300)(given(scenarios)(test))


@for_any_cluster
def test_bounds_hold(scenario):
    before, ceiling = scenario
    for each in carry_out(before, plan(before, ceiling)).jobs:
        assert each.min_size <= len(each.placements) <= each.max_size


@for_any_cluster
def test_growing_never_crosses_the_ceiling(scenario):
    before, ceiling = scenario
    decided = plan(before, ceiling)
    nodes = carry_out(before, decided).nodes
    for resize in growths(decided):
        for resource in dict(resize.placements[-1].requests).keys() - {"pods"}:
            load = sum(n.used.get(resource, 0) + n.terminating.get(resource, 0) for n in nodes)
            assert load <= Fraction(str(ceiling)) * sum(n.allocatable[resource] for n in nodes)


@for_any_cluster
def test_every_new_pod_fits_its_node_beside_those_still_terminating(scenario):
    before, ceiling = scenario
    decided = plan(before, ceiling)
    nodes = {each.name: each for each in carry_out(before, decided).nodes}
    demands = {each.name: each.demand for each in before.jobs}
    for resize in growths(decided):
        for placement in resize.placements[resize.before :]:
            on = nodes[placement.node]
            assert accepts(on, demands[resize.job])
            for resource, _ in placement.requests:
                assert on.used[resource] + on.terminating[resource] <= on.allocatable[resource]


@for_any_cluster
def test_a_job_shrinks_for_waiting_pods_only_if_they_then_fit(scenario):
    before, ceiling = scenario
    decided = plan(before, ceiling)
    nodes = {each.name: each for each in carry_out(before, decided).nodes}
    groups = {f"{each.display_name} is waiting for room": each for each in before.pending}
    for resize in decided.resizes:
        if reason := resize.reasons.get(ResizeCause.PREEMPTED):
            assert groups[reason].may_preempt
            for pod in groups[reason].pods[: groups[reason].min_pods]:
                on = nodes[decided.reservations[pod.name]]
                assert accepts(on, pod.demand)
                assert all(on.used[r] <= on.allocatable[r] for r, _ in pod.demand.requests)


@for_any_cluster
def test_a_second_round_changes_nothing(scenario):
    before, ceiling = scenario
    decided = plan(before, ceiling)
    assert not plan(carry_out(before, decided), ceiling).resizes
    assert not plan(carry_out(before, decided, bind=False), ceiling).resizes


@for_any_cluster
def test_what_grows_once_the_removed_pods_are_gone_is_never_taken_back(scenario):
    before, ceiling = scenario
    later = drained(carry_out(before, plan(before, ceiling)))
    decided = plan(later, ceiling)
    assert growths(decided) == decided.resizes
    assert not plan(drained(carry_out(later, decided)), ceiling).resizes


def test_the_clusters_call_for_every_kind_of_decision():
    plans = (plan(*random_cluster(seed)) for seed in range(300))
    causes = Counter(cause for each in plans for r in each.resizes for cause in r.reasons)
    assert all(causes[cause] >= 15 for cause in ResizeCause), causes
