"""What kustomize and Helm print."""

import re
import shlex
import tomllib

import pytest
import yaml

from tests.support.docs import ROOT, blocks
from trainop.cli.flags import parse


@pytest.fixture
def render(shell, control_plane):
    async def objects(command):
        printed = (await shell(control_plane, command)).stdout
        documents = filter(None, yaml.load_all(printed, yaml.CSafeLoader))
        return {(each["kind"], each["metadata"]["name"]): each for each in documents}

    return objects


def chart(options="", namespace="kubeflow"):
    return f"helm template trainop config/chart --namespace {namespace} {options}"


@pytest.fixture
def chart_with(tmp_path):
    """Returns the command that renders the chart with this text as a values file."""

    def command(values):
        (tmp_path / "values.yaml").write_text(values)
        return chart("--set crds.install=false --values values.yaml")

    return command


def pod(objects):
    return objects["Deployment", "trainop"]["spec"]["template"]


def container(objects):
    [only] = pod(objects)["spec"]["containers"]
    return only


@pytest.mark.parametrize(
    ("options", "folders"),
    [
        ("", ["default"]),
        ("--set autoscale=true", ["overlays/autoscale"]),
        ("--set mpi.enabled=true", ["overlays/mpi"]),
        ("--set mpi.enabled=true,mpi.exec=true", ["overlays/mpi-exec"]),
        ("--set trainJob.enabled=true", ["overlays/trainjob"]),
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


async def test_ssh_adds_only_the_right_to_create_secrets_and_can_do_without(render):
    async def grants(options):
        objects = await render(chart(f"--set crds.install=false,{options}"))
        return {name: each["rules"] for name, each in objects.items() if "rules" in each}

    plain = await grants("mpi.enabled=false,mpi.exec=true")
    create = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]

    assert await grants("mpi.enabled=true") == {**plain, ("ClusterRole", "trainop-mpi-ssh"): create}
    assert await grants("mpi.enabled=true,mpi.ssh=false") == plain
    assert (await grants("mpi.enabled=true,watchNamespace=a"))["Role", "trainop-mpi-ssh"] == create


async def test_the_chart_adds_mpi_job_to_the_kinds_that_its_arguments_name(render):
    options = "--set crds.install=false,mpi.enabled=true,args[0]=--enable-scheme=tfjob"

    assert container(await render(chart(options)))["args"][1:] == [
        "--enable-scheme=mpijob",
        "--enable-scheme=tfjob",
    ]


async def test_only_the_overlays_grant_what_only_they_need(render):
    objects = await render("kubectl kustomize config/operator")
    rights = {
        (resource, verb)
        for rule in objects["ClusterRole", "trainop"]["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }

    assert {verb for resource, verb in rights if resource == "nodes"} == {"get", "list", "watch"}
    assert ("customresourcedefinitions", "create") not in rights


async def test_the_charts_values_stay_text(render):
    odd = '--gang-scheduler-name=a: "b" # c'
    values = f"--set-literal {shlex.quote(f'args[0]={odd}')} --set defaultRunPolicy.backoffLimit=3"
    objects = await render(chart(f"--set crds.install=false {values}"))

    assert container(objects)["args"][-1] == odd
    annotations = pod(objects)["metadata"]["annotations"]
    assert yaml.safe_load(annotations["trainop/default-run-policy"]) == {"backoffLimit": 3}


async def test_the_chart_refuses_a_misspelt_value(shell, control_plane):
    done = await shell(control_plane, chart("--set replica=1"), check=False)
    assert done.returncode and "'replica' not allowed" in done.stderr


async def test_the_pod_names_no_uid_and_the_image_a_numeric_one_that_is_not_root(render):
    objects = await render("kubectl kustomize config/operator")
    context = pod(objects)["spec"]["securityContext"] | container(objects)["securityContext"]
    user = re.findall(r"^USER (.*)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[-1]

    assert context["runAsNonRoot"]
    assert not context.keys() & {"runAsUser", "runAsGroup", "fsGroup", "supplementalGroups"}
    assert all(int(number) > 0 for number in user.split(":"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("{runAsUser: 1000680000, seccompProfile: null}", {"runAsUser": 1000680000}),
        ("null", {"seccompProfile": {"type": "RuntimeDefault"}}),
    ],
)
async def test_the_pods_security_context_changes_a_field_at_a_time(
    render, chart_with, given, expected
):
    objects = await render(chart_with(f"podSecurityContext: {given}"))
    assert pod(objects)["spec"]["securityContext"] == {"runAsNonRoot": True, **expected}


@pytest.mark.parametrize("tag", ["20261226", "20261226153000", "0", "2026-12-26", '"1.10"'])
async def test_an_image_tag_is_used_as_written(render, chart_with, tag):
    expected = "trainop:" + tag.strip('"')
    assert container(await render(chart_with(f"image: {{tag: {tag}}}")))["image"] == expected
    objects = await render(chart(f"--set crds.install=false,image.tag={tag}"))
    assert container(objects)["image"] == expected


async def test_large_numbers_in_a_values_file_keep_their_digits(shell, control_plane, chart_with):
    values = """
        defaultRunPolicy: {activeDeadlineSeconds: 12096000}
        resources: {limits: {memory: 2000000000}}
        tolerations: [{operator: Exists, tolerationSeconds: 31536000}]
    """
    printed = (await shell(control_plane, chart_with(values))).stdout
    assert {"12096000", "2000000000", "31536000"} <= set(re.findall(r"\d+", printed))


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("image: {tag: 1.10}", "put it in quotes"),
        ("image: {tag: 20261226153000123}", "put it in quotes"),
        ("image: {tag: on}", "'/image/tag': got boolean"),
        ("imagePullSecrets: [{name: 123}]", "/name': got number"),
        ("commonLabels: {year: 2026}", "'/commonLabels/year': got number"),
        ("env: [{name: DEBUG, value: on}]", "'/env/0/value': got boolean"),
        ("image: {digest: 0123abcd}", "'/image/digest'"),
        ("image: {pullPolicy: always}", "'/image/pullPolicy'"),
        ("kinds: [PyTorchJob --autoscale]", "'/kinds/0'"),
        ("watchNamespace: 2026", "'/watchNamespace': got number"),
        ("nodeSelector: {gpu: yes}", "'/nodeSelector/gpu': got boolean"),
        ("podAnnotations: {port: 8080}", "'/podAnnotations/port': got number"),
        ("monitoring: {labels: {release: 1.10}}", "/release': got number"),
        ("tolerations: [{key: gpu, value: true}]", "/value': got boolean"),
        ("affinity: {nodeAffinity: {any: [{values: [8]}]}}", "/values/0': got number"),
    ],
)
async def test_text_that_yaml_may_have_changed_is_rejected_by_name(
    shell, control_plane, chart_with, values, complaint
):
    done = await shell(control_plane, chart_with(values), check=False)
    assert done.returncode and complaint in done.stderr


@pytest.mark.parametrize(("tag", "warned"), [("1.0", True), ('"1.0"', False)])
async def test_installing_warns_of_a_tag_with_no_quotes(
    shell, control_plane, chart_with, tag, warned
):
    command = chart_with(f"image: {{tag: {tag}}}").replace("template", "install --dry-run=client")
    notes = (await shell(control_plane, command)).stdout.partition("NOTES:")[2]
    assert "The operator runs the image trainop:1" in notes
    assert ("image.tag is not in quotes" in notes) == warned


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


ORDINARY_VALUES = """
nameOverride: operator
commonLabels: {team: platform, app.kubernetes.io/name: ignored}
podLabels: {tier: "1", sidecar.istio.io/inject: "true"}
image: {pullPolicy: Always, digest: "sha256:0123456789abcdef0123456789abcdef"}
env: [{name: HTTPS_PROXY, value: "http://proxy: #1"}]
envFrom: [{configMapRef: {name: more}}]
defaultRunPolicy: {backoffLimit: 1}
volumes: [{name: config, configMap: {name: init}}]
volumeMounts: [{name: config, mountPath: /etc/config}]
securityContext: {runAsUser: 1000, readOnlyRootFilesystem: null}
serviceAccount: {annotations: {example.com/role: trainer}}
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
podDisruptionBudget: {enabled: false}
networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {matchLabels: {a: b}}}]}
watchNamespace: [default, kube-public]
kinds: [PyTorchJob, mpijob]
propagateLabels: [team, example.com/project]
"""


async def test_the_chart_takes_ordinary_values(render, shell, control_plane, chart_with):
    command = chart_with(ORDINARY_VALUES).replace("kubeflow", "default")
    objects, name = await render(command), "trainop-operator"
    await shell(control_plane, f"{command} | kubectl apply --dry-run=server -f -")

    selector = {"app.kubernetes.io/name": "operator", "app.kubernetes.io/instance": "trainop"}
    labels = selector | {"team": "platform"}
    assert all(each["metadata"]["labels"] == labels for each in objects.values())
    assert all(each.startswith(name) for _, each in objects)
    assert not {"PodDisruptionBudget", "ClusterRole"} & {kind for kind, _ in objects}
    assert objects["RoleBinding", f"{name}-mpi-ssh"]["subjects"][0]["name"] == name
    assert objects["ServiceAccount", name]["metadata"]["annotations"] == {
        "example.com/role": "trainer"
    }
    policy = objects["NetworkPolicy", name]["spec"]
    assert (policy["policyTypes"], policy["podSelector"]["matchLabels"]) == (["Ingress"], selector)
    assert policy["ingress"][1]["from"] == [{"namespaceSelector": {"matchLabels": {"a": "b"}}}]

    template = objects["Deployment", name]["spec"]["template"]
    spec, [manager] = template["spec"], template["spec"]["containers"]
    assert template["metadata"]["labels"] == labels | {
        "tier": "1",
        "sidecar.istio.io/inject": "true",
    }
    assert spec["serviceAccountName"] == name
    [spread] = spec["topologySpreadConstraints"]
    assert (spread["topologyKey"], spread["labelSelector"]["matchLabels"]) == ("zone", selector)
    for listed in (spec["volumes"], manager["volumeMounts"]):
        assert [each["name"] for each in listed] == ["settings", "config"]
    assert manager["image"] == "trainop@sha256:0123456789abcdef0123456789abcdef"
    assert manager["imagePullPolicy"] == "Always"
    assert manager["env"] == [{"name": "HTTPS_PROXY", "value": "http://proxy: #1"}]
    assert manager["envFrom"] == [{"configMapRef": {"name": "more"}}]
    assert manager["securityContext"] == {
        "runAsUser": 1000,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    options = parse(manager["args"])
    assert options.namespaces == ("default", "kube-public")
    assert options.enable_scheme == ["pytorchjob", "mpijob"]
    assert options.propagate_labels == ("team", "example.com/project")


@pytest.mark.parametrize(
    ("kinds", "plurals"),
    [
        ("{PyTorchJob,MPIJob}", "mpijobs pytorchjobs"),
        ("{TrainingJob,TrainJob,OfAnotherPackage}", "trainingjobs"),
        ("{default,TFJob}", "genericjobs jaxjobs paddlejobs pytorchjobs tfjobs xgboostjobs"),
    ],
)
async def test_the_chart_installs_the_crds_of_the_kinds_that_it_serves(render, kinds, plurals):
    printed = await render(chart(f"--set 'kinds={kinds}'"))
    crds = (name for kind, name in printed if kind == "CustomResourceDefinition")
    assert sorted(name.partition(".")[0] for name in crds) == plurals.split()


async def test_the_alerts_follow_the_name_of_the_service(render):
    options = "--set crds.install=false,monitoring.enabled=true,fullnameOverride=training"
    objects = await render(chart(options))
    [group] = objects["PrometheusRule", "training"]["spec"]["groups"]

    assert ("Service", "training") in objects
    assert {job for r in group["rules"] for job in re.findall(r'job="(\w+)', r["expr"])} == {
        "training"
    }
