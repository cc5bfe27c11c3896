"""Plays the user and the kubelet in one namespace of a real API server."""

import contextlib
import json

from kubeloop import NotFound
from kubeloop.envtest import eventually
from tests.support import jobs

MERGE = "application/merge-patch+json"


class Cluster:
    """Methods take a job's name, by default `j`, or a pod's whole name.

    They return plain JSON, except those that are given a model.
    """

    def __init__(self, client, namespace, plural="pytorchjobs", api="kubeflow.org/v1"):
        self.client = client
        self.namespace = namespace
        self.core = f"/api/v1/namespaces/{namespace}"
        self.jobs = f"/apis/{api}/namespaces/{namespace}/{plural}"

    async def call(self, method, path, body=None, **params):
        options = {"content_type": MERGE} if method == "PATCH" else {}
        reply = await self.client.request(method, path, params=params, body=body, **options)
        return json.loads(reply)

    async def clear(self):
        """Delete the namespace's jobs, so that no later operator has them to look after."""
        with contextlib.suppress(NotFound):
            await self.call("DELETE", self.jobs)

    # Objects of any kind

    async def create(self, model, body):
        return await self.client.create(model, body, self.namespace)

    async def get(self, model, name):
        return await self.client.get(model, name, self.namespace)

    async def patch(self, model, name, patch, **options):
        return await self.client.patch(model, name, patch, self.namespace, **options)

    async def delete(self, model, name, **options):
        await self.client.delete(model, name, self.namespace, **options)

    # The user

    async def submit(self, manifest):
        return await self.call("POST", self.jobs, manifest)

    async def launch(self, manifest, node=None):
        """Submit a job, run all its pods, and return them once its status says that they run."""
        name = (await self.submit(manifest))["metadata"]["name"]
        status = await self.until(lambda status: status.get("wantedReplicas"), name)
        return await self.run_all(status["wantedReplicas"], name, node)

    async def edit(self, spec, name="j"):
        return await self.call("PATCH", f"{self.jobs}/{name}", {"spec": spec})

    async def set_suspend(self, suspend, name="j"):
        await self.edit({"runPolicy": {"suspend": suspend}}, name)

    async def scale(self, replicas, name="j"):
        await self.call("PATCH", f"{self.jobs}/{name}/scale", {"spec": {"replicas": replicas}})

    async def job(self, name="j"):
        return await self.call("GET", f"{self.jobs}/{name}")

    async def status(self, name="j"):
        return (await self.job(name)).get("status", {})

    async def pods(self, name="j"):
        return await self._children("pods", name)

    async def services(self, name="j"):
        return await self._children("services", name)

    async def uids(self, name="j"):
        return {pod: body["metadata"]["uid"] for pod, body in (await self.pods(name)).items()}

    async def events(self, reason=None, name="j"):
        found = await self.call(
            "GET", f"{self.core}/events", fieldSelector=f"involvedObject.name={name}"
        )
        return [event for event in found["items"] if reason in (None, event["reason"])]

    async def delete_pod(self, pod, grace=None):
        await self.call("DELETE", f"{self.core}/pods/{pod}", {"gracePeriodSeconds": grace})

    async def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        await self.call("POST", f"{self.core}/pods/{pod}/eviction", eviction)

    # The scheduler and the kubelet

    async def node(self, ready=True, name=None):
        """Create a node, by default for this namespace alone, or change whether it is Ready."""
        name = name or f"node-{self.namespace}"
        status = {"conditions": [{"type": "Ready", "status": "True" if ready else "Unknown"}]}
        try:
            await self.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})
        except NotFound:
            await self.call("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
        return name

    async def bind(self, pod, node):
        """A bound pod stays Terminating after its deletion, until it is deleted with no grace."""
        binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        await self.call("POST", f"{self.core}/pods/{pod}/binding", binding)

    async def report(self, pod, status):
        """Set a pod's status to one from `tests.support.jobs`."""
        await self.call("PATCH", f"{self.core}/pods/{pod}/status", {"status": status})

    async def run_all(self, count, name="j", node=None):
        for pod, body in (await self.wait_pods(count, name)).items():
            if node and not body["spec"].get("nodeName"):
                await self.bind(pod, node)
            main = body["spec"]["containers"][0]["name"]
            await self.report(pod, jobs.running(jobs.container(main)))
        await self.until(lambda status: status.get("readyReplicas") == count, name)
        return await self.pods(name)

    # Waiting

    async def until(self, check, name="j"):
        """Return the job's status once `check(status)` is true."""

        async def holds():
            status = await self.status(name)
            assert status, "the job has no status"
            assert check(status), json.dumps(status, indent=1)
            return status

        return await eventually(holds, 60)

    async def wait_state(self, state, name="j"):
        return await self.until(lambda status: jobs.states(status)[-1:] == [state], name)

    async def wait_waiting(self, reason, name="j"):
        """Wait for that `waiting.reason`, or with `None` for no wait, and return `waiting`."""
        status = await self.until(lambda s: s.get("waiting", {}).get("reason") == reason, name)
        return status.get("waiting")

    async def wait_pods(self, count, name="j"):
        return await self._wait_children("pods", count, name)

    async def wait_services(self, count, name="j"):
        return await self._wait_children("services", count, name)

    async def wait_replaced(self, pod):
        """Given a pod as it was, return the next one of its name."""

        async def replaced():
            new = await self.call("GET", f"{self.core}/pods/{pod['metadata']['name']}")
            return new["metadata"]["uid"] != pod["metadata"]["uid"] and new

        return await eventually(replaced, 60)

    async def wait_event(self, reason, name="j"):
        return (await self.wait_events(reason, name))[0]

    async def wait_events(self, reason, name="j"):
        return await eventually(lambda: self.events(reason, name), 60)

    async def wait_object(self, model, name, check=lambda _: True):
        """Return an object once it exists and `check(object)` is true."""

        async def holds():
            found = await self.get(model, name)
            assert check(found), found
            return found

        return await eventually(holds, 60)

    async def wait_gone(self, model, name):
        async def is_gone():
            return not await self.client.list(model, self.namespace, fields={"metadata.name": name})

        await eventually(is_gone, 60)

    async def _children(self, plural, name):
        selector = f"training.kubeflow.org/job-name={name}"
        found = await self.call("GET", f"{self.core}/{plural}", labelSelector=selector)
        return {each["metadata"]["name"]: each for each in found["items"]}

    async def _wait_children(self, plural, count, name):
        async def counted():
            children = await self._children(plural, name)
            assert len(children) == count, list(children)
            return [children]

        return (await eventually(counted, 60))[0]
