from dataclasses import replace

import pytest

from tests.support.capacity import GPU, cluster, demand, job, node, pending
from trainop.scheduling.capacity.pacing import Pacer


@pytest.fixture
def pacer():
    return Pacer(max_load=1, cooldown=60, stuck_after=120)


def due(pacer, seen, now):
    resizes = pacer.decide(seen, now)
    for resize in resizes:
        pacer.start_cooldown(resize.job, now)
    return {resize.job: resize.after for resize in resizes}


def test_a_resized_job_cools_down_before_it_grows_again(pacer):
    assert due(pacer, cluster([node("a", busy=4)], [job("j", "a")]), now=100) == {"j": 4}
    freed = cluster([node("a")], [job("j", "aaaa")])
    assert due(pacer, freed, now=159) == {}
    assert pacer.next_round == 160
    assert due(pacer, freed, now=160) == {"j": 8}


def test_a_job_in_its_cool_down_keeps_its_share(pacer):
    pacer.start_cooldown("resting", 100)
    seen = cluster([node("a")], [job("resting", "a"), job("rested", "aaa")])
    assert due(pacer, seen, now=101) == {"rested": 4}


def test_a_waiting_pod_does_not_wait_for_a_cool_down_but_the_ceiling_does():
    pacer = Pacer(max_load=0.9, cooldown=60)
    pacer.start_cooldown("j", 100)
    full = cluster([node("a")], [job("j", "a" * 8)])
    assert due(pacer, full, now=101) == {}
    assert due(pacer, replace(full, pending=[pending("p", demand(2))]), now=102) == {"j": 5}


def test_no_job_grows_where_its_pods_could_take_a_waiting_pods_place(pacer):
    nodes = [node("a", labels={"pool": "a"}), node("b", labels={"pool": "b"})]
    apart = job("apart", "b", most=3, needs=demand(nodeSelector={"pool": "b"}))
    waiting = pending("p", demand(7, nodeSelector={"pool": "a"}))
    assert due(pacer, cluster(nodes, [job("j", "a"), apart], [waiting]), now=1) == {"apart": 3}


def test_a_pod_that_does_not_take_its_room_stops_holding_jobs_back(pacer):
    stuck = [pending("p", demand(4))]
    room_made = cluster([node("a")], [job("j", "aa")], stuck)
    assert due(pacer, room_made, now=100) == {}
    assert pacer.next_round == 220
    assert due(pacer, room_made, now=220) == {"j": 4}
    room_lost = cluster([node("a")], [job("j", "a" * 8)], stuck)
    assert due(pacer, room_lost, now=1000) == {}


def test_a_pod_is_not_taken_for_stuck_while_the_room_is_being_cleared(pacer):
    waiting = [pending("p", demand(4))]
    clearing = cluster([node("a", terminating={GPU: 4000})], [job("j", "aaaa")], waiting)
    assert due(pacer, clearing, now=100) == due(pacer, clearing, now=1000) == {}
    assert due(pacer, cluster([node("a")], [job("j", "a" * 8)], waiting), now=1001) == {"j": 4}
