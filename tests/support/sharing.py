"""Jobs, pods and nodes with GPUs, and what the scheduling tests add to `Cluster`."""

import contextlib
import secrets

from kubeloop import Conflict, NotFound, Untyped
from kubeloop.envtest import FaultProxy, eventually
from tests.support import jobs
from tests.support.capacity import GPU
from tests.support.cluster import Cluster
from tests.support.operator import run_operator
from trainop_api import PyTorchJob

ANY_NODE = "somewhere"
AUTOSCALED = {"trainop/autoscale": "true"}


class Pod(Untyped, plural="pods"):
    pass


class Node(Untyped, plural="nodes", namespaced=False):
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


class SchedulingCluster(Cluster):
    """Adds an operator whose requests go through `proxy`, and helpers for pods that get nodes.

    A pod that has a node stays Terminating until its kubelet removes it. So these helpers skip
    terminating pods, and take and return `Pod` models.
    """

    def __init__(self, control_plane, namespace, operator, proxy, *kind):
        super().__init__(control_plane.client, namespace, *kind)
        self.control_plane, self.operator, self.proxy = control_plane, operator, proxy

    def of(self, model):
        """Return the same cluster, for jobs of another kind."""
        kind = model.resource_type.plural, model.resource_type.api_version
        return SchedulingCluster(
            self.control_plane, self.namespace, self.operator, self.proxy, *kind
        )

    async def live_pods(self, name):
        """Return a job's pods that are not terminating."""
        pods = map(Pod.model_validate, (await self.pods(name)).values())
        return [pod for pod in pods if not pod.terminating]

    async def wait_live_pods(self, count, name):
        async def counted():
            pods = await self.live_pods(name)
            assert len(pods) == count, [pod.metadata.name for pod in pods]
            return [pods]

        return (await eventually(counted, 60))[0]

    async def start_pod(self, pod):
        containers = [jobs.container(each["name"]) for each in pod["spec"]["containers"]]
        await self.report(pod.metadata.name, jobs.running(*containers))

    async def exit_pod(self, pod, code):
        await self.report(
            pod.metadata.name, jobs.exited(code, pod["spec"]["containers"][0]["name"])
        )

    async def run_new_pods(self, count, name, ready=None):
        """Wait for `count` live pods, bind and start the new ones, and wait until all are ready."""
        pods = await self.wait_live_pods(count, name)
        await self.node(name=ANY_NODE)
        for pod in pods:
            if not pod["spec"].get("nodeName"):
                await self.bind(pod.metadata.name, ANY_NODE)
                await self.start_pod(pod)
        await self.until(lambda status: status.get("readyReplicas") == (ready or count), name)
        return pods

    async def finish_deletions(self):
        """Remove the pods that are terminating, as their kubelets would."""
        for pod in await self.client.list(Pod, self.namespace):
            if pod.terminating:
                with contextlib.suppress(NotFound, Conflict):
                    await self.delete(Pod, pod.metadata.name, uid=pod.metadata.uid, grace_seconds=0)

    async def writes_of_a_reconcile(self, name):
        """Make the operator reconcile a job once more, and return all that it wrote for the job."""

        async def reconciles():
            metrics = await self.operator.metrics()
            return metrics.value("controller_runtime_reconcile_total")

        seen, before = len(self.proxy.requests), await reconciles()
        touched = {"metadata": {"annotations": {"touched": secrets.token_hex(4)}}}
        await self.patch(PyTorchJob, name, touched)

        async def has_reconciled():
            return await reconciles() > before

        await eventually(has_reconciled, 60)
        writes = [each for each in self.proxy.requests[seen:] if each.is_write]
        named = [each for each in writes if name in each.path or name.encode() in each.body]
        return [f"{each.method} {each.resource}" for each in named if each.resource != "events"]


@contextlib.asynccontextmanager
async def open_cluster(control_plane, *flags, **options):
    """Run an operator with `flags` on a new namespace, and yield its `SchedulingCluster`."""
    namespace = f"sharing-{secrets.token_hex(3)}"
    body = {"metadata": {"name": namespace}}
    await control_plane.client.request("POST", "/api/v1/namespaces", body=body)
    async with FaultProxy(control_plane) as proxy:
        flags = (f"--namespace={namespace}", *flags)
        async with run_operator(control_plane, *flags, proxy=proxy, **options) as operator:
            yield (cluster := SchedulingCluster(control_plane, namespace, operator, proxy))
    await cluster.clear()
