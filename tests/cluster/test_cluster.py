import json
import re

import pytest

from kubeloop.envtest import eventually
from tests.cluster.cluster import HOME, PATIENCE, Pod
from tests.cluster.install import apply
from tests.support.jobs import pytorch_job
from tests.support.local import pod_specs

pytestmark = pytest.mark.timeout(4 * PATIENCE)

INSPECT_IMAGE = """
import json, os, pathlib, subprocess, sys, trainop
from importlib.util import cache_from_source, find_spec

def complaint(command):
    words = [sys.executable, "-m", "operator", command, "--help"]
    return subprocess.run(words, capture_output=True, text=True).stderr

sources = [json.__file__, *map(str, pathlib.Path(trainop.__file__).parents[1].rglob("*.py"))]
unwanted = "tests pytest torch rattler psutil filelock platformdirs".split()
print(json.dumps({
    "ids": [os.getuid(), os.getgid()],
    "read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "uncompiled": [path for path in sources if not os.path.exists(cache_from_source(path))],
    "unwanted": [name for name in unwanted if find_spec(name)],
    "complaints": "".join(map(complaint, ["describe", "logs", "render", "crd", "rbac", "run"])),
}))
"""

# A container's first process ignores a SIGKILL from inside, but not the one that the kernel sends
# to a process over its CPU time limit. A new operator may be under it, so it is given work.
KILL_OPERATOR = """
import resource, urllib.request
resource.prlimit(1, resource.RLIMIT_CPU, (1, 1))
for _ in range(5000):
    urllib.request.urlopen("http://127.0.0.1:8080/metrics").read()
"""

SERVE = """
import os, socket, time
print("the master is alive", flush=True)
with socket.create_server(("", int(os.environ["MASTER_PORT"]))):
    time.sleep(3600)
"""
FAIL_ON_CONTACT = """
import os, socket, time
while socket.socket().connect_ex((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))):
    time.sleep(0.2)
raise RuntimeError("the worker gives up")
"""


def job_of(cluster, **scripts):
    return pytorch_job("job", roles={name: cluster.role(each) for name, each in scripts.items()})


def final_weights(logs):
    """Return the digest of the weights, on which all ranks must agree."""
    [digest] = {re.search(r"^weights (\w+)$", log, re.MULTILINE)[1] for log in logs.values()}
    return digest


def assert_trained(logs):
    final_weights(logs)
    assert any(f"all {len(logs)} ranks have equal weights" in log for log in logs.values())
    master = next(log for name, log in logs.items() if name.endswith("-master-0"))
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", master)]
    assert losses[-1] < losses[0] / 2


async def in_operator(cluster, pod, script, check=True):
    return await cluster.kubectl("exec", "-n", HOME, pod, "--", "python", "-c", script, check=check)


async def test_the_image_is_unprivileged_compiled_and_lean(cluster):
    found = json.loads(await in_operator(cluster, await cluster.leader(), INSPECT_IMAGE))
    assert re.fullmatch(r"error: run needs \w+, which is not .*\n", found.pop("complaints"))
    assert found == {"ids": [65532, 65532], "read_only": True, "uncompiled": [], "unwanted": []}


async def test_the_torchrun_sample_trains(cluster, namespace):
    await cluster.submit(namespace, *cluster.sample("pytorch-torchrun.yaml"))

    await cluster.reaches(namespace, "torchrun", "Succeeded")
    assert_trained(await cluster.final_logs(namespace, "torchrun"))


async def test_the_pods_of_a_shared_service_find_each_other(cluster, namespace):
    *others, job = cluster.sample("pytorch-torchrun.yaml")
    job["metadata"]["annotations"] = {"trainop/shared-service": "true"}
    await cluster.submit(namespace, *others, job)

    await cluster.reaches(namespace, "torchrun", "Succeeded")
    assert_trained(await cluster.final_logs(namespace, "torchrun"))
    services = await cluster.kubectl("get", "services", "-n", namespace, "-oname")
    assert services.split() == ["service/torchrun"]


async def test_with_a_shared_service_by_default_a_job_trains_on_its_short_names(cluster, namespace):
    [job] = cluster.sample("pytorch-ddp.yaml")
    for spec in pod_specs(job):
        container = spec["containers"][0]
        if container["command"][0] != "env":  # The roles may share one template.
            container["command"] = ["env", "MASTER_ADDR=ddp-master-0", *container["command"]]
    await apply(cluster, "default", "--shared-service")
    try:
        await cluster.wait_for_old_replicas_to_end()
        await cluster.submit(namespace, job)
        await cluster.reaches(namespace, "ddp", "Succeeded")
    finally:
        await apply(cluster, "default")
        await cluster.wait_for_old_replicas_to_end()

    assert_trained(await cluster.final_logs(namespace, "ddp"))
    services = await cluster.kubectl("get", "services", "-n", namespace, "-oname")
    assert services.split() == ["service/ddp"]


async def test_the_ddp_sample_trains_although_the_leader_is_killed(cluster, namespace):
    leader = await cluster.leader()
    holder = await cluster.lease_holder()
    await cluster.submit(namespace, *cluster.sample("pytorch-ddp.yaml"))
    await cluster.reaches(namespace, "ddp", "Running")
    uids = {pod.metadata.uid for pod in (await cluster.pods(namespace)).values()}

    await in_operator(cluster, leader, KILL_OPERATOR, check=False)
    assert not (await cluster.status(namespace, "ddp")).ending

    status = await cluster.reaches(namespace, "ddp", "Succeeded")
    assert await cluster.lease_holder() != holder
    [manager] = (await cluster.client.get(Pod, leader, HOME))["status"]["containerStatuses"]
    assert manager["lastState"]["terminated"]["exitCode"] == 137
    assert not status.restarts
    assert {pod.metadata.uid for pod in (await cluster.pods(namespace)).values()} == uids
    assert_trained(await cluster.final_logs(namespace, "ddp"))


async def test_a_failed_job_stops_its_other_pods_and_keeps_their_logs(cluster, namespace):
    await cluster.submit(namespace, job_of(cluster, Master=SERVE, Worker=FAIL_ON_CONTACT))

    status = await cluster.reaches(namespace, "job", "Failed")
    assert status.last_failure.pod == "job-worker-0"
    assert "RuntimeError: the worker gives up" in status.last_failure.message
    logs = await cluster.final_logs(namespace, "job")
    assert logs["job-master-0"] == "the master is alive\n"
    [master] = (await cluster.pods(namespace))["job-master-0"]["status"]["containerStatuses"]
    assert "terminated" in master["state"]


async def test_a_job_deleted_while_the_operator_is_down_leaves_nothing(cluster, namespace):
    async def children():
        return (await cluster.kubectl("get", "pods,services", "-n", namespace, "-oname")).split()

    async def nothing_is_left():
        return not await children()

    await cluster.submit(namespace, job_of(cluster, Master=SERVE, Worker=SERVE))
    await cluster.reaches(namespace, "job", "Running")
    assert len(await children()) == 4
    async with cluster.operator_down():
        await cluster.kubectl("delete", "pytorchjob", "job", "-n", namespace)
        await eventually(nothing_is_left, PATIENCE)
    await cluster.leader()
    assert await nothing_is_left()


async def test_a_gang_resumes_from_its_checkpoint_after_a_kill_and_a_hang(cluster, namespace):
    # The sample keeps its checkpoint in a folder of the node.
    await cluster.kubectl(
        "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=privileged"
    )
    node = (await cluster.client.get(Pod, await cluster.leader(), HOME))["spec"]["nodeName"]

    async def train(fault):
        [job] = cluster.sample("pytorch-checkpoint.yaml")
        job["metadata"]["name"] = fault
        # A busy node must not look like a hang.
        job["spec"]["runPolicy"]["failurePolicy"]["stallTimeoutSeconds"] = 45
        for spec in pod_specs(job):
            spec["nodeName"] = node
            variables = spec["containers"][0]["env"]
            next(each for each in variables if each["name"] == "FAULT")["value"] = fault
        await cluster.submit(namespace, job)
        status = await cluster.reaches(namespace, fault, "Succeeded")
        return status, await cluster.final_logs(namespace, fault)

    status, logs = await train("none")
    undisturbed = final_weights(logs)
    assert not status.restarts

    for fault, cause in (("kill", ("kill-worker-0", 137)), ("hang", (None, None))):
        status, logs = await train(fault)
        assert (status.last_failure.pod, status.last_failure.exit_code) == cause
        assert (status.last_failure.reason == "Stalled") == (fault == "hang")
        assert status.restarts == 1
        assert all("resumes from checkpoint 100" in log for log in logs.values()), logs
        assert final_weights(logs) == undisturbed
