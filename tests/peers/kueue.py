"""Kueue with its webhooks, installed from its own manifests and run outside the cluster."""

import base64
import contextlib
import json
import re
import textwrap

import yaml

from kubeloop import Untyped
from kubeloop.envtest import eventually, reserved_port
from tests.peers.programs import documents, given, new_cluster, running
from tests.support.docs import ROOT

HOME = "kueue-system"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
API = {"group": "kueue.x-k8s.io", "version": "v1beta2"}
_WEBHOOK_CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


class Workload(Untyped, plural="workloads", **API):
    pass


class LocalQueue(Untyped, plural="localqueues", **API):
    pass


class ClusterQueue(Untyped, plural="clusterqueues", namespaced=False, **API):
    pass


class ResourceFlavor(Untyped, plural="resourceflavors", namespaced=False, **API):
    pass


class WorkloadPriorityClass(Untyped, plural="workloadpriorityclasses", namespaced=False, **API):
    pass


class Secret(Untyped, plural="secrets"):
    pass


def frameworks_in_the_manual():
    """Return the integrations that the manual adds to Kueue's configuration."""
    page = (ROOT / "docs/scheduling.md").read_text()
    (snippet,) = re.findall(r"(?ms)^ +```yaml\n(.*?)^ +```$", page)
    return yaml.safe_load(textwrap.dedent(snippet))["integrations"]["frameworks"]


@contextlib.asynccontextmanager
async def kueue_cluster(frameworks):
    """Start a cluster whose Kueue has the configuration that it ships with, and `frameworks`."""
    manager, source = given("Kueue", "KUEUE_MANAGER", "KUEUE_SOURCE")
    async with new_cluster() as cluster:
        with reserved_port() as port:
            built = await cluster.kubectl("kustomize", source / "config/default")
            manifests = documents(built.stdout)
            await _install(cluster, manifests, port)
            config = _configuration(manifests, port, cluster.folder / "kueue-certificates")
            config["integrations"]["frameworks"] += frameworks
            path = cluster.folder / "kueue.json"
            path.write_text(json.dumps(config))
            async with running(cluster, manager, f"--config={path}"):
                await _mount_certificates(cluster, cluster.folder / "kueue-certificates")
                await eventually(lambda: _webhooks_answer(cluster), 120)
                yield cluster


async def add_queue(cluster, name, namespace, quota, node_labels=None):
    """Add a flavor, a ClusterQueue in which priorities preempt, and a LocalQueue, of one name."""
    resources = [{"name": resource, "nominalQuota": amount} for resource, amount in quota.items()]
    group = {"coveredResources": list(quota), "flavors": [{"name": name, "resources": resources}]}
    preemption = {"withinClusterQueue": "LowerPriority"}
    for model, spec in {
        ResourceFlavor: {"nodeLabels": node_labels or {}},
        ClusterQueue: {
            "namespaceSelector": {},
            "resourceGroups": [group],
            "preemption": preemption,
        },
    }.items():
        await cluster.client.create(model, {"metadata": {"name": name}, "spec": spec})
    body = {"metadata": {"name": name}, "spec": {"clusterQueue": name}}
    await cluster.client.create(LocalQueue, body, namespace)


async def _install(cluster, manifests, port):
    """Apply what Kueue needs of its manifests. Its Service becomes a name for loopback."""
    crds = [each for each in manifests if each["kind"] == "CustomResourceDefinition"]
    wanted = ("Namespace", "Secret", *_WEBHOOK_CONFIGURATIONS)
    others = [each for each in manifests if each["kind"] in wanted]
    conversions = [each["spec"].get("conversion", {}).get("webhook") for each in crds]
    for webhook in [
        *filter(None, conversions),
        *(w for o in others for w in o.get("webhooks", ())),
    ]:
        webhook["clientConfig"]["service"]["port"] = port
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "kueue-webhook-service", "namespace": HOME},
        "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
    }
    listed = {"apiVersion": "v1", "kind": "List", "items": [*crds, *others, service]}
    await cluster.kubectl("create", "--validate=false", "-f-", input=json.dumps(listed))
    await cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")


def _configuration(manifests, port, certificates):
    """Return the shipped configuration, with no listener but the webhooks', on loopback."""
    (config_map,) = (each for each in manifests if each["kind"] == "ConfigMap")
    return yaml.safe_load(config_map["data"]["controller_manager_config.yaml"]) | {
        "namespace": HOME,
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},
    }


async def _mount_certificates(cluster, folder):
    """Kueue writes its certificate to a Secret, and waits for a kubelet to mount that."""

    async def issued():
        secret = await cluster.client.get(Secret, "kueue-webhook-server-cert", HOME)
        return secret.to_wire().get("data")

    staging = folder.with_suffix(".new")
    staging.mkdir()
    for name, content in (await eventually(issued, 120)).items():
        (staging / name).write_bytes(base64.b64decode(content))
    staging.rename(folder)


async def _webhooks_answer(cluster):
    flavor = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor"}
    manifest = json.dumps(flavor | {"metadata": {"name": "probe"}})
    tried = await cluster.kubectl("create", "--dry-run=server", "-f-", input=manifest, check=False)
    assert tried.returncode == 0, tried.stderr
    return True
