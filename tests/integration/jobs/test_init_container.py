"""`init-pytorch` changes nothing about how the API server treats a worker."""

import pytest

from kubeloop.envtest import eventually
from tests.support.jobs import pytorch_job, role
from tests.support.pods import pods

LIMITS = {"cpu": "2", "memory": "1Gi"}
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def worker(container=None, **pod_spec):
    roles = {"Master": role(), "Worker": role(container=container, **pod_spec)}
    return pods(pytorch_job(roles=roles))["j-worker-0"]


async def admit(cluster, pod):
    return await cluster.call("POST", f"{cluster.core}/pods", pod, dryRun="All")


@pytest.mark.parametrize(
    ("resources", "qos"),
    [
        ({}, "BestEffort"),
        ({"limits": {"nvidia.com/gpu": 1}}, "BestEffort"),
        ({"requests": {"cpu": "0"}}, "BestEffort"),
        ({"limits": LIMITS}, "Guaranteed"),
        ({"limits": LIMITS, "requests": {"cpu": "2000m", "memory": "1024Mi"}}, "Guaranteed"),
        ({"requests": LIMITS}, "Burstable"),
        ({"limits": {"cpu": 1}}, "Burstable"),
    ],
)
async def test_a_worker_has_the_qos_class_of_its_template(cluster, resources, qos):
    pod = await admit(cluster, worker({"resources": resources}))

    assert pod["spec"]["initContainers"][0]["name"] == "init-pytorch"
    assert pod["status"]["qosClass"] == qos


@pytest.mark.parametrize("resources", [{}, {"limits": {"cpu": 4}}])
async def test_a_limit_range_that_makes_pods_guaranteed_makes_workers_so(cluster, resources):
    limits = {"limits": [{"type": "Container", "default": LIMITS}]}
    body = {"metadata": {"name": "defaults"}, "spec": limits}
    await cluster.call("POST", f"{cluster.core}/limitranges", body)

    async def is_guaranteed():
        pod = await admit(cluster, worker({"resources": resources}))
        return pod["status"]["qosClass"] == "Guaranteed"

    assert await eventually(is_guaranteed)


@pytest.mark.parametrize(
    ("own", "of_pod", "expected"),
    [
        ({}, {}, None),
        ({"privileged": True, "capabilities": {"add": ["IPC_LOCK"]}}, {}, None),
        (RESTRICTED, {}, RESTRICTED | {"runAsUser": 65534}),
        (RESTRICTED, {"runAsUser": 1000}, RESTRICTED),
        (RESTRICTED | {"runAsUser": 1000}, {}, RESTRICTED | {"runAsUser": 1000}),
        ({}, {"runAsNonRoot": True}, {"runAsUser": 65534}),
    ],
)
async def test_it_takes_the_main_containers_restrictions_and_a_uid_only_if_it_must(
    cluster, own, of_pod, expected
):
    pod = await admit(cluster, worker({"securityContext": own}, securityContext=of_pod))

    assert pod["spec"]["initContainers"][0].get("securityContext") == expected
