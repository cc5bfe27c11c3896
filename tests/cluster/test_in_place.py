"""Restarts in place under a real kubelet, which delivers the orders and starts the supervisor."""

import pytest

from kubeloop.envtest import eventually
from tests.cluster.cluster import PATIENCE
from tests.support.in_place import IN_PLACE, CheckpointRuns, Gang, with_gate
from tests.support.jobs import pytorch_job, role
from tests.support.local import pod_specs

pytestmark = pytest.mark.timeout(4 * PATIENCE)

WITHOUT_PYTHON = "alpine:3.10"
"""The image of `init-pytorch`, which any cluster that runs these tests can get."""

# The first attempt makes steps until its gate opens, and then fails. The next one succeeds.
STEPS = """
step=0
while [ $TRAINOP_ATTEMPT = 0 ]; do
    [ -s $GATE ] && echo "giving up" && exit 42
    echo "step $((step += 1))"
    sleep 0.2
done
echo trained
"""


def job_of(image, restart="OnFailure", command=("sh", "-c", STEPS), **pod_spec):
    container = {"image": image, "command": command}
    each = role(1, restart, container=container, terminationGracePeriodSeconds=1, **pod_spec)
    roles = {"Master": each, "Worker": each}
    return with_gate(pytorch_job("job", roles=roles, failurePolicy=IN_PLACE))


async def assert_warned_once(gang, outcome):
    [event] = await eventually(lambda: gang.events("InPlaceFallback"))
    assert (event["type"], event.get("count", 1)) == ("Warning", 1)
    assert outcome.status.in_place_fallback.message in event["message"]


class TestTheCheckpointSample(CheckpointRuns):
    @pytest.fixture(scope="class")
    @classmethod
    async def runs(cls, cluster):
        node = (await cluster.nodes())[0].metadata.name

        def job(fault):
            [job] = cluster.sample("pytorch-checkpoint.yaml")
            # A busy node must not look like a hang.
            job["spec"]["runPolicy"]["failurePolicy"]["stallTimeoutSeconds"] = 30
            for spec in pod_specs(job):
                spec["nodeName"] = node
                variables = {each["name"]: each for each in spec["containers"][0]["env"]}
                variables["CHECKPOINT"]["value"] = f"/checkpoints/{fault}.pt"
            return job

        async with cluster.namespace() as namespace:
            # The sample keeps its checkpoint in a folder of the node.
            privileged = "pod-security.kubernetes.io/enforce=privileged"
            await cluster.kubectl("label", "namespace", namespace, privileged)
            return await cls.train(cluster.client, namespace, job)


async def test_an_image_without_python_restarts_by_recreation(cluster, namespace):
    gang = await Gang.submit(cluster.client, namespace, job_of(WITHOUT_PYTHON))

    async def has_fallen_back():
        return (await gang.status()).in_place_fallback

    await eventually(has_fallen_back, PATIENCE)
    uids = await gang.uids()
    await gang.open_gate("worker")

    outcome = await gang.ends()
    assert outcome.counts == ("Succeeded", 1, 0, 1), outcome.status
    assert outcome.kept(uids) == set()
    assert outcome.logs == {"master": "trained\n", "worker": "trained\n"}
    await assert_warned_once(gang, outcome)


async def test_an_image_without_a_shell_runs_although_it_may_never_restart(cluster, namespace):
    """A volume hides the image's /bin, and holds nothing but a copy of busybox."""
    copy = {"name": "copy", "image": WITHOUT_PYTHON, "command": ["cp", "/bin/busybox", "/new"]}
    job = job_of(
        WITHOUT_PYTHON,
        "Never",
        ["/bin/busybox", "echo", "trained"],
        initContainers=[copy | {"volumeMounts": [{"name": "bin", "mountPath": "/new"}]}],
        volumes=[{"name": "bin", "emptyDir": {}}],
    )
    del job["spec"]["pytorchReplicaSpecs"]["Worker"]  # it would wait for a master that has ended
    [spec] = pod_specs(job)
    spec["containers"][0]["volumeMounts"].append({"name": "bin", "mountPath": "/bin"})
    gang = await Gang.submit(cluster.client, namespace, job)

    outcome = await gang.ends()
    assert (outcome.status.state, outcome.status.counted_restarts or 0) == ("Succeeded", 0)
    assert outcome.logs == {"master": "trained\n"}
    await assert_warned_once(gang, outcome)


async def test_the_pods_of_a_failed_job_show_their_real_exit_codes(cluster, namespace):
    gang = await Gang.submit(cluster.client, namespace, job_of(cluster.training_image, "Never"))
    uids = await gang.is_held()
    await gang.prints("worker", "step 1\n")

    await gang.open_gate("worker")

    outcome = await gang.ends()
    failure = outcome.status.last_failure
    assert (outcome.status.state, failure.pod, failure.exit_code) == ("Failed", "job-worker-0", 42)
    assert "giving up" in failure.message
    assert outcome.kept(uids) == {"master", "worker"}
    assert (outcome.exit_code("worker"), outcome.exit_code("master")) == (42, 143)


async def test_training_outlasts_the_operator_and_a_failure_waits_for_it(cluster, namespace):
    gang = await Gang.submit(cluster.client, namespace, job_of(cluster.training_image))
    uids = await gang.is_held()

    async def goes_on(role):
        await gang.prints(role, f"step {(await gang.log(role)).count('step ') + 10}\n")

    async with cluster.operator_down():
        await goes_on("worker")
        await gang.open_gate("worker")
        await gang.prints("worker", "[trainop] attempt 0 exited with code 42\n")
        await goes_on("master")
        assert not (await gang.status()).restarts

    outcome = await gang.ends()
    assert outcome.counts == ("Succeeded", 1, 1, 1), outcome.status
    failure = outcome.status.last_failure
    assert (failure.pod, failure.exit_code) == ("job-worker-0", 42)
    assert outcome.kept(uids) == {"master", "worker"}
    assert outcome.status.in_place_fallback is None
