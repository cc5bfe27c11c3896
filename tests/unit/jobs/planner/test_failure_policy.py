"""Gang restarts, rules, timeouts and nodes."""

from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.jobs import pytorch_job, role
from tests.support.world import START, World
from trainop.jobs.planner.inputs import GangStatus, LogActivity
from trainop.jobs.reconcile.stall_probe import shows_progress, surely_lacks
from trainop.jobs.render.node_avoidance import affinity_avoiding

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ON_DISRUPTION = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}


def on_codes(action, operator, *values, **more):
    return {"action": action, "onExitCodes": {"operator": operator, "values": values, **more}}


def gang(*, bound=False, options=None, **policy):
    policy = {"restartScope": "Gang", **policy}
    return World(pytorch_job(failurePolicy=policy, **(options or {}))).launch(bound)


def attempts(world):
    return {pod["metadata"]["labels"]["trainop/attempt"] for pod in world.pods.values()}


def test_one_incident_is_one_restart_and_attempts_never_overlap():
    world = gang(bound=True, options={"workers": 3})
    services = dict(world.services)
    assert {pod["spec"]["restartPolicy"] for pod in world.pods.values()} == {"Never"}
    world.exit("j-worker-1", 1)
    assert world.settle().next_run == START + timedelta(seconds=2)
    world.now += timedelta(seconds=1)
    world.exit("j-master-0", 1)
    world.settle()
    assert world.counts == (0, 0)

    world.wait(1)
    assert (world.counts, world.states[-1]) == ((1, 1), "Restarting")
    world.exit("j-worker-0", 143)
    del world.pods["j-worker-2"]
    world.wait(60)
    assert (list(world.pods), world.status["waiting"]["reason"]) == (
        ["j-worker-0"],
        "PodTerminating",
    )
    world.reap()
    world.launch()

    assert (world.counts, attempts(world), len(world.pods)) == ((1, 1), {"1"}, 4)
    assert world.status["lastFailure"]["pod"] == "j-worker-1"
    assert (world.services, world.states) == (services, ["Created", "Running"])
    env = world.pods["j-worker-0"]["spec"]["containers"][0]["env"]
    assert {"name": "TRAINOP_ATTEMPT", "value": "1"} in env


@pytest.mark.parametrize(
    ("exits", "cause"),
    [
        ({"j-master-0": (1, 0), "j-worker-0": (1, 0), "j-worker-1": (1, 1)}, "j-worker-1"),
        ({"j-master-0": (1, 0), "j-worker-0": (1, 0), "j-worker-1": (1, 0)}, "j-master-0"),
        ({"j-master-0": (1, 0), "j-worker-0": (134, 0), "j-worker-1": (137, 0)}, "j-worker-1"),
    ],
    ids=["earliest", "lowest rank", "killed"],
)
def test_an_incident_in_which_all_pods_ended_is_judged_at_once(exits, cause):
    world = gang()
    for name, (code, ago) in exits.items():
        world.exit(name, code, ago)

    world.settle()

    assert (world.counts, world.status["lastFailure"]["pod"]) == ((1, 1), cause)


def test_a_disruption_is_the_cause_however_late_it_is_seen_and_is_free():
    world = gang(options={"backoffLimit": 0})
    world.exit("j-master-0", 1, ago=5)
    world.settle()
    world.delete("j-worker-1")

    world.wait(2)

    assert (world.counts, world.status["lastFailure"]["pod"]) == ((1, 0), "j-worker-1")


def test_a_pod_that_still_looks_healthy_on_a_dead_node_is_the_cause():
    world = gang(bound=True)
    world.down.add("node-of-j-worker-1")
    world.exit("j-master-0", 1)
    world.settle()

    world.wait(2)

    failure = world.status["lastFailure"]
    assert (world.counts, failure["pod"], failure["reason"]) == (
        (1, 0),
        "j-worker-1",
        "NodeNotReady",
    )


def test_the_cause_outlives_its_pod():
    world = gang(rules=[on_codes("FailJob", "In", 42)])
    world.exit("j-worker-0", 42)
    world.settle()
    world.delete("j-worker-0")

    world.wait(2)

    assert (world.states[-1], world.status["lastFailure"]["exitCode"]) == ("Failed", 42)


@pytest.mark.parametrize(
    ("restart", "rules", "code", "state", "counts"),
    [
        ("OnFailure", [on_codes("FailJob", "In", 42)], 42, "Failed", (0, 0)),
        ("OnFailure", [on_codes("FailJob", "In", 42)], 1, "Restarting", (1, 1)),
        ("OnFailure", [on_codes("FailJob", "NotIn", 1)], 2, "Failed", (0, 0)),
        ("ExitCode", [on_codes("Count", "In", 1)], 1, "Restarting", (1, 1)),
        (
            "Never",
            [on_codes("Ignore", "In", 1), on_codes("FailJob", "In", 1)],
            1,
            "Restarting",
            (1, 0),
        ),
        ("Never", [on_codes("Count", "In", 1, containerName="other")], 1, "Failed", (0, 0)),
        ("Never", [ON_DISRUPTION], 1, "Failed", (0, 0)),
        ("Never", [ON_DISRUPTION], None, "Restarting", (1, 0)),
    ],
)
def test_the_first_matching_rule_decides_and_else_the_role(restart, rules, code, state, counts):
    world = World(pytorch_job(restart=restart, failurePolicy={"rules": rules})).launch()
    others = {name: uid for name, uid in world.uids().items() if name != "j-worker-0"}
    if code is None:
        world.delete("j-worker-0")
    else:
        world.exit("j-worker-0", code)
    world.settle()

    world.wait(2)

    assert (world.states[-1], world.counts) == (state, counts)
    if state == "Restarting":
        assert others.items() < world.uids().items()


def test_a_rule_sees_an_init_containers_exit():
    master = role(initContainers=[{"name": "fetch", "image": "f"}])
    policy = {"rules": [on_codes("FailJob", "In", 7)]}
    world = World(pytorch_job(roles={"Master": master}, failurePolicy=policy))
    world.settle()
    world.report("j-master-0", jobs.init_failed("fetch", 7))

    world.settle()

    assert world.states[-1] == "Failed"


def test_a_limit_of_n_allows_n_new_attempts():
    world = gang(options={"backoffLimit": 2})
    for _ in range(3):
        world.exit("j-worker-0", 1)
        world.settle()
        world.wait(2)
        world.wait(10)
        if world.states[-1] != "Failed":
            world.launch(bound=False)

    assert (world.states[-1], world.counts, attempts(world)) == ("Failed", (2, 2), {"2"})


def test_a_resize_and_a_resume_start_attempts_that_are_no_restarts():
    world = gang()
    world.scale(3)
    world.launch()
    assert (attempts(world), len(world.pods)) == ({"1"}, 4)

    world.edit(suspend=True)
    world.settle()
    world.edit(suspend=False)
    world.settle()

    assert (attempts(world), world.counts) == ({"2"}, (0, 0))


def starting(workers=2, seen=None, **options):
    policy = {"startupTimeoutSeconds": 60}
    world = World(pytorch_job(workers=workers, failurePolicy=policy, **options), **(seen or {}))
    world.settle()
    return world


@pytest.mark.parametrize(("restart", "state"), [("OnFailure", "Restarting"), ("Never", "Failed")])
def test_a_straggler_ends_the_attempt_and_is_named(restart, state):
    world = starting(restart=restart)
    for name in ("j-master-0", "j-worker-0"):
        world.report(name, jobs.running())
    world.wait(59)
    assert world.states[-1] == "Running"

    world.wait(1)

    assert (world.states[-1], world.status["lastFailure"]["reason"]) == (state, "StartupTimeout")
    assert "j-worker-1 did not start within 60 s" in world.status["conditions"][-1]["message"]
    if state == "Restarting":
        assert (world.counts, attempts(world)) == ((1, 1), {"1"})


def test_the_least_replicas_are_enough_for_an_elastic_job_to_have_started():
    world = starting(3, master=False, spec={"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3}})
    world.report("j-worker-0", jobs.running())

    world.wait(3600)

    assert world.counts == (0, 0)


@pytest.mark.parametrize("pause", ["gates", "podgroup"])
def test_the_start_up_clock_pauses_and_does_not_begin_again(pause):
    world = starting()
    world.wait(40)
    spec = world.pods["j-worker-0"]["spec"]
    if pause == "gates":
        spec["schedulingGates"] = [{"name": "kueue"}]
    else:
        world.seen["gang"] = GangStatus(queued=True)
    world.settle()
    world.wait(3600)
    spec.pop("schedulingGates", None)
    world.seen.clear()

    assert world.settle().next_run == world.now + timedelta(seconds=20)
    assert world.counts == (0, 0)


def test_a_timeout_of_zero_is_off():
    world = starting()
    world.edit(failurePolicy={"startupTimeoutSeconds": 0})

    world.wait(3600)

    assert world.counts == (0, 0)


def test_only_a_job_that_has_logged_can_stall():
    world = World(pytorch_job(failurePolicy={"stallTimeoutSeconds": 5})).launch()
    world.seen["logs"] = LogActivity(silent=True)
    world.settle()
    assert world.counts == (0, 0)
    world.seen["logs"] = LogActivity(logged_by="j-master-0/pytorch")
    world.settle()

    world.seen["logs"] = LogActivity(silent=True)
    world.settle()

    assert (world.counts, attempts(world)) == ((1, 1), {"1"})
    assert world.status["lastFailure"]["reason"] == "Stalled"


@pytest.mark.parametrize(
    ("output", "text", "counts"),
    [
        (b"", None, False),
        (b"half a li", None, False),
        (b"10%\r", None, True),
        (b"warning\n", "step ", False),
        (b"\xff\rstep 3\r", "step ", True),
        (b"step 3\n", "s.*p", False),
    ],
)
def test_which_output_is_progress(output, text, counts):
    assert shows_progress(output, text) is counts


@pytest.mark.parametrize(
    ("output", "lacks"),
    [
        (b"t1 step 1\nt2 a\nt3 b\n", True),
        (b"t1 step 1\nt2 step 2\nt3 b\n", False),
        (b"t2 a\nt3 b\n", False),
        (b"t1 step 1\nt2 a\n", False),
        (b"unable to retrieve container logs", False),
    ],
    ids=["whole", "progress", "rotated", "cut short", "strange"],
)
def test_only_a_log_that_is_whole_between_two_reads_can_lack_progress(output, lacks):
    assert surely_lacks("step ", output, after=b"t1 step 1\n", up_to=b"t3 b\n") is lacks


@pytest.mark.parametrize(("down", "replaced"), [(True, True), (False, False)])
def test_only_a_pod_on_a_dead_node_is_forced_out(down, replaced):
    world = World(pytorch_job(failurePolicy={"forceDeleteAfterSeconds": 100})).launch(bound=True)
    world.down = {"node-of-j-worker-0"} if down else set()
    before = world.uids()
    world.delete("j-worker-0")
    world.wait(30 + 99)
    assert world.uids() == before

    world.wait(1)

    assert (world.uids() != before) is replaced


def avoiding_a_node(**policy):
    world = World(pytorch_job(failurePolicy={"avoidNodeAfterFailures": 2, **policy}))
    for _ in range(2):
        assert not any("affinity" in pod["spec"] for pod in world.pods.values())
        world.launch(bound=True)
        world.exit("j-worker-0", 1)
        world.settle()
        world.wait(10)
    return world


@pytest.mark.parametrize(("policy", "patience"), [({}, 180), ({"startupTimeoutSeconds": 100}, 50)])
def test_a_job_keeps_off_a_node_until_that_has_left_it_unschedulable_for_long(policy, patience):
    world = avoiding_a_node(**policy)
    terms = world.pods["j-worker-0"]["spec"]["affinity"]["nodeAffinity"][REQUIRED]
    off = {"key": "metadata.name", "operator": "NotIn", "values": ["node-of-j-worker-0"]}
    assert terms == {"nodeSelectorTerms": [{"matchFields": [off]}]}

    world.report("j-worker-0", jobs.unschedulable())
    world.wait(patience - 15)
    assert "affinity" in world.pods["j-worker-0"]["spec"]
    world.wait(15)

    assert "affinity" not in world.pods["j-worker-0"]["spec"]
    assert ("NodeAvoidanceDropped" in world.reasons(), world.counts) == (True, (2, 2))


def test_a_gang_that_is_not_complete_forgives_no_node():
    world = avoiding_a_node()
    world.report("j-worker-0", jobs.unschedulable())
    world.delete("j-master-0")
    world.wait(600)

    assert "affinity" in world.pods["j-worker-0"]["spec"]
    assert "NodeAvoidanceDropped" not in world.reasons()


def required(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def term(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def test_every_term_gets_every_node_to_avoid():
    affinity = affinity_avoiding(required(term("zone", "a"), term("zone", "b")), ["n1", "n2"])

    for each in affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]:
        assert [field["values"] for field in each["matchFields"]] == [["n1"], ["n2"]]
        assert each["matchExpressions"][0]["key"] == "zone"


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeName": "n1"},
        {"nodeSelector": {"kubernetes.io/hostname": "n1"}},
        required(term("kubernetes.io/hostname", "n1")),
    ],
)
def test_a_pinned_pod_avoids_nothing(spec):
    assert affinity_avoiding(spec, ["n1"]) is None


def test_only_the_node_on_which_an_incident_began_is_blamed():
    world = World(pytorch_job(failurePolicy={"avoidNodeAfterFailures": 1})).launch(bound=True)
    world.exit("j-worker-1", 1, ago=1)
    world.exit("j-master-0", 1)
    world.settle()

    world.exit("j-worker-0", 1)
    world.settle()

    assert world.status["nodeFailures"] == [{"node": "node-of-j-worker-1", "failures": 1}]


def test_a_template_copied_from_a_pod_that_avoided_nodes_is_not_replaced_without_end():
    master = role(metadata={"annotations": {"trainop/avoids-nodes": "n1"}})
    world = World(pytorch_job(roles={"Master": master}))
    world.settle()
    before = world.uids()
    world.report("j-master-0", jobs.unschedulable())

    world.settle()

    assert world.uids() == before


def test_a_resize_that_follows_a_new_attempts_first_pods_restarts_them():
    world = gang()
    world.exit("j-worker-0", 1)
    world.settle()
    world.now += timedelta(seconds=2)
    while attempts(world) != {"1"}:
        for _, write in world.writes(world.plan()):
            write()

    world.scale(3)
    world.settle()

    assert (attempts(world), len(world.pods)) == ({"2"}, 4)


def test_a_gang_that_needs_no_replica_to_start_is_still_delayed():
    world = gang(options={"master": False, "spec": {"elasticPolicy": {"minReplicas": 0}}})
    for _ in range(2):
        for name in world.pods:
            world.exit(name, 1)
        world.settle()

    assert (world.pods, world.status["waiting"]["reason"]) == ({}, "BackOff")


def test_a_replacement_that_never_came_hides_no_failure_of_the_next_day():
    elastic = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 2}}
    world = World(pytorch_job(master=False, restart="ExitCode", spec=elastic)).launch()
    world.delete("j-worker-1")
    world.settle()
    world.wait(86400)

    world.exit("j-worker-0", 1, message="loss is NaN")
    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["message"]) == ("Failed", "loss is NaN")


def test_a_new_stall_text_has_to_be_logged_before_its_absence_is_a_stall():
    world = World(pytorch_job(failurePolicy={"stallTimeoutSeconds": 5})).launch()
    world.seen["logs"] = LogActivity(logged_by="j-master-0/pytorch")
    world.settle()

    world.edit(failurePolicy={"stallTimeoutSeconds": 5, "stallLogText": "epoch "})
    world.seen["logs"] = LogActivity(silent=True)
    world.settle()

    assert world.counts == (0, 0)


@pytest.mark.parametrize(("limit", "state"), [(0, "Failed"), (1, "Restarting")])
def test_a_timeout_spends_the_budget_whatever_the_rules_say(limit, state):
    policy = {"startupTimeoutSeconds": 60, "rules": [ON_DISRUPTION, on_codes("Ignore", "NotIn", 1)]}
    world = World(pytorch_job(backoffLimit=limit, failurePolicy=policy))
    world.settle()

    world.wait(60)

    assert (world.states[-1], world.counts) == (state, (limit, limit))


def test_the_start_up_clock_does_not_run_while_the_job_is_suspended():
    world = starting()
    world.wait(40)
    world.edit(suspend=True)
    world.wait(3600)

    world.edit(suspend=False)

    assert world.settle().next_run == world.now + timedelta(seconds=60)


def test_a_saved_verdict_is_not_revised_by_what_is_heard_later():
    world = gang(bound=True, rules=[on_codes("FailJob", "In", 42)])
    world.exit("j-worker-0", 1)
    world.settle()
    world.wait(2)

    world.exit("j-worker-1", 42, ago=10)
    world.settle()

    assert (world.states[-1], world.status["lastFailure"]["pod"]) == ("Restarting", "j-worker-0")


def test_a_pod_of_an_earlier_attempt_that_turns_up_late_is_replaced_for_free():
    world = gang()
    straggler = world.pods["j-worker-1"]
    world.exit("j-worker-0", 1)
    world.settle()
    world.wait(2)

    world.pods["j-worker-1"] = straggler
    world.settle()

    assert (attempts(world), len(world.pods), world.counts) == ({"1"}, 3, (1, 1))
