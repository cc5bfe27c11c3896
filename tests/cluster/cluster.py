"""What the tests do to a real cluster."""

import asyncio
import contextlib
import json
import os
import secrets
import subprocess

import yaml

from kubeloop import Untyped
from kubeloop.envtest import eventually
from tests.support.jobs import role
from tests.support.local import SAMPLES, pod_specs
from trainop.cli.flags import LEASE
from trainop.jobs.model.labels import JOB_NAME
from trainop_api import PyTorchJob

HOME = "kubeflow"
HOSTNAME = "kubernetes.io/hostname"
PATIENCE = 300


class Pod(Untyped, plural="pods"):
    pass


class Node(Untyped, plural="nodes", namespaced=False):
    pass


def is_ready(node):
    return any((c["type"], c["status"]) == ("Ready", "True") for c in node["status"]["conditions"])


class Cluster:
    OPERATOR_PODS = ("-n", HOME, "-l", "app.kubernetes.io/name=trainop")

    def __init__(self, client, kubeconfig, training_image):
        self.client = client
        self.training_image = training_image
        self._kubeconfig = kubeconfig

    async def kubectl(self, *arguments, input="", check=True):
        done = await asyncio.to_thread(
            subprocess.run,
            ["kubectl", *arguments],
            input=input,
            env=os.environ | {"KUBECONFIG": self._kubeconfig},
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    async def operator_is_ready(self):
        await self.kubectl("rollout", "status", "deployment/trainop", "-n", HOME, "--timeout=3m")

    async def wait_for_old_replicas_to_end(self):
        """A rollout is complete while they still terminate, and one of them may be the leader."""

        async def only_new_ones():
            pods = await self.client.list(Pod, HOME, {"app.kubernetes.io/name": "trainop"})
            names = [pod.metadata.name for pod in pods if not pod.terminating]
            return len(names) == len(pods) and await self.leader() in names

        await eventually(only_new_ones, PATIENCE)

    @contextlib.asynccontextmanager
    async def operator_down(self):
        """Leave no pod of the operator for the length of a block."""
        scale = ("scale", "deployment/trainop", "-n", HOME)
        await self.kubectl(*scale, "--replicas=0")
        try:
            await self.kubectl("wait", "pod", *self.OPERATOR_PODS, "--for=delete", "--timeout=2m")
            yield
        finally:
            await self.kubectl(*scale, "--replicas=2")
            await self.operator_is_ready()

    @contextlib.asynccontextmanager
    async def namespace(self):
        """Yield a new namespace. What it holds is printed at the end, for a test that failed."""
        name = f"trainop-test-{secrets.token_hex(3)}"
        await self.kubectl("create", "namespace", name)
        try:
            yield name
        finally:
            # This refreshes kubectl's cached discovery, which asking for a new category does not.
            await self.kubectl("api-resources", check=False)
            print(await self.kubectl("get", "training,pods,events", "-n", name))
            print(await self.kubectl("logs", *self.OPERATOR_PODS, "--tail=30", check=False))
            await self.kubectl("delete", "namespace", name, "--wait=false")

    async def lease_holder(self):
        holder = "-ojsonpath={.spec.holderIdentity}"
        return await self.kubectl("get", "lease", LEASE, "-n", HOME, holder)

    async def leader(self):
        """Return the name of the pod that leads."""
        return (await eventually(self.lease_holder)).partition("_")[0]

    async def nodes(self):
        """Return the nodes that take any pod, in the order of their names."""
        nodes = await self.client.list(Node)
        usable = (node for node in nodes if is_ready(node) and not node["spec"].get("taints"))
        return sorted(usable, key=lambda node: node.metadata.name)

    def role(self, script, replicas=1, restart="Never", **pod_spec):
        """Return a role that runs a Python script in the training image, and is quick to stop."""
        container = {"image": self.training_image, "command": ["python", "-c", script]}
        pod_spec["terminationGracePeriodSeconds"] = 1
        return role(replicas, restart, container=container, **pod_spec)

    async def log(self, namespace, pod, container="pytorch"):
        """Return a container's log, which is empty until it has started."""
        return await self.kubectl("logs", "-n", namespace, pod, "-c", container, check=False)

    def sample(self, name):
        """Return a sample's documents, with the training image. The job is the last."""
        documents = list(yaml.safe_load_all((SAMPLES / name).read_text()))
        for spec in pod_specs(documents[-1]):
            for container in spec["containers"]:
                container["image"] = self.training_image
        return documents

    async def submit(self, namespace, *documents):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": documents})
        await self.kubectl("create", "-n", namespace, "-f", "-", input=listed)

    async def status(self, namespace, name, model=PyTorchJob):
        return (await self.client.get(model, name, namespace)).status

    async def reaches(self, namespace, name, condition, model=PyTorchJob):
        """Wait until a job has a condition or has ended, and return its status."""

        async def settled():
            status = await self.status(namespace, name, model)
            return status if status.holds(condition) or status.ending else None

        status = await eventually(settled, PATIENCE)
        assert status.holds(condition), (status.ending, status.last_failure)
        return status

    async def pods(self, namespace):
        return {pod.metadata.name: pod for pod in await self.client.list(Pod, namespace)}

    async def final_logs(self, namespace, job):
        """Wait until all of a job's pods have ended, and return the log of each."""

        async def ended():
            pods = await self.client.list(Pod, namespace, {JOB_NAME: job})
            assert {pod["status"]["phase"] for pod in pods} <= {"Succeeded", "Failed"}
            return [pod.metadata.name for pod in pods]

        names = await eventually(ended, PATIENCE)
        return {n: await self.kubectl("logs", "-n", namespace, n, "-c", "pytorch") for n in names}
