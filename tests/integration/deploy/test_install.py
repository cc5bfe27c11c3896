"""The commands of the manual, on a control plane of this module's own."""

import functools
import json

import pytest
import yaml

from kubeloop.envtest import eventually
from tests.support.cluster import Cluster
from tests.support.docs import blocks
from tests.support.jobs import exited, pytorch_job
from tests.support.operator import run_operator_with


def documented(start):
    [command] = (block for block in blocks("docs/install.md", "sh") if block.startswith(start))
    return command


async def can(cluster, account, namespace, *request):
    user = f"--as=system:serviceaccount:{account}"
    answer = await cluster.kubectl("auth", "can-i", user, "-n", namespace, *request, check=False)
    return answer.stdout == "yes\n"


async def run_as_installed(own_cluster, namespace, *clusters, env=None):
    """Finish a job under an operator with the installed Deployment's account and arguments."""
    found = await own_cluster.kubectl("get", "deployment/trainop", "-n", namespace, "-ojson")
    pod = json.loads(found.stdout)["spec"]["template"]["spec"]
    kubeconfig = await own_cluster.service_account_kubeconfig(pod["serviceAccountName"], namespace)
    async with run_operator_with(kubeconfig, *pod["containers"][0]["args"], env=env) as operator:
        for cluster in clusters:
            await cluster.launch(pytorch_job())
            await cluster.report("j-master-0", exited(0))
            await cluster.wait_state("Succeeded")
        assert await operator.stop() == 0
        assert "forbidden" not in operator.log


@pytest.fixture
async def cluster(own_cluster, request):
    namespace = request.node.originalname.replace("_", "-")[:40].strip("-")
    await own_cluster.kubectl("create", "namespace", namespace)
    return Cluster(own_cluster.client, namespace)


async def assert_uninstalled(own_cluster, cluster, job):
    ours = ("all,pdb,sa,roles,rolebindings,clusterroles,clusterrolebindings", "-A", "-oname")
    left = await own_cluster.kubectl("get", *ours, "-l", "app.kubernetes.io/name=trainop")
    assert left.stdout == ""
    assert await cluster.job() == job
    kept = await own_cluster.kubectl("get", "crds", "-ojson")
    namespace = await cluster.call("GET", "/api/v1/namespaces/kubeflow")
    crds = json.loads(kept.stdout)["items"]
    assert len(crds) == 6
    assert not any("deletionTimestamp" in each["metadata"] for each in [*crds, namespace])


async def test_helm_installs_and_uninstalling_leaves_the_jobs(own_cluster, shell, cluster):
    await own_cluster.kubectl("delete", "crds", "--all")
    await shell(own_cluster, documented("helm install"))
    job = await eventually(lambda: cluster.submit(pytorch_job()))

    await shell(own_cluster, documented("helm uninstall"))
    await assert_uninstalled(own_cluster, cluster, job)


async def test_several_namespaces_are_served_with_a_role_in_each(own_cluster, shell):
    await shell(own_cluster, "for n in ops team-a team-b; do kubectl create namespace $n; done")
    await shell(
        own_cluster,
        "helm install trainop config/chart -n ops --set crds.install=false,"
        "'watchNamespace={team-a,team-b}'; kubectl apply -k config/crd",
    )
    teams = [Cluster(own_cluster.client, name) for name in ("team-a", "team-b")]

    await run_as_installed(own_cluster, "ops", *teams)
    assert not await can(own_cluster, "ops:trainop", "default", "list", "pods")

    printed = await shell(
        own_cluster, "python -m operator rbac -namespace team-a -namespace team-b"
    )
    for role in list(yaml.safe_load_all(printed.stdout))[:2]:
        namespace = teams.pop(0).namespace
        installed = await own_cluster.kubectl("get", "role/trainop", "-n", namespace, "-ojson")
        assert role["metadata"] == {"name": "trainop", "namespace": namespace}
        assert role["rules"] == json.loads(installed.stdout)["rules"]
    await shell(own_cluster, "helm uninstall trainop -n ops")


async def test_kustomize_installs_and_uninstalling_leaves_the_jobs(own_cluster, shell, cluster):
    await shell(own_cluster, documented("kubectl apply"))
    await run_as_installed(own_cluster, "kubeflow", cluster)
    job = await cluster.job()

    for level, may_create in (("admin", True), ("edit", True), ("view", False)):
        label = f"rbac.authorization.kubeflow.org/aggregate-to-kubeflow-{level}=true"
        found = await own_cluster.kubectl("get", "clusterroles", "-l", label, "-oname")
        role, account = found.stdout.strip().partition("/")[2], f"default:{level}"
        binding = (level, f"--clusterrole={role}", f"--serviceaccount={account}")
        await own_cluster.kubectl("create", "rolebinding", *binding)
        await eventually(lambda a=account: can(own_cluster, a, "default", "list", "tfjobs"))
        assert await can(own_cluster, account, "default", "create", "tfjobs") == may_create

    await shell(own_cluster, documented("kubectl delete"))
    await assert_uninstalled(own_cluster, cluster, job)


async def test_kubernetes_view_edit_and_admin_roles_cover_jobs(own_cluster, shell, cluster):
    await shell(own_cluster, documented("kubectl apply"))
    namespace = cluster.namespace
    async with own_cluster.run_controllers("clusterrole-aggregation"):
        for level, may_create in (("admin", True), ("edit", True), ("view", False)):
            account = f"{namespace}:{level}"
            binding = (level, f"--clusterrole={level}", f"--serviceaccount={account}")
            await own_cluster.kubectl("create", "rolebinding", "-n", namespace, *binding)
            for request in (("list", "tfjobs"), ("get", "pods", "--subresource=log")):
                await eventually(functools.partial(can, own_cluster, account, namespace, *request))
            assert await can(own_cluster, account, namespace, "create", "tfjobs") == may_create
    await shell(own_cluster, documented("kubectl delete"))


async def test_one_namespace_needs_no_right_outside_it_and_may_be_restricted(own_cluster, shell):
    enforce = "pod-security.kubernetes.io/enforce=restricted"
    await shell(own_cluster, "kubectl create namespace training; kubectl apply -k config/crd")
    await shell(own_cluster, "kubectl apply -k config/overlays/namespaced")
    cluster = Cluster(own_cluster.client, "training")

    await run_as_installed(own_cluster, "training", cluster, env={"KUBEFLOW_NAMESPACE": "training"})
    assert not await can(own_cluster, "training:trainop", "default", "list", "pods")

    await own_cluster.kubectl("label", "namespace", "training", enforce)
    found = await cluster.call("GET", "/apis/apps/v1/namespaces/training/deployments/trainop")
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trainop"}}
    pod["spec"] = found["spec"]["template"]["spec"]
    create = ("create", "-n", "training", "--dry-run=server", "-f", "-")
    await own_cluster.kubectl(*create, input=json.dumps(pod))
    del pod["spec"]["securityContext"]
    refused = await own_cluster.kubectl(*create, input=json.dumps(pod), check=False)
    assert "violates PodSecurity" in refused.stderr
