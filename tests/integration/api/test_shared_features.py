"""What every kind gets with no code of its own, and that the other tests show for PyTorch only."""

import json

import pytest
import yaml

from kubeloop.envtest import eventually
from tests.support.cluster import Cluster
from tests.support.crds import UPSTREAM, needs_upstream
from tests.support.jobs import exited
from tests.support.local import output_of
from tests.support.operator import run_operator
from tests.support.rules import FAILURE, KINDS, edited, job
from trainop_api import GenericJob, JAXJob, PaddleJob, TFJob, XGBoostJob

pytestmark = needs_upstream


@pytest.fixture(scope="module")
async def operator(control_plane, crds):
    text = (UPSTREAM / "crds/scheduling.x-k8s.io_podgroups.yaml").read_text()
    await control_plane.install_crds(*filter(None, yaml.safe_load_all(text)))
    async with run_operator(control_plane, "--gang-scheduler-name=coscheduler") as started:
        yield started


@pytest.mark.parametrize("model", [TFJob, PaddleJob, XGBoostJob, JAXJob, GenericJob])
async def test_gang_scheduling_metrics_and_describe(operator, control_plane, namespace, model):
    kind, run = KINDS[model], Cluster(control_plane.client, namespace, model.resource_type.plural)
    rules = [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}]
    await run.submit(edited(job(model), {FAILURE: {"rules": rules}}))
    size = (await run.wait_state("Created"))["wantedReplicas"]
    pod = (await run.wait_pods(size))["j-worker-1"]

    groups = f"/apis/scheduling.x-k8s.io/v1alpha1/namespaces/{namespace}/podgroups"
    assert (await run.call("GET", f"{groups}/j"))["spec"]["minMember"] == size
    assert pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] == "j"
    assert pod["spec"]["schedulerName"] == "coscheduler"

    await run.report("j-worker-1", exited(3, pod["spec"]["containers"][0]["name"]))

    async def counted():
        labels = {"job_namespace": namespace, "framework": kind.framework}
        return (await operator.metrics()).value("training_operator_jobs_failed_total", **labels)

    assert await eventually(counted) == 1
    where = (f"--kubeconfig={control_plane.kubeconfig}", f"--namespace={namespace}")
    report = json.loads(await output_of("describe", "j", "-o", "json", *where))
    assert (report["kind"], report["state"]) == (kind.name, "Failed")
    assert (report["failure"]["pod"], len(report["ranks"])) == ("j-worker-1", size)
    await run.clear()
