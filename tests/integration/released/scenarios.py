"""Takes jobs to the states in which they are recorded: one of each kind, and one in each state."""

from tests.integration.released.operators import KINDS
from tests.integration.released.stored_jobs import NODE, JobOnCluster
from tests.support.jobs import exited, pytorch_job, restarted, role, stuck
from tests.support.rules import job
from trainop_api import PyTorchJob, TrainingJob

RELIES_ON_DEFAULTS = {
    "ports": [{"name": "pytorchjob-port", "containerPort": 29500}],
    "readinessProbe": {"grpc": {"port": 50051}},
    "resources": {"limits": {"cpu": "500m"}},
}
GANG = {
    "restartScope": "Gang",
    "avoidNodeAfterFailures": 3,
    "startupTimeoutSeconds": 3600,
    "rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}],
}


def all_scenarios(client):
    """Return a coroutine for each job, whose result is its `JobOnCluster`."""
    states = [_restarted, _restarted_in_place, _gang, _scaled, _waiting, _suspended]
    states += [_succeeded, _failed]
    return [_of_kind(client, model) for model in KINDS] + [each(client) for each in states]


async def _launch(client, manifest, model=PyTorchJob, ready="2/2"):
    run = JobOnCluster(client, model, manifest["metadata"]["name"])
    await run.submit(manifest)
    await run.reaches("Running", kubelet=True, ready=ready)
    return run


async def _of_kind(client, model):
    name = f"running-{model.__name__.lower()}"
    if model is TrainingJob:
        manifest = job(model, name, trainer={"min-instance": 1})
    elif model is PyTorchJob:
        roles = {each: role(container=RELIES_ON_DEFAULTS) for each in ("Master", "Worker")}
        manifest = pytorch_job(name, roles=roles, spec={"nprocPerNode": "auto"})
    else:
        has_master = "Master" in KINDS[model].roles
        manifest = job(model, name, {"Master": 1, "Worker": 1} if has_master else None)
    return await _launch(client, manifest, model)


async def _restarted(client):
    run = await _launch(client, pytorch_job("restarted", workers=1, restart="ExitCode"))
    await run.report("restarted-worker-0", exited(137, reason="OOMKilled"))
    await run.reaches("Restarting")
    await run.reaches("Running", kubelet=True, restarts=1, ready="2/2")
    return run


async def _restarted_in_place(client):
    run = await _launch(client, pytorch_job("restarted-in-place", workers=1, backoffLimit=3))
    await run.report("restarted-in-place-worker-0", restarted(2))
    await run.reaches("Running", restarts=2, ready="2/2")
    return run


async def _gang(client):
    manifest = pytorch_job("restarted-gang", workers=1, backoffLimit=5, failurePolicy=GANG)
    run = await _launch(client, manifest)
    await run.report("restarted-gang-worker-0", exited(1, message="CUDA error"))
    await run.reaches("Restarting")
    await run.reaches("Running", kubelet=True, restarts=1, ready="2/2")
    return run


async def _scaled(client):
    manifest = pytorch_job(
        "scaled-elastic",
        master=False,
        workers=1,
        spec={"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3, "rdzvBackend": "c10d"}},
        annotations={"trainop/shared-service": "true"},
    )
    run = await _launch(client, manifest, ready="1/1")
    await run.scale(2, run.name)
    await run.reaches("Running", kubelet=True, ready="2/2", observed_generation=2)
    return run


async def _waiting(client):
    run = JobOnCluster(client, PyTorchJob, "waiting")
    await run.submit(pytorch_job("waiting", workers=0))
    await run.wait_pods(1, "waiting")
    await run.bind("waiting-master-0", NODE)
    await run.report("waiting-master-0", stuck("ImagePullBackOff", "the registry is down"))
    await run.wait_waiting("ImagePullBackOff", "waiting")
    return run


async def _suspended(client):
    run = await _launch(client, pytorch_job("suspended", workers=1))
    await run.edit({"runPolicy": {"suspend": True}}, run.name)
    await run.reaches("Suspended", observed_generation=2)
    for pod in await run.pods(run.name):
        await run.delete_pod(pod, grace=0)
    await run.wait_services(0, run.name)
    return run


async def _succeeded(client):
    run = await _launch(client, pytorch_job("succeeded", workers=1))
    for pod in ("succeeded-worker-0", "succeeded-master-0"):
        await run.report(pod, exited(0))
    await run.reaches("Succeeded")
    return run


async def _failed(client):
    run = await _launch(client, pytorch_job("failed", workers=1, restart="Never"))
    await run.report("failed-worker-0", exited(1, message="ValueError: bad batch"))
    await run.reaches("Failed")
    await run.report("failed-master-0", exited(1))
    return run
