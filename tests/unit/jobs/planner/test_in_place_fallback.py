"""Whatever cannot restart in place is recreated, with one Warning that says why."""

import pytest

from tests.support import jobs
from tests.support.in_place_world import IN_PLACE, InPlaceWorld, in_place_job
from trainop.jobs import Settings
from trainop.jobs.model.labels import ORDER
from trainop.jobs.planner.inputs import CreateFailure
from trainop_api import RunPolicyDefaults, Waiting

WORKER, LAST = "j-worker-0", "j-worker-1"
ATTEMPT_LABEL = {"fieldRef": {"fieldPath": "metadata.labels['trainop/attempt']"}}


def warnings(world):
    return [event.message for event in world.events if event.reason == "InPlaceFallback"]


def reason(world):
    return world.status.get("inPlaceFallback", {}).get("reason")


def supervised(world):
    return {ORDER in pod["metadata"]["annotations"] for pod in world.pods.values()}


def fail(world, name=WORKER):
    """Fail a rank and let the job recover. Return the pods that were kept."""
    uids = world.uids()
    if supervisor := world.supervisor(name):
        supervisor.exit(1)
    else:
        world.exit(name, 1)
    world.run().run(2).run(8)
    assert world.states[-1] == "Running"
    return uids.items() & world.uids().items()


def worker_spec(manifest):
    return manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]


@pytest.mark.parametrize(
    ("container", "spec", "why"),
    [
        ({"command": None}, {}, "NoCommand"),
        ({}, {"containers": [{"name": "pytorch"}, {"name": "b"}]}, "SeveralContainers"),
        ({"livenessProbe": {"exec": {}}}, {}, "Probe"),
        ({"tty": True}, {}, "Terminal"),
        ({}, {"activeDeadlineSeconds": 60}, "PodDeadline"),
        ({"args": ["--seed=$(TRAINOP_ATTEMPT)"]}, {}, "FixedAttempt"),
        ({"env": [{"name": "N", "valueFrom": ATTEMPT_LABEL}]}, {}, "FixedAttempt"),
        ({"env": [{"name": "log.level", "value": "1"}]}, {}, "VariableName"),
        ({}, {"volumes": [{"name": "trainop-supervisor"}]}, "VolumeTaken"),
    ],
)
def test_a_template_that_a_supervisor_would_change_gets_none(container, spec, why):
    manifest = in_place_job()
    worker_spec(manifest)["containers"][0] |= container
    worker_spec(manifest).update(spec)
    world = InPlaceWorld(manifest).run()

    assert (reason(world), supervised(world)) == (why, {False})
    assert not fail(world)
    [warning] = warnings(world)
    assert "The Worker template" in warning


def test_a_supervisor_that_never_answers_leaves_its_pod_to_fail_as_usual():
    world = InPlaceWorld(in_place_job())
    world.silent = {LAST}
    assert reason(world.run().run(14)) is None
    assert reason(world.run(1)) == "Unreachable"

    assert not fail(world, LAST)
    [warning] = warnings(world.run(60))
    assert f"{LAST} does not answer at 10.0.0." in warning
    assert (world.counts, world.status.get("inPlaceRestarts")) == ((1, 1), None)


def test_a_failure_in_a_pod_that_can_no_longer_be_heard_still_comes_to_light():
    world = InPlaceWorld(in_place_job()).run()
    world.silent = {LAST}
    world.supervisor(LAST).exit(7)
    assert world.run(74).counts == (0, 0)
    failure = world.run(1).run(2).status["lastFailure"]
    assert (failure["pod"], failure["exitCode"], world.counts) == (LAST, 7, (1, 1))


def test_it_is_over_when_all_answer_again():
    world = InPlaceWorld(in_place_job()).run()
    world.silent = {LAST}
    assert reason(world.run(75)) == "Unreachable"
    world.silent = set()
    assert reason(world.run()) is None
    assert len(fail(world)) == 3


@pytest.mark.parametrize(("limit", "in_a_row"), [(None, 3), (1, 1), (0, 5)])
def test_restarts_in_place_that_do_not_help(limit, in_a_row):
    world = InPlaceWorld(in_place_job(policy={"recreateAfterRestarts": limit})).run()
    assert [len(fail(world)) for _ in range(in_a_row)] == [3] * in_a_row
    if limit != 0:
        assert not fail(world)
        assert len(fail(world)) == 3
    assert len(warnings(world)) == (limit != 0)


def test_ten_minutes_of_running_start_the_count_again():
    world = InPlaceWorld(in_place_job(policy={"recreateAfterRestarts": 1})).run()
    assert len(fail(world)) == len(fail(world.run(600))) == 3


@pytest.mark.parametrize("edit", ["image", "nprocPerNode"])
def test_the_restart_after_an_edit_applies_it(edit):
    world = InPlaceWorld(in_place_job()).run()
    if edit == "image":
        worker_spec(world.manifest)["containers"][0]["image"] = "trainer:2"
    else:
        world.manifest["spec"]["nprocPerNode"] = "8"
    world.edit()
    assert not fail(world.run())
    assert ["was edited" in each for each in warnings(world)] == [True]
    assert len(fail(world)) == 3


def test_a_resize():
    world = InPlaceWorld(in_place_job()).run()
    world.scale(3)
    assert (set(world.run().running().values()), len(world.pods)) == ({1}, 4)
    assert (len(warnings(world)), reason(world)) == (1, None)


def test_a_replacement_that_fails_to_start_brings_new_pods_for_all():
    world = InPlaceWorld(in_place_job()).run()
    uids = world.uids()
    world.delete(WORKER, force=True)
    for _ in range(3):
        world.settle()
        world.deliver()
    world.report(WORKER, jobs.init_failed("download"))
    world.run().run(2).run(1)
    assert (world.states[-1], world.counts) == ("Running", (2, 1))
    assert not uids.items() & world.uids().items()


def test_an_image_with_no_shell_is_recreated_for_free_even_if_it_may_never_restart():
    world = InPlaceWorld(in_place_job(restart="Never"))
    world.settle()
    message = 'exec: "sh": executable file not found in $PATH'
    world.exit(WORKER, 128, reason="StartError", message=message)
    world.run()
    assert (reason(world), supervised(world)) == ("NoShell", {False})
    assert (world.states[-1], world.counts, len(warnings(world))) == ("Running", (0, 0), 1)


def test_a_policy_that_refuses_the_volume():
    world = InPlaceWorld(in_place_job())
    refusal = Waiting(reason="PodRefused", message="downwardAPI volumes are not allowed")
    world.seen["create_failure"] = CreateFailure(refusal, world.now)
    assert (reason(world.run()), supervised(world)) == ("PodRefused", {False})


def test_a_policy_that_refuses_orders_in_the_middle_of_a_restart():
    world = InPlaceWorld(in_place_job()).run()
    world.supervisor(LAST).lingers = True
    world.supervisor(WORKER).exit(1)
    world.run().seen["orders_refused"] = "annotations are immutable"
    world.run()
    assert (reason(world), supervised(world)) == ("OrdersRefused", {False})
    assert (world.states[-1], world.counts) == ("Running", (1, 1))


class TestAsAClustersDefault:
    SETTINGS = Settings(RunPolicyDefaults.model_validate({"failurePolicy": IN_PLACE}))

    def world(self, **spec):
        manifest = in_place_job()
        manifest["spec"] |= {"runPolicy": {}, **spec}
        return InPlaceWorld(manifest, self.SETTINGS).run()

    def test_a_job_that_says_nothing_restarts_in_place(self):
        assert len(fail(self.world())) == 3

    @pytest.mark.parametrize(
        "spec",
        [
            {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}},
            {"runPolicy": {"failurePolicy": {"restartScope": "Pod"}}},
            {"runPolicy": {"failurePolicy": {"restartStrategy": "Recreate"}}},
        ],
    )
    def test_a_job_that_it_does_not_suit_is_left_alone(self, spec):
        world = self.world(**spec)
        assert (supervised(world), warnings(world)) == ({False}, [])

    def test_a_crd_that_drops_the_new_status_fields(self):
        class OldCrd(InPlaceWorld):
            def _save(self, action):
                super()._save(action)
                for field in ("goodput", "inPlaceRestarts", "inPlaceFallback"):
                    self.status.pop(field, None)
                self.status["attempt"].pop("keptPods", None)

        manifest = in_place_job()
        manifest["spec"]["runPolicy"] = {}
        world = OldCrd(manifest, self.SETTINGS).run()
        assert not fail(world)
        assert ["The CRD is older" in each.message for each in world.notices] == [True]
