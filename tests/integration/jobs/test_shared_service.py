"""One service for all the pods of a job."""

import pytest

from kubeloop.envtest import eventually
from tests.support.jobs import exited, pytorch_job

pytestmark = pytest.mark.usefixtures("operator")

SHARED = "trainop/shared-service"


def shared_job(**options):
    return pytorch_job(annotations={SHARED: "true"}, **options)


def master_addresses(pods):
    variables = (each for pod in pods.values() for each in pod["spec"]["containers"][0]["env"])
    return {each["value"] for each in variables if each["name"] == "MASTER_ADDR"}


async def annotate(cluster, value):
    await cluster.call("PATCH", f"{cluster.jobs}/j", {"metadata": {"annotations": {SHARED: value}}})


async def test_it_selects_every_pod_and_outlives_a_scale_down(cluster):
    pods = await cluster.launch(shared_job(workers=20, cleanPodPolicy="All"))

    [service] = (await cluster.services()).values()
    assert (service["metadata"]["name"], service["spec"]["clusterIP"]) == ("j", "None")
    assert [port["port"] for port in service["spec"]["ports"]] == [23456]
    for name, pod in pods.items():
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == (name, "j")
    assert master_addresses(pods) == {"j-master-0.j"}
    assert "j-master-0.j" in pods["j-worker-0"]["spec"]["initContainers"][0]["command"]

    await cluster.scale(1)
    await cluster.wait_pods(2)
    assert await cluster.services() == {"j": service}
    await cluster.report("j-master-0", exited(0))
    await cluster.wait_services(0)


async def test_a_change_of_the_annotation_waits_for_a_suspension(cluster):
    await cluster.launch(pytorch_job())

    await annotate(cluster, "true")
    await cluster.scale(3)
    assert master_addresses(await cluster.wait_pods(4)) == {"j-master-0"}
    assert "j" not in await cluster.wait_services(4)

    await cluster.edit({"runPolicy": {"suspend": True}})
    await cluster.wait_pods(0)
    await cluster.wait_services(0)
    await cluster.edit({"runPolicy": {"suspend": False}})
    assert master_addresses(await cluster.wait_pods(4)) == {"j-master-0.j"}
    assert list(await cluster.services()) == ["j"]


async def test_it_comes_back_for_the_pods_that_need_it_even_without_the_annotation(cluster):
    await cluster.launch(shared_job())
    await annotate(cluster, None)

    await cluster.call("DELETE", f"{cluster.core}/services/j")

    assert list(await eventually(cluster.services)) == ["j"]


async def test_no_pod_starts_while_another_service_has_the_name(cluster):
    theirs = {"metadata": {"name": "j"}, "spec": {"clusterIP": "None"}}
    theirs = await cluster.call("POST", f"{cluster.core}/services", theirs)

    await cluster.submit(shared_job())

    assert (await cluster.wait_waiting("NameTaken"))["message"].startswith("j: a service")
    assert await cluster.pods() == {}
    assert await cluster.call("GET", f"{cluster.core}/services/j") == theirs
    await cluster.call("DELETE", f"{cluster.core}/services/j")
    await cluster.wait_pods(3)


async def test_a_value_that_is_no_boolean_is_reported(cluster):
    await cluster.submit(pytorch_job(annotations={SHARED: "yes"}))

    assert SHARED in (await cluster.wait_event("InvalidAnnotation"))["message"]
    await cluster.wait_services(3)
