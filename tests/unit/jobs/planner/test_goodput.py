"""`status.goodput` gives each second of a job to one activity."""

from datetime import timedelta

from tests.support import jobs
from tests.support.in_place_world import InPlaceWorld, in_place_job
from tests.support.world import World
from trainop.jobs.planner.inputs import GangStatus, LogActivity
from trainop_api import Goodput

GANG = {"restartScope": "Gang"}


def spent(world):
    seconds = Goodput.model_validate(world.status["goodput"]).seconds(world.now)
    return {activity.value: each for activity, each in seconds.items() if each}


def trained_for(seconds, **policy):
    world = World(jobs.pytorch_job(restart="OnFailure", **policy))
    world.settle()
    world.wait(40)
    world.launch().wait(seconds)
    return world


def test_a_job_that_starts_trains_and_ends():
    world = trained_for(100)
    world.exit("j-master-0", 0)
    world.settle()
    world.wait(500)
    assert spent(world) == {"Starting": 40, "Training": 100}
    assert "activity" not in world.status["goodput"]


def test_a_steady_job_costs_no_write():
    world = trained_for(100)
    world.now += timedelta(hours=1)
    assert world.writes(world.plan()) == []
    assert spent(world)["Training"] == 3700


def test_recovery_runs_from_the_exit_until_all_new_pods_run():
    world = trained_for(100, failurePolicy=GANG)
    world.exit("j-worker-0", 1, ago=3)
    for seconds in (0, 2, 20):
        world.wait(seconds)
    world.launch().wait(10)
    assert spent(world) == {"Starting": 40, "Training": 107, "Recovering": 25}


def test_a_container_that_the_kubelet_restarts():
    world = trained_for(100)
    world.report("j-worker-0", jobs.restarted(1, at=world.now - timedelta(seconds=12)))
    world.settle()
    assert spent(world) == {"Starting": 40, "Training": 88, "Recovering": 12}
    assert world.status["goodput"]["activity"] == "Training"


def test_a_stall_that_the_logs_show_is_as_long_as_its_timeout():
    world = trained_for(100, failurePolicy={"stallTimeoutSeconds": 60})
    for logs in (LogActivity(logged_by="j-master-0/pytorch"), LogActivity(silent=True)):
        world.seen["logs"] = logs
        world.settle()
    assert spent(world) == {"Starting": 40, "Training": 40, "Stalled": 60}
    assert world.status["goodput"]["activity"] == "Recovering"


def test_supervisors_show_when_training_began_and_when_it_stopped():
    policy = {"stallTimeoutSeconds": 60, "stallLogText": "loss"}
    world = InPlaceWorld(in_place_job(policy=policy)).run()
    for seconds in (25, 50, 50):
        world.run(seconds).supervisor("j-master-0").log_progress()
    world.run(70).run(8).supervisor("j-master-0").log_progress()
    world.run(5)
    assert spent(world) == {"Starting": 25, "Training": 105, "Stalled": 70, "Recovering": 8}


def test_time_in_a_queue_or_under_suspension_is_nobodys():
    world = World(jobs.pytorch_job(), gang=GangStatus(queued=True))
    world.settle()
    world.wait(900)
    del world.seen["gang"]
    world.settle()
    world.wait(5)
    world.launch().wait(100)
    for suspend, seconds in ((True, 900), (False, 7)):
        world.edit(suspend=suspend)
        world.settle()
        world.wait(seconds)
    assert spent(world) == {"Starting": 12, "Training": 100}


def test_a_job_of_an_earlier_release_gets_its_record_with_its_next_write():
    world = trained_for(100)
    del world.status["goodput"]
    assert world.writes(world.plan()) == []
    world.exit("j-master-0", 0)
    world.settle()
    assert spent(world) == {"Training": 100}
