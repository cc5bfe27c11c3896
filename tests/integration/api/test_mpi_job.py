"""MPIJob under the operator, with the permissions that are generated for it."""

import base64
import json

import pytest
from cryptography.hazmat.primitives import serialization

from kubeloop import Untyped
from kubeloop.envtest import Answer, eventually
from tests.support.cluster import Cluster
from tests.support.jobs import container, exited, running
from tests.support.local import output_of
from tests.support.mpi import VERSIONS, file_of, mpi_job, mpi_role
from tests.support.operator import HOME, generated_roles, service_account
from trainop.mpi.exec_access import Role, RoleBinding, ServiceAccount
from trainop_api import MPIJob, MPIJobV1

FLAG = "--enable-scheme=mpijob"
MODELS = {"v2beta1": MPIJob, "v1": MPIJobV1}


class Secret(Untyped, plural="secrets"):
    pass


@pytest.fixture
async def cluster(client, crds, namespace):
    played = Cluster(client, namespace, "mpijobs", "kubeflow.org/v2beta1")
    yield played
    await played.clear()


async def submit(cluster, version="v2beta1", *arguments, **options):
    return await cluster.create(MODELS[version], mpi_job(version, *arguments, **options))


async def launchers_file(cluster, name, text):
    async def holds():
        assert file_of((await cluster.pods())["j-launcher"], name) == text
        return True

    await eventually(holds)


async def may_exec(cluster, control_plane, account, pod):
    user = f"--as=system:serviceaccount:{cluster.namespace}:{account}"
    request = ("create", f"pods/{pod}", "--subresource=exec", "-n", cluster.namespace)
    return (
        await control_plane.kubectl("auth", "can-i", user, *request, check=False)
    ).stdout == "yes\n"


async def test_the_key_is_made_once_before_any_pod_and_is_never_shown(
    start_operator, cluster, proxy
):
    operator = await start_operator(FLAG, "--zap-log-level=debug", proxy=proxy)
    job = await submit(cluster)
    pods = await cluster.wait_pods(3)

    (secret,) = await cluster.client.list(Secret, cluster.namespace)
    data = {key: base64.b64decode(value) for key, value in secret["data"].items()}
    key = serialization.load_pem_private_key(data["ssh-privatekey"], None)
    assert key.public_key() == serialization.load_ssh_public_key(data["ssh-publickey"])
    assert (key.curve.name, secret["immutable"], job.controls(secret)) == ("secp521r1", True, True)
    for pod in pods.values():
        assert pod["spec"]["volumes"][0]["secret"]["secretName"] == secret.metadata.name
    created = [each.resource for each in proxy.requests if each.method == "POST"]
    assert created.index("secrets") < created.index("pods")

    await operator.restart()
    await cluster.run_all(3)
    assert await cluster.client.list(Secret, cluster.namespace) == [secret]
    assert {each.method for each in proxy.requests if each.resource == "secrets"} == {"POST"}
    shown = operator.log + json.dumps([await cluster.job(), await cluster.events()])
    assert data["ssh-privatekey"].decode().splitlines()[1] not in shown


async def test_a_refusal_that_quotes_the_key_is_shown_without_it(
    start_operator, cluster, control_plane, namespace
):
    policy = {
        "matchConstraints": {
            "resourceRules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "operations": ["CREATE"],
                    "resources": ["secrets"],
                }
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        },
        "validations": [
            {
                "expression": "false",
                "messageExpression": "'no keys: ' + object.data['ssh-privatekey']",
            }
        ],
    }
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    for plural, spec in (("ies", policy), ("ybindings", binding)):
        await cluster.call("POST", path + plural, {"metadata": {"name": namespace}, "spec": spec})
    probe = ("create", "secret", "generic", "p", "--from-literal=ssh-privatekey=quoted")

    async def is_enforced():
        tried = await control_plane.kubectl(
            *probe, "-n", namespace, "--dry-run=server", check=False
        )
        return base64.b64encode(b"quoted").decode() in tried.stderr

    await eventually(is_enforced)
    operator = await start_operator(FLAG, "--zap-log-level=debug")
    await submit(cluster)

    waiting = await cluster.wait_waiting("PodRefused")
    assert waiting["message"].endswith("no keys: ...")
    assert (await cluster.wait_event("PodRefused"))["message"] == waiting["message"]
    assert base64.b64encode(b"-----BEGIN EC PRIVATE").decode() not in operator.log
    assert await cluster.pods() == {}


@pytest.mark.parametrize(("version", "role"), [("v2beta1", "mpi-ssh"), ("v1", "mpi-exec")])
async def test_a_job_waits_for_a_missing_permission_and_starts_once_its_namespace_grants_it(
    start_operator, cluster, control_plane, namespace, version, role
):
    default = await generated_roles()
    await start_operator(FLAG, rights=default)
    await submit(cluster, version)

    waiting = await cluster.wait_waiting("MissingPermission")
    assert f"Bind the role trainop-{role}" in waiting["message"]
    assert await cluster.pods() == {}

    printed = await output_of("rbac", FLAG, f"--namespace={namespace}")
    await control_plane.kubectl("apply", "-n", namespace, "-f-", input=printed)
    account = f"--serviceaccount={HOME}:{await service_account(control_plane, default)}"
    await control_plane.kubectl(
        "create", "rolebinding", "b", "-n", namespace, account, f"--role=trainop-{role}"
    )
    await cluster.run_all(3)
    await cluster.wait_waiting(None)


async def test_a_users_own_secret_or_account_needs_no_permission(start_operator, cluster):
    await start_operator(FLAG, rights=await generated_roles())
    await cluster.create(ServiceAccount, {"metadata": {"name": "own"}})

    await submit(cluster, "v2beta1", "a", annotations={"trainop/ssh-secret": "own"})
    await submit(cluster, "v1", "b", launcher=mpi_role(serviceAccountName="own"))

    over_ssh, over_exec = await cluster.wait_pods(3, "a"), await cluster.wait_pods(3, "b")
    assert over_ssh["a-worker-0"]["spec"]["volumes"][0]["secret"]["secretName"] == "own"
    assert over_exec["b-launcher"]["spec"]["serviceAccountName"] == "own"


async def test_an_outage_while_the_key_is_sent_only_delays_the_job(start_operator, cluster, proxy):
    await start_operator(FLAG, proxy=proxy)
    proxy.inject(Answer(500), lambda request: request.resource == "secrets")
    await submit(cluster)

    await cluster.wait_pods(3)
    assert len(await cluster.client.list(Secret, cluster.namespace)) == 1


async def test_a_launcher_may_exec_into_the_workers_that_it_has_now(
    start_operator, cluster, control_plane
):
    await start_operator(FLAG)
    await submit(cluster, "v1")
    await cluster.run_all(3)
    await eventually(lambda: may_exec(cluster, control_plane, "j-launcher", "j-worker-1"))
    assert not await may_exec(cluster, control_plane, "j-launcher", "j-worker-2")
    assert await cluster.services() == {}

    await cluster.edit({"mpiReplicaSpecs": {"Worker": {"replicas": 3}}})

    await eventually(lambda: may_exec(cluster, control_plane, "j-launcher", "j-worker-2"))
    await launchers_file(cluster, "hostfile", "".join(f"j-worker-{i} slots=1\n" for i in range(3)))


async def test_a_job_waits_until_the_access_of_an_earlier_one_has_been_collected(
    start_operator, cluster
):
    await start_operator(FLAG)
    await submit(cluster, "v1")
    pods = await cluster.wait_pods(3)
    await cluster.delete(MPIJob, "j")
    for name in pods:
        await cluster.delete_pod(name)

    job = await submit(cluster, "v1")

    assert (
        "ServiceAccount j-launcher exists" in (await cluster.wait_waiting("NameTaken"))["message"]
    )
    for model in (RoleBinding, Role, ServiceAccount):
        await cluster.delete(model, "j-launcher")
    await cluster.wait_pods(3)
    assert job.controls(await cluster.get(RoleBinding, "j-launcher"))


async def test_the_launchers_files_follow_its_workers(start_operator, cluster):
    await start_operator(FLAG)
    await submit(cluster)
    await cluster.wait_pods(3)
    ready = running(container("mpi"))

    await cluster.report("j-launcher", {"podIP": "10.0.0.9"})
    await cluster.report("j-worker-1", ready | {"podIP": "10.0.0.2"})
    only_one = f"#!/bin/sh\necho j-worker-1.j.{cluster.namespace}.svc\n"
    await launchers_file(cluster, "discover_hosts.sh", only_one)
    await launchers_file(cluster, "addresses", "")

    await cluster.report("j-worker-0", ready | {"podIP": "10.0.0.1"})
    await launchers_file(cluster, "addresses", "10.0.0.9\n10.0.0.1\n10.0.0.2")

    await cluster.evict("j-worker-0")
    await launchers_file(cluster, "discover_hosts.sh", only_one)


async def test_an_update_through_the_other_version_does_not_change_the_transport(
    start_operator, cluster
):
    await start_operator(FLAG)
    await submit(cluster, "v1", suspend=True)
    await cluster.wait_state("Suspended")

    job = await cluster.job()
    del job["spec"]["transport"]
    job["spec"]["runPolicy"]["suspend"] = False
    assert (await cluster.call("PUT", f"{cluster.jobs}/j", job))["spec"]["transport"] == "SSH"

    assert (await cluster.wait_pods(3))["j-worker-0"]["spec"]["containers"][0]["command"] == [
        "sleep"
    ]
    await cluster.wait_event("TransportKept")


@pytest.mark.parametrize("version", VERSIONS)
async def test_the_commands_and_metrics_know_it(
    start_operator, cluster, control_plane, tmp_path, version
):
    operator = await start_operator(FLAG)
    where = (f"--kubeconfig={control_plane.kubeconfig}", f"--namespace={cluster.namespace}")
    (tmp_path / "job.json").write_text(json.dumps(mpi_job(version)))

    await output_of("submit", tmp_path / "job.json", *where)
    await cluster.run_all(3)
    await cluster.report("j-launcher", exited(0, "mpi"))
    await cluster.wait_state("Succeeded")

    report = json.loads(await output_of("describe", "mpij/j", "-o", "json", *where))
    assert [(each["rank"], each["pod"]) for each in report["ranks"]] == [
        (0, "j-launcher"),
        (1, "j-worker-0"),
        (2, "j-worker-1"),
    ]
    assert "MPIJob" in await output_of("list", *where)
    counted = (await operator.metrics()).value
    assert counted("training_operator_jobs_successful_total", framework="mpi") == 1
    await output_of("rerun", "j", "--name=again", *where)
    again = await cluster.until(lambda status: "transport" in status, "again")
    assert again["transport"] == {"v1": "Exec", "v2beta1": "SSH"}[version]
