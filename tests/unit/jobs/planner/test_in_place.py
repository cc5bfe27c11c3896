"""Restarts in place: which pods stay, who is blamed, and the order of the steps."""

import json
from datetime import timedelta

import pytest

from tests.support import jobs
from tests.support.in_place_world import InPlaceWorld, in_place_job
from tests.support.world import World, actions_of
from trainop.jobs.model.labels import ATTEMPT, ORDER, SUPERVISOR
from trainop.jobs.planner import plan as actions

MASTER, WORKER, LAST = "j-master-0", "j-worker-0", "j-worker-1"
LOST_PEER = (
    "Traceback (most recent call last):\n"
    '  File "train.py", line 9, in <module>\n'
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:1\n"
)


def launched(*arguments, **options):
    return InPlaceWorld(in_place_job(*arguments, **options)).run()


def order(world, name):
    return json.loads(world.pods[name]["metadata"]["annotations"][ORDER])


def replaced(world, uids):
    return {name for name, uid in world.uids().items() if uids[name] != uid}


def runs_everywhere(world, attempt):
    labels = {pod["metadata"]["labels"][ATTEMPT] for pod in world.pods.values()}
    everyone = dict.fromkeys((MASTER, WORKER, LAST), attempt)
    return (world.running(), labels, world.states[-1]) == (everyone, {str(attempt)}, "Running")


class TestAFailure:
    def test_every_pod_stays_and_runs_the_next_attempt(self):
        world = launched()
        uids = world.uids()
        world.supervisor(WORKER).exit(137)
        world.run()

        assert runs_everywhere(world, 1)
        assert (world.uids(), world.counts, world.status["inPlaceRestarts"]) == (uids, (1, 1), 1)
        failure = world.status["lastFailure"]
        assert (failure["pod"], failure["exitCode"], failure["category"]) == (WORKER, 137, "Signal")
        assert world.status["history"][0]["recoveredAt"]

    def test_a_pod_outlives_its_command_only_once_its_supervisor_has_been_heard(self):
        world = InPlaceWorld(in_place_job())
        world.silent = {LAST}
        world.run()
        assert [order(world, n).get("hold") for n in (WORKER, LAST)] == [True, None]

    def test_only_a_supervisor_that_has_been_heard_loses_its_source(self):
        world = InPlaceWorld(in_place_job())
        world.silent = {LAST}
        world.run().policy["failurePolicy"]["stopGraceSeconds"] = 3
        world.edit()
        assert order(world.run(), LAST)["graceSeconds"] == 3
        sources = [world.pods[n]["metadata"]["annotations"][SUPERVISOR] for n in (WORKER, LAST)]
        assert ["class Supervisor" in each for each in sources] == [False, True]

    def test_the_incident_is_saved_before_anyone_is_stopped(self):
        world = launched()
        world.supervisor(WORKER).exit(1)
        writes = [what[0] for what, _ in world.writes(world.plan())]
        assert writes == ["save", "order", "order"]

    def test_nothing_runs_again_while_one_process_is_left(self):
        world = launched()
        world.supervisor(LAST).lingers = True
        world.supervisor(WORKER).exit(1)
        world.run().run(29)
        assert (world.running(), world.states[-1]) == ({LAST: 0}, "Restarting")
        assert (world.status["ready"], world.status.get("inPlaceRestarts")) == ("0/3", None)

        world.supervisor(LAST).lingers = False
        assert runs_everywhere(world.run(), 1)

    def test_a_process_that_outlives_sigkill_costs_its_pod(self):
        world = launched(policy={"stopGraceSeconds": 5, "startupTimeoutSeconds": 20})
        uids = world.uids()
        world.supervisor(LAST).lingers = True
        world.supervisor(WORKER).exit(1)
        world.run().run(44)
        assert world.uids() == uids

        world.run(1)
        assert (replaced(world, uids), world.counts) == ({LAST}, (1, 1))
        assert runs_everywhere(world, 1)
        assert "DidNotStop" in world.reasons()

    def test_the_second_restart_in_a_row_waits_for_its_delay(self):
        world = launched()
        for _ in range(2):
            world.supervisor(WORKER).exit(1)
            world.run()
        assert (world.running(), world.status["waiting"]["reason"]) == ({}, "BackOff")
        assert runs_everywhere(world.run(1), 2)

    def test_the_message_is_from_the_attempt_that_failed(self):
        world = launched()
        world.logs[WORKER] = (
            "[trainop] attempt 0 starts\nTraceback (most recent call last):\nKeyError: 'old'\n"
            "[trainop] attempt 1 starts\nno space\n[trainop] attempt 1 exited with code 3\n"
        )
        world.supervisor(WORKER).exit(3)
        failure = world.run().status["lastFailure"]
        assert (failure["summary"], failure["message"]) == ("Exit code 3", "no space\n")

    def test_a_culprit_that_is_slow_to_exit_is_not_stopped_first(self):
        world = launched()
        world.logs[MASTER] = LOST_PEER
        world.supervisor(MASTER).exit(1)
        world.run().run(20)
        assert world.running() == {WORKER: 0, LAST: 0}

        world.supervisor(LAST).exit(5)
        assert world.run().status["lastFailure"]["pod"] == LAST
        assert world.counts == (1, 1)

    def test_a_silent_pod_holds_the_verdict_until_its_node_is_seen_to_be_down(self):
        world = launched(policy={"forceDeleteAfterSeconds": 1})
        world.silent = {LAST}
        world.supervisor(WORKER).exit(1)
        world.run().run(50)
        assert world.counts == (0, 0)

        world.down = {f"node-of-{LAST}"}
        world.wait(10)
        failure = world.status["lastFailure"]
        assert (failure["pod"], failure["category"], world.counts) == (LAST, "LostNode", (1, 0))
        assert [n for n, p in world.pods.items() if "deletionTimestamp" in p["metadata"]] == [LAST]

    def test_an_order_from_someone_else_restarts_the_gang_for_free(self):
        world = launched()
        annotations = world.pods[LAST]["metadata"]["annotations"]
        annotations[ORDER] = json.dumps(order(world, LAST) | {"state": "stop"})
        world.run()
        assert runs_everywhere(world, 1)
        assert (world.counts, world.status["lastFailure"]["reason"]) == ((1, 0), "Stopped")

    def test_an_order_that_was_spoilt_is_written_again(self):
        world = launched()
        before = order(world, LAST)
        world.pods[LAST]["metadata"]["annotations"][ORDER] = "{"
        world.settle()
        assert order(world, LAST) == before


class TestALostPod:
    def test_only_it_is_replaced_and_its_peers_get_its_new_address(self):
        world = launched()
        uids = world.uids()
        world.delete(MASTER)
        world.run()

        assert runs_everywhere(world, 1)
        assert (replaced(world, uids), world.counts) == ({MASTER}, (1, 0))
        address = world.pods[MASTER]["status"]["podIP"]
        assert order(world, WORKER)["env"] == {"MASTER_ADDR": address, "PET_MASTER_ADDR": address}
        assert "env" not in order(world, MASTER)

    def test_its_replacement_has_no_init_container_and_never_runs_the_old_attempt(self):
        world = launched()
        assert world.pods[WORKER]["spec"]["initContainers"]
        world.delete(WORKER)
        world.run()
        assert "initContainers" not in world.pods[WORKER]["spec"]
        assert world.supervisor(WORKER).started == [1]

    def test_a_second_loss_before_the_gang_runs_again_is_the_same_incident(self):
        world = launched()
        world.supervisor(LAST).lingers = True
        world.supervisor(WORKER).exit(1)
        world.run()
        world.delete(MASTER, force=True)
        world.supervisor(LAST).lingers = False
        assert runs_everywhere(world.run(), 1)
        assert world.counts == (1, 1)

    @pytest.mark.parametrize(
        ("code", "reason", "policy"),
        [(137, "OOMKilled", {}), (1, None, {"avoidNodeAfterFailures": 1})],
    )
    def test_a_pod_that_is_unfit_is_replaced_too(self, code, reason, policy):
        world = launched(policy=policy)
        uids = world.uids()
        world.supervisor(WORKER).exit(code, reason)
        assert runs_everywhere(world.run(), 1)
        assert replaced(world, uids) == {WORKER}

    def test_a_rank_that_had_succeeded_runs_again(self):
        world = launched()
        uids = world.uids()
        world.supervisor(LAST).exit(0)
        world.run().supervisor(WORKER).exit(1)
        assert runs_everywhere(world.run(), 1)
        assert replaced(world, uids) == {LAST}


class TestTheEnd:
    RULE = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}]}

    def exit_codes(self, world):
        states = {n: p["status"]["containerStatuses"][0]["state"] for n, p in world.pods.items()}
        return {name: each.get("terminated", {}).get("exitCode") for name, each in states.items()}

    @pytest.mark.parametrize(
        "options",
        [
            {"policy": RULE},
            {"backoffLimit": 0},
            {"restart": "Never"},
            {"restart": "ExitCode", "cleanPodPolicy": "Running"},
        ],
    )
    def test_the_pods_of_a_failed_job_end_with_their_real_codes(self, options):
        world = launched(**options)
        world.supervisor(WORKER).exit(42)
        assert world.run().states[-1] == "Failed"
        assert self.exit_codes(world) == {MASTER: 143, WORKER: 42, LAST: 143}
        assert not any("activeDeadlineSeconds" in pod["spec"] for pod in world.pods.values())

    def test_one_that_does_not_end_is_stopped_by_the_kubelet(self):
        world = launched(restart="Never")
        world.supervisor(LAST).lingers = True
        world.supervisor(WORKER).exit(42)
        world.run().run(70)
        assert world.pods[LAST]["spec"]["activeDeadlineSeconds"] == 1

    def test_after_success_a_worker_may_finish_and_its_failure_ends_its_pod(self):
        world = launched()
        world.supervisor(MASTER).exit(0)
        assert world.run().states[-1] == "Succeeded"
        world.supervisor(WORKER).exit(3)
        assert self.exit_codes(world.run()) == {MASTER: 0, WORKER: 3, LAST: None}


class TestAHang:
    STALL = {"stallTimeoutSeconds": 60, "stallLogText": "loss"}

    def training(self, **options):
        world = launched(policy=self.STALL, **options)
        world.supervisor(MASTER).log_progress()
        return world.run()

    def test_one_ranks_progress_is_enough(self):
        world = self.training()
        for _ in range(4):
            world.run(59).supervisor(LAST).log_progress()
        assert world.counts == (0, 0)
        assert world.settle().next_run == world.now + timedelta(seconds=60)

    @pytest.mark.parametrize("restart", ["OnFailure", "Never"])
    def test_no_rank_is_stopped_until_all_have_printed_their_stacks(self, restart):
        world = self.training(restart=restart)
        world.wait(60)
        assert world.status["lastFailure"]["reason"] == "Stalled"
        world.deliver(MASTER, WORKER)
        world.settle()
        assert {(order(world, n)["state"], order(world, n)["stacks"]) for n in world.pods} == {
            ("run", True)
        }

        world.deliver(LAST)
        world.settle()
        assert {order(world, name)["state"] for name in world.pods} == {"stop"}

    def test_a_rank_that_prints_none_is_not_waited_for_long(self):
        world = self.training()
        world.wait(60)
        world.wait(10)
        assert {order(world, name)["state"] for name in world.pods} == {"stop"}

    def test_lost_sight_of_a_pod_is_no_stall(self):
        world = self.training()
        world.silent = {MASTER}
        assert world.run(70).counts == (0, 0)

    def test_a_new_operator_finds_the_stall_that_began_before_it(self):
        world = self.training()
        world.now += timedelta(seconds=600)
        world.restart_operator()
        assert runs_everywhere(world.run(), 1)
        assert world.counts == (1, 1)

    def test_the_first_progress_has_a_timeout_of_its_own(self):
        world = launched(policy=self.STALL | {"firstProgressTimeoutSeconds": 300})
        assert world.run(299).counts == (0, 0)
        assert world.run(1).status["lastFailure"]["reason"] == "NoProgress"

    def test_the_clock_starts_again_when_the_rank_that_logged_has_finished(self):
        world = launched(policy=self.STALL)
        world.supervisor(LAST).log_progress()
        world.run(50).supervisor(LAST).exit(0)
        world.deliver()
        world.watch(LAST)
        assert world.run(59).counts == (0, 0)
        assert world.run(1).counts == (1, 1)


class TestStopGraceSeconds:
    def graces(self, asked, own=None, **edit):
        template = {} if own is None else {"terminationGracePeriodSeconds": own}
        roles = {"Master": jobs.role(1, "OnFailure", **template)}
        roles["Worker"] = roles["Master"]
        policy = {"restartScope": "Gang", "stopGraceSeconds": asked}
        world = World(jobs.pytorch_job(roles=roles, failurePolicy=policy)).launch(bound=True)
        if edit:
            world.edit(**edit)
        else:
            world.exit(WORKER, 1)
            world.settle()
            world.now += timedelta(seconds=2)
        return [each.grace_seconds for each in actions_of(world.plan(), actions.DeletePods)]

    @pytest.mark.parametrize(
        ("asked", "own", "used"), [(2, None, 2), (0, None, 1), (60, None, None), (60, 90, 60)]
    )
    def test_it_only_ever_shortens_a_recreated_gangs_grace(self, asked, own, used):
        assert self.graces(asked, own) == [used]

    def test_a_suspended_job_keeps_its_whole_grace(self):
        assert self.graces(2, suspend=True) == [None]

    @pytest.mark.parametrize(("asked", "used"), [(None, 30), (0, 0), (5, 5), (500, 30)])
    def test_a_supervisor_is_told_it(self, asked, used):
        world = launched(policy={"stopGraceSeconds": asked})
        assert order(world, WORKER).get("graceSeconds", 30) == used
