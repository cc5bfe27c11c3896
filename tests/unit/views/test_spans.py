"""The timeline of attempts, from statuses that the planner wrote."""

from tests.support import jobs
from tests.support.world import START, World
from trainop.jobs.planner.inputs import GangStatus, LogActivity
from trainop.views.spans import lanes
from trainop_api import PyTorchJob

GANG = {"restartScope": "Gang"}


def drawn(world):
    """Return each attempt's spans like `Training 100`, having checked that they leave no gap."""
    world.manifest["metadata"]["creationTimestamp"] = START
    found = lanes(PyTorchJob.model_validate(world.manifest), world.now)
    spans = [span for lane in found for span in lane.spans]
    assert [span.start for span in spans] == [START, *(span.end for span in spans[:-1])]
    return {
        lane.attempt: ", ".join(f"{s.activity} {(s.end - s.start).seconds}" for s in lane.spans)
        for lane in found
    }


def run(world, starting, training):
    world.settle()
    world.wait(starting)
    world.launch().wait(training)
    return world


def crash(world):
    world.exit("j-worker-0", 1)
    world.settle()
    world.wait(2)


def test_a_job_that_crashes_recovers_and_ends():
    world = run(World(jobs.pytorch_job(restart="OnFailure", failurePolicy=GANG)), 40, 100)
    crash(world)
    run(world, 8, 50).exit("j-master-0", 0)
    world.settle()
    world.wait(900)
    assert drawn(world) == {0: "Starting 40, Training 100", 1: "Recovering 10, Training 50"}


def test_time_in_a_gang_schedulers_queue():
    world = World(jobs.pytorch_job(), gang=GangStatus(queued=True))
    world.settle()
    world.wait(900)
    del world.seen["gang"]
    assert drawn(run(world, 5, 100)) == {0: "Queued 900, Starting 5, Training 100"}


def test_a_job_that_is_admitted_preempted_and_admitted_again():
    world = World(jobs.pytorch_job(suspend=True))
    world.settle()
    world.wait(60)
    assert drawn(world) == {0: "Queued 60"}
    world.edit(suspend=False)
    run(world, 5, 100).edit(suspend=True)
    world.settle()
    world.wait(30)
    assert drawn(world) == {0: "Queued 60, Starting 5, Training 100", 1: "Suspended 30"}
    world.edit(suspend=False)
    assert drawn(run(world, 7, 10)) == {1: "Unrecorded 195, Starting 7, Training 10"}


def test_a_hang():
    policy = GANG | {"stallTimeoutSeconds": 60}
    world = run(World(jobs.pytorch_job(restart="OnFailure", failurePolicy=policy)), 10, 100)
    for logs in (LogActivity(logged_by="j-master-0/pytorch"), LogActivity(silent=True)):
        world.seen["logs"] = logs
        world.settle()
    world.wait(5)
    assert drawn(world) == {0: "Starting 10, Training 40, Stalled 60", 1: "Recovering 5"}


def test_incidents_that_the_history_has_dropped_are_not_shown_as_training():
    world = run(World(jobs.pytorch_job(restart="OnFailure", failurePolicy=GANG)), 10, 700)
    for _ in range(12):
        crash(world)
        run(world, 8, 700)
    found = drawn(world)
    assert found[3].startswith("Recovering 10, Unrecorded 2120")
    assert found[12] == "Recovering 10, Training 700"


def test_pods_that_hold_accelerators_after_the_end():
    world = World(jobs.gpu_job()).launch(bound=True)
    world.wait(100)
    world.exit("j-master-0", 0)
    world.settle()
    world.wait(50)
    assert drawn(world) == {0: "Training 100, Leftover 50"}
