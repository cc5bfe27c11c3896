"""Copies a job with its pods and services out of one API server, and into another."""

import json
import re
from datetime import UTC, datetime

from kubeloop.envtest import eventually
from tests.support.cluster import Cluster
from tests.support.jobs import container, running, stamp

NAMESPACE = "team"
NODE = "node-1"

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?=(\.\d+)?Z)")
_KEPT_METADATA = ("name", "labels", "annotations", "finalizers", "ownerReferences")
_SERVER_DEFAULTS = {
    "clusterIPs": ["None"],
    "dnsPolicy": "ClusterFirst",
    "enableServiceLinks": True,
    "internalTrafficPolicy": "Cluster",
    "ipFamilies": ["IPv4"],
    "ipFamilyPolicy": "SingleStack",
    "preemptionPolicy": "PreemptLowerPriority",
    "priority": 0,
    "resources": {},
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "sessionAffinity": "None",
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "tolerations": [
        {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute"}
        | {"tolerationSeconds": 300}
        for taint in ("not-ready", "unreachable")
    ],
    "type": "ClusterIP",
}
"""What the API server adds to any pod or service. It is left out of the records, for brevity."""


class JobOnCluster(Cluster):
    """One job of any kind, for which this plays the kubelet."""

    def __init__(self, client, model, name):
        resource = model.resource_type
        super().__init__(client, NAMESPACE, resource.plural, resource.api_version)
        self.model, self.name = model, name

    async def reaches(self, state, *, kubelet=False, **expected):
        """Wait for a state and these fields of the status. `kubelet` starts and removes pods."""

        async def reached():
            if kubelet:
                await self._sync_pods()
            status = self.model.model_validate(await self.job(self.name)).status
            found = {key: getattr(status, key) for key in expected}
            assert (status.state, found) == (state, expected), (self.name, status.state, found)
            return status

        return await eventually(reached, 60)

    async def _sync_pods(self):
        for name, pod in (await self.pods(self.name)).items():
            if "deletionTimestamp" in pod["metadata"]:
                await self.delete_pod(name, grace=0)
            elif "nodeName" not in pod["spec"]:
                await self.bind(name, NODE)
                await self.report(name, running(container(main_container(pod))))

    async def export(self):
        """Return what is stored, without what a server sets by itself."""
        job = await self.job(self.name)
        metadata = _metadata(job) | {"generation": job["metadata"]["generation"]}
        pods, services = await self.pods(self.name), await self.services(self.name)
        return {
            "recordedAt": stamp(),
            "job": job | {"metadata": metadata},
            "pods": [_child(pod) | {"status": pod["status"]} for pod in pods.values()],
            "services": [_child(service) for service in services.values()],
        }

    async def restore(self, record):
        """Store what `export` returned, with the job's generation. No operator may be running."""
        job = record["job"]
        # Only an edit raises the generation, so placeholders come before the real spec.
        specs = [{"edit": n} for n in range(1, job["metadata"]["generation"])] + [job["spec"]]
        stored = await self.submit(job | {"spec": specs[0]})
        for spec in specs[1:]:
            stored = await self.call("PUT", f"{self.jobs}/{self.name}", stored | {"spec": spec})
        await self.call("PATCH", f"{self.jobs}/{self.name}/status", {"status": job["status"]})
        for plural in ("services", "pods"):
            for child in record[plural]:
                (owner,) = child["metadata"]["ownerReferences"]
                owners = [owner | {"uid": stored["metadata"]["uid"]}]
                metadata = child["metadata"] | {"ownerReferences": owners}
                await self.call("POST", f"{self.core}/{plural}", child | {"metadata": metadata})
        for pod in record["pods"]:
            await self.report(pod["metadata"]["name"], pod["status"])


async def prepare(control_plane):
    """Create the namespace and the node that the records name."""
    client, ready = control_plane.client, {"conditions": [{"type": "Ready", "status": "True"}]}
    await client.request("POST", "/api/v1/namespaces", body={"metadata": {"name": NAMESPACE}})
    await client.request(
        "POST", "/api/v1/nodes", body={"metadata": {"name": NODE}, "status": ready}
    )


def main_container(pod):
    return pod["spec"]["containers"][0]["name"]


def as_of_now(record):
    """Move every time in a record forward, as if it had just been made."""
    age = datetime.now(UTC) - datetime.fromisoformat(record["recordedAt"])

    def later(match):
        return f"{datetime.fromisoformat(match[0]) + age:%Y-%m-%dT%H:%M:%S}"

    return json.loads(_TIME.sub(later, json.dumps(record)))


def _metadata(obj):
    return {key: obj["metadata"][key] for key in _KEPT_METADATA if key in obj["metadata"]}


def _child(obj):
    metadata = _metadata(obj)
    for owner in metadata["ownerReferences"]:
        del owner["uid"]
    return {"metadata": metadata, "spec": _without_defaults(obj["spec"])}


def _without_defaults(value):
    if isinstance(value, list):
        return [_without_defaults(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if (key, value[key]) not in _SERVER_DEFAULTS.items())
    return {key: _without_defaults(value[key]) for key in kept}
