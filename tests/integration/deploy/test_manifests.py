"""What kustomize and Helm print."""

import shlex
import tomllib

import pytest
import yaml

from tests.support.docs import ROOT, blocks


@pytest.fixture
def render(shell, control_plane):
    async def objects(command):
        printed = (await shell(control_plane, command)).stdout
        documents = filter(None, yaml.load_all(printed, yaml.CSafeLoader))
        return {(each["kind"], each["metadata"]["name"]): each for each in documents}

    return objects


def chart(options="", namespace="kubeflow"):
    return f"helm template trainop config/chart --namespace {namespace} {options}"


def container(objects):
    [only] = objects["Deployment", "trainop"]["spec"]["template"]["spec"]["containers"]
    return only


@pytest.mark.parametrize(
    ("options", "folders"),
    [
        ("", ["default"]),
        ("--set autoscale=true", ["overlays/autoscale"]),
        ("--set crds.register=true", ["overlays/register-crds"]),
        ("--set crds.install=false,monitoring.enabled=true", ["operator", "monitoring"]),
    ],
)
async def test_the_chart_equals_the_kustomization(render, options, folders):
    expected = await render("; echo ---; ".join(f"kubectl kustomize config/{f}" for f in folders))
    expected.pop(("Namespace", "kubeflow"), None)

    assert await render(chart(options)) == expected


async def test_the_install_for_one_namespace_has_nothing_outside_it(render):
    overlay = await render("kubectl kustomize config/overlays/namespaced")
    helm = await render(chart("--set crds.install=false,watchNamespace=training", "training"))

    assert {each["metadata"].get("namespace") for each in overlay.values()} == {"training"}
    assert ("Role", "trainop") in overlay
    assert container(overlay).pop("env")[0]["name"] == "KUBEFLOW_NAMESPACE"
    assert container(helm)["args"].pop() == "--namespace=training"
    assert helm == overlay


async def test_no_role_has_a_wildcard_or_a_right_on_secrets(render):
    objects = await render(chart("--set autoscale=true,crds.register=true"))
    rules = [rule for each in objects.values() for rule in each.get("rules", ())]
    words = {word for rule in rules for listed in rule.values() for word in listed}

    assert {"pods", "leases", "customresourcedefinitions"} <= words
    assert not words & {"*", "secrets", "pods/exec", "escalate", "impersonate"}


async def test_only_the_overlays_grant_what_only_they_need(render):
    objects = await render("kubectl kustomize config/operator")
    rights = {
        (resource, verb)
        for rule in objects["ClusterRole", "trainop"]["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }

    assert ("nodes", "get") in rights
    assert not rights & {("nodes", "list"), ("customresourcedefinitions", "create")}


async def test_the_charts_values_stay_text(render):
    odd = '--gang-scheduler-name=a: "b" # c'
    values = f"--set-literal {shlex.quote(f'args[0]={odd}')} --set defaultRunPolicy.backoffLimit=3"
    objects = await render(chart(f"--set crds.install=false {values}"))

    assert container(objects)["args"][-1] == odd
    annotations = objects["Deployment", "trainop"]["spec"]["template"]["metadata"]["annotations"]
    assert yaml.safe_load(annotations["trainop/default-run-policy"]) == {"backoffLimit": 3}


async def test_the_chart_refuses_a_misspelt_value(shell, control_plane):
    done = await shell(control_plane, chart("--set replica=1"), check=False)
    assert done.returncode and "'replica' not allowed" in done.stderr


async def test_the_image_tag_is_the_projects_version(render):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    objects = await render("kubectl kustomize config/operator")
    assert container(objects)["image"] == f"trainop:{version}"


async def test_the_roles_follow_the_flags(render):
    [command] = (block for block in blocks("docs/install.md", "sh") if " rbac " in block)
    objects = await render(command)

    assert objects.keys() == {("Role", "trainop"), ("Role", "trainop-leader-election")}
    resources = {name for rule in objects["Role", "trainop"]["rules"] for name in rule["resources"]}
    assert "pytorchjobs/status" in resources
    assert not resources & {"tfjobs", "nodes"}
