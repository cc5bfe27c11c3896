"""Jobs, pods and nodes with GPUs, and the parts that other programs play around them."""

import contextlib
import secrets

from kubeloop import Conflict, NotFound, Untyped
from kubeloop.envtest import FaultProxy, eventually
from tests.support import jobs
from tests.support.capacity import GPU
from tests.support.cluster import Cluster
from tests.support.operator import run_operator
from trainop_api import PyTorchJob

PATIENCE = 60
AUTOSCALED = {"trainop/autoscale": "true"}


class Pod(Untyped, plural="pods"):
    pass


class Node(Untyped, plural="nodes", namespaced=False):
    pass


class Event(Untyped, plural="events"):
    pass


class Hpa(
    Untyped,
    group="autoscaling",
    version="v2",
    kind="HorizontalPodAutoscaler",
    plural="horizontalpodautoscalers",
):
    pass


def gpu_role(replicas, gpus, **spec):
    resources = {"requests": {"cpu": "500m"}, "limits": {GPU: gpus}}
    return jobs.role(replicas, container={"resources": resources}, **spec)


def gpu_pod(name, gpus, **spec):
    pod = gpu_role(1, gpus)["template"]
    return {"metadata": {"name": name}, "spec": pod["spec"] | spec}


def gpu_node(name, gpus, labels=None, **spec):
    allocatable = {GPU: str(gpus), "cpu": "64", "memory": "256Gi", "pods": "110"}
    metadata = {"name": name, "labels": labels or {}}
    return {"metadata": metadata, "spec": spec, "status": {"allocatable": allocatable}}


def gpu_job(
    name, workers, master=False, elastic=None, annotations=None, labels=None, pod=None, **run_policy
):
    """Return a PyTorchJob whose workers have one GPU each. `pod` adds to every template's spec."""
    roles = {"Worker": gpu_role(workers, 1, **pod or {})}
    roles |= {"Master": gpu_role(1, 0, **pod or {})} if master else {}
    spec = None if elastic is None else {"elasticPolicy": elastic}
    job = jobs.pytorch_job(name, roles=roles, spec=spec, annotations=annotations, **run_policy)
    job["metadata"]["labels"] = labels or {}
    return job


def uids(objects):
    return [each.metadata.uid for each in objects]


class Site:
    """One namespace and its operator, whose requests go through `proxy`."""

    def __init__(self, control_plane, namespace, operator, proxy):
        self.control_plane, self.client = control_plane, control_plane.client
        self.namespace, self.operator, self.proxy = namespace, operator, proxy
        self.cluster = Cluster(self.client, namespace)

    async def create(self, body, model=PyTorchJob):
        return await self.client.create(model, body, self.namespace)

    async def get(self, name, model=PyTorchJob):
        return await self.client.get(model, name, self.namespace)

    async def patch(self, name, patch, model=PyTorchJob, **options):
        return await self.client.patch(model, name, patch, self.namespace, **options)

    async def delete(self, name, model=PyTorchJob, **options):
        await self.client.delete(model, name, self.namespace, **options)

    async def suspend(self, name, suspend=True):
        await self.patch(name, {"spec": {"runPolicy": {"suspend": suspend}}})

    async def until(self, name, holds=lambda _: True, model=PyTorchJob):
        """Wait until the object exists and `holds` for it, and return it."""

        async def check():
            found = await self.get(name, model)
            assert holds(found), found
            return found

        return await eventually(check, PATIENCE)

    async def until_gone(self, name, model):
        async def check():
            fields = {"metadata.name": name}
            return not await self.client.list(model, self.namespace, fields=fields)

        await eventually(check, PATIENCE)

    async def waits_for(self, name, reason):
        """Wait until `status.waiting` has that reason, or is absent for `None`."""

        def holds(job):
            return job.status.conditions and getattr(job.status.waiting, "reason", None) == reason

        return (await self.until(name, holds)).status.waiting

    async def pods(self, job, count=None):
        """Return a job's pods that are not terminating, once there are `count`."""

        async def check():
            labels = {"training.kubeflow.org/job-name": job}
            pods = await self.client.list(Pod, self.namespace, labels=labels)
            live = [pod for pod in pods if not pod.metadata.deletion_timestamp]
            assert count in (None, len(live)), [pod.metadata.name for pod in live]
            return (live,)

        return (await eventually(check, PATIENCE))[0]

    async def events(self, job, reason):
        """Wait for the job's events with that reason."""
        fields = {"involvedObject.name": job, "reason": reason}
        return await eventually(lambda: self.client.list(Event, self.namespace, fields=fields))

    async def bind(self, pod):
        await self.cluster.bind(pod.metadata.name, "somewhere")

    async def report(self, pod, exit_code=None):
        """Say, as a kubelet would, that a pod runs or has exited."""
        containers = [jobs.container(each["name"]) for each in pod["spec"]["containers"]]
        status = jobs.running(*containers) if exit_code is None else jobs.exited(exit_code)
        await self.cluster.report(pod.metadata.name, status)

    async def finish_deletions(self):
        """Remove the pods that are terminating, as their kubelets would."""
        for pod in await self.client.list(Pod, self.namespace):
            if pod.terminating:
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}}
                with contextlib.suppress(NotFound, Conflict):
                    path = f"{self.cluster.core}/pods/{pod.metadata.name}"
                    await self.cluster.call("DELETE", path, options)

    async def run(self, job, count):
        """Bind and start those of a job's `count` pods that are new, and wait until it knows."""
        pods = await self.pods(job, count)
        for pod in pods:
            if not pod["spec"].get("nodeName"):
                await self.bind(pod)
                await self.report(pod)
        await self.until(job, lambda each: each.status.ready_replicas == count)
        return pods

    async def writes_of_a_pass(self, job):
        """Have the operator look at a job once more, and return all that it wrote for the job."""

        async def passes():
            metrics = await self.operator.metrics()
            return metrics.value("controller_runtime_reconcile_total")

        seen, before = len(self.proxy.requests), await passes()
        await self.patch(job, {"metadata": {"annotations": {"touched": secrets.token_hex(4)}}})

        async def has_passed():
            return await passes() > before

        await eventually(has_passed, PATIENCE)
        writes = [each for each in self.proxy.requests[seen:] if each.is_write]
        named = [each for each in writes if job in each.path or job.encode() in each.body]
        return [f"{each.method} {each.resource}" for each in named if each.resource != "events"]


@contextlib.asynccontextmanager
async def open_site(control_plane, *flags, **options):
    """Run an operator with `flags` on a new namespace."""
    namespace = f"sharing-{secrets.token_hex(3)}"
    body = {"metadata": {"name": namespace}}
    await control_plane.client.request("POST", "/api/v1/namespaces", body=body)
    async with FaultProxy(control_plane) as proxy:
        flags = (f"--namespace={namespace}", *flags)
        async with run_operator(control_plane, *flags, proxy=proxy, **options) as operator:
            yield (site := Site(control_plane, namespace, operator, proxy))
    await site.cluster.clear()
