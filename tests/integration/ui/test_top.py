"""`top`, on statuses that are set by hand so that its figures can be known."""

import json

from tests.support.cluster import Cluster
from tests.support.jobs import gpu_job, pytorch_job
from tests.support.local import output_of

GPU, HOUR = "nvidia.com/gpu", 3600
NEVER = "2999-01-01T00:00:00Z"
"""As `since`, it keeps the present activity from adding time."""


async def test_the_worst_come_first(control_plane, cluster, client):
    other = Cluster(client, f"{cluster.namespace}-b")
    await other.call("POST", "/api/v1/namespaces", {"metadata": {"name": other.namespace}})

    async def holds(where, name, activity, resources, **options):
        job = gpu_job(name, **options)
        job["metadata"]["labels"] = {"test": cluster.namespace}
        await where.submit(job)
        record = {"resources": resources, "activity": activity, "since": NEVER}
        await where.call(
            "PATCH", f"{where.jobs}/{name}/status", {"status": {"accelerators": record}}
        )

    await cluster.submit(pytorch_job("on-cpus"))
    await holds(cluster, "busy", "Training", {GPU: {"held": 64, "trainingSeconds": 90 * HOUR}})
    await holds(cluster, "over", None, {GPU: {"trainingSeconds": HOUR, "stalledSeconds": 9 * HOUR}})
    stuck = {"held": 8, "startingSeconds": 90}
    await holds(other, "stuck", "Starting", {GPU: stuck, "amd.com/gpu": {"trainingSeconds": 1}})
    await holds(other, "remote", "Starting", {GPU: stuck}, managedBy="kueue.x-k8s.io/multikueue")

    async def top(*flags):
        selected = ("--kubeconfig", control_plane.kubeconfig, "-l", f"test={cluster.namespace}")
        return await output_of("top", *selected, *flags)

    try:
        table = await top("--resource", GPU, "--limit", "2")
        as_json = json.loads(await top("-n", cluster.namespace, "-o", "json"))
        wide = await top("-n", other.namespace, "-o", "wide")
        nothing = await top("--resource", "example.com/tpu")
    finally:
        await other.clear()

    assert [" ".join(line.split()) for line in table.splitlines()] == [
        "NAMESPACE JOBS RESOURCE HELD WASTING TIME WASTED",
        f"{other.namespace} 1 {GPU} 8 8 1m30s 1m30s (100%)",
        f"{cluster.namespace} 2 {GPU} 64 0 100.0h 9.0h (9%)",
        "",
        "NAMESPACE JOB RESOURCE HELD WASTING TIME WASTED NOW",
        f"{other.namespace} pytorchjob/stuck {GPU} 8 8 1m30s 1m30s (100%) Starting",
        f"{cluster.namespace} pytorchjob/over {GPU} 0 0 10.0h 9.0h (90%)",
        "and 1 more with --limit 0",
    ]
    [namespace] = as_json["namespaces"]
    assert (namespace["wastedSeconds"], namespace["seconds"]["stalled"]) == (9 * HOUR, 9 * HOUR)
    assert [job["name"] for job in as_json["jobs"]] == ["over", "busy"]
    assert "STARTING   TRAINING" in wide and "amd.com/gpu" in wide
    assert nothing == "No job in any namespace has held example.com/tpu.\n"
