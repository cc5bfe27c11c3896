"""Installing TrainJob: never without a CRD for JobSet, and never over a real one."""

import json

import pytest
import yaml

from kubeloop.envtest import eventually
from tests.integration.released.records import lost
from tests.support.cluster import Cluster
from tests.support.crds import UPSTREAM, needs_upstream
from tests.support.docs import ROOT, blocks
from tests.support.jobs import stamp
from tests.support.operator import run_operator, run_operator_with, settle
from tests.support.trainjob import API, runtime, train_job
from trainop.crds import definition, models_of, placeholders
from trainop.kinds.trainjob import Train
from trainop_api import TrainingRuntime

JOBSETS, TRAINJOBS = "jobsets.jobset.x-k8s.io", "trainjobs.trainer.kubeflow.org"
FLAG = "--enable-scheme=trainjob"
INSTALL_CRDS, WITH_KUSTOMIZE, WITH_HELM = blocks("docs/trainjob.md", "sh")[:3]


def crd_of(group, kind):
    """Return a CRD that stands for another project's, and that can be told from our placeholder."""
    (crd,) = json.loads(json.dumps(placeholders(Train())))
    crd["metadata"] = {"name": f"{kind.lower()}s.{group}"}
    crd["spec"] |= {"group": group, "names": {"kind": kind, "plural": f"{kind.lower()}s"}}
    crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    return crd


async def crds(cluster):
    found = json.loads((await cluster.kubectl("get", "crds", "-ojson")).stdout)["items"]
    return {each["metadata"]["name"]: each for each in found}


@pytest.fixture(autouse=True)
async def _no_crds(own_cluster):
    await own_cluster.kubectl("delete", "crds", "--all")


async def install_by_command(cluster, shell):
    await shell(cluster, INSTALL_CRDS)


async def install_by_operator(cluster, shell):
    async with run_operator(cluster, FLAG, "--register-crds"):
        pass


WAYS = pytest.mark.parametrize("install", [install_by_command, install_by_operator])


@WAYS
async def test_jobsets_crd_is_there_before_trainjobs(own_cluster, shell, install):
    await install(own_cluster, shell)

    found = await crds(own_cluster)
    order = sorted(found, key=lambda name: int(found[name]["metadata"]["resourceVersion"]))
    assert (order[0], order[-1], len(order)) == (JOBSETS, TRAINJOBS, 4)


@WAYS
async def test_a_real_jobset_crd_is_left_as_it_is(own_cluster, shell, install):
    await own_cluster.install_crds(crd_of("jobset.x-k8s.io", "JobSet"))
    before = (await crds(own_cluster))[JOBSETS]

    await install(own_cluster, shell)

    found = await crds(own_cluster)
    assert found[JOBSETS] == before and TRAINJOBS in found


async def test_no_manifest_that_we_print_has_either_crd(own_cluster, shell):
    folders = [path.parent for path in ROOT.glob("config/**/kustomization.yaml")]
    everything = "trainJob.enabled=true,mpi.enabled=true,mpi.exec=true"
    commands = [f"kubectl kustomize {folder}" for folder in folders]
    commands += [f"helm template t config/chart --set {everything}", "python -m operator crd"]

    printed = (await shell(own_cluster, "; ".join(commands))).stdout
    refused = await shell(own_cluster, f"python -m operator crd {FLAG}", check=False)

    assert "name: mpijobs.kubeflow.org" in printed and "name: torch-distributed" in printed
    assert f"name: {JOBSETS}" not in printed and f"name: {TRAINJOBS}" not in printed
    assert (refused.returncode, refused.stdout) == (1, "") and "add --apply" in refused.stderr


@pytest.mark.parametrize("commands", [WITH_HELM, WITH_KUSTOMIZE], ids=["helm", "kustomize"])
async def test_the_documented_install_runs_a_job_on_a_shipped_runtime(own_cluster, shell, commands):
    await shell(own_cluster, f"{INSTALL_CRDS}\n{commands}")
    found = await own_cluster.kubectl("get", "deployment/trainop", "-n", "kubeflow", "-ojson")
    pod = json.loads(found.stdout)["spec"]["template"]["spec"]
    kubeconfig = await own_cluster.service_account_kubeconfig("trainop", "kubeflow")
    cluster, name = Cluster(own_cluster.client, "default", "trainjobs", API), commands.split()[0]

    async with run_operator_with(kubeconfig, *pod["containers"][0]["args"]) as operator:
        await cluster.submit(train_job(name, "torchtune-llama3.2-1b"))
        await cluster.wait_pods(2, name)
        assert await operator.stop() == 0
        assert "forbidden" not in operator.log
    for request in ("clustertrainingruntimes", "cm/kubeflow-trainer-public -n kubeflow-system"):
        await own_cluster.kubectl("get", *request.split(), "--as=anyone")
    if name == "helm":
        await shell(own_cluster, "helm uninstall trainop -n kubeflow")


async def test_the_operator_warns_of_kueue_with_no_jobset(own_cluster):
    kueue = crd_of("kueue.x-k8s.io", "Workload")
    await own_cluster.install_crds(kueue, *map(definition, models_of(Train())))

    async with run_operator(own_cluster, FLAG) as operator:
        assert f"Kueue exits without the CRD {JOBSETS}" in operator.log


@needs_upstream
async def test_on_trainers_crds_nothing_is_run_and_on_ours_its_jobs_open_whole(own_cluster, shell):
    theirs = (yaml.load(p.read_text(), yaml.CSafeLoader) for p in UPSTREAM.glob("trainer/crds/*"))
    await own_cluster.install_crds(*theirs)
    await own_cluster.kubectl("create", "namespace", "trainer")
    cluster = Cluster(own_cluster.client, "trainer", "trainjobs", API)
    await cluster.create(TrainingRuntime, runtime())
    ended = {"type": "Complete", "status": "True", "reason": "AllJobsCompleted", "message": "done"}
    status = {"status": {"conditions": [ended | {"lastTransitionTime": stamp()}]}}
    await cluster.submit(
        train_job("done", trainer={"numNodes": 2, "resourcesPerNode": {"limits": {"cpu": 1}}})
    )
    done = await cluster.call("PATCH", f"{cluster.jobs}/done/status", status)
    await cluster.submit(train_job())

    async with run_operator(own_cluster, FLAG) as operator:
        assert FLAG.lower() in (await cluster.wait_event("CrdOutdated"))["message"].lower()
        assert (await cluster.pods(), await cluster.status()) == ({}, {})

        await shell(own_cluster, INSTALL_CRDS)
        await eventually(cluster.pods, 60)
        await settle(operator)

    now = await cluster.job("done")
    assert lost(done, now) == [] and now["status"] == done["status"]
    assert await cluster.pods("done") == {}
