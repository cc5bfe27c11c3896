"""Jobs that were stored before this operator came, or that another instance has worked on."""

import pytest

from tests.support import jobs
from tests.support.jobs import pytorch_job, role
from tests.support.world import World
from trainop.jobs.reconcile.runtime_state import JobRuntimeState
from trainop.jobs.render.events import spec_warnings
from trainop_api import PyTorchJob

NO_MAIN = {"template": {"spec": {"containers": [{"name": "other"}]}}}


@pytest.mark.parametrize(
    ("options", "pods"),
    [
        ({"roles": {"Launcher": role(), "worker": role(2), "WORKER": role(2)}}, 3),
        ({"roles": {"Master": role(0), "Worker": role(2)}}, 2),
        ({"roles": {"Master": role(2), "Worker": role(-1)}}, 2),
        ({"roles": {"Master": NO_MAIN, "Worker": {}}}, 1),
        ({"roles": {"Master": role(), "Worker": role(2**31 - 1)}}, 1),
        ({"spec": {"nprocPerNode": "", "elasticPolicy": {"rdzvConf": [{}], "metrics": []}}}, 3),
        ({"spec": {"elasticPolicy": {"minReplicas": 5, "maxReplicas": -1, "rdzvConf": []}}}, 3),
        ({"cleanPodPolicy": "", "ttlSecondsAfterFinished": -1, "schedulingPolicy": {}}, 3),
        ({"annotations": {"trainop/sidecar-grace-seconds": "9" * 400}}, 3),
    ],
)
def test_whatever_upstreams_schema_lets_in_runs_as_far_as_it_can_and_ends(options, pods):
    world = World(pytorch_job(backoffLimit=0, **options)).launch(bound=True)
    assert len(world.pods) == pods
    assert all(event.warning for event in spec_warnings(world.job))

    for name, pod in world.pods.items():
        main = pod["spec"]["containers"][0]["name"]
        world.report(name, jobs.exited(1, main))
    world.settle()

    assert (world.states[-1], world.job_deleted) == ("Failed", False)


def stored(generation, observed, suspend, state="Running"):
    manifest = pytorch_job(suspend=suspend)
    manifest["metadata"]["generation"] = generation
    status = {"observedGeneration": observed, "conditions": [{"type": state, "status": "True"}]}
    return PyTorchJob.model_validate(manifest | {"status": status})


@pytest.mark.parametrize(
    ("then", "owed"),
    [
        (stored(3, 1, suspend=False), True),
        (stored(3, 2, suspend=False, state="Suspended"), False),
        (stored(3, 3, suspend=False), False),
    ],
    ids=["resumed at once", "carried out", "carried out and resumed while a standby was not told"],
)
def test_a_suspension_is_owed_only_until_some_instance_has_carried_it_out(then, owed):
    memory = JobRuntimeState()

    for job in (stored(2, 1, suspend=True), then):
        memory.record_suspension(job, suspend=job.run_policy.suspend)

    assert memory.was_suspended is owed
