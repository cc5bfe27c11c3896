"""Real API Priority and Fairness gives the operator's account five seats, and a webhook is slow."""

import asyncio
import base64
import contextlib

import aiohttp
import pytest
import yaml
from aiohttp import web

from kubeloop import Client, LeaderElection, Manager, Resource, Unreachable
from kubeloop._manager.leader_election import Lease
from kubeloop.envtest import ControlPlane, eventually
from tests.support.docs import ROOT
from tests.support.widgets import ConfigMap, named

SEATS, HOME = 5, "kubeflow"
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
ACCOUNT = {"name": "trainop", "namespace": HOME}
SET_UP = f"""
apiVersion: v1
kind: Namespace
metadata: {{name: {HOME}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: trainop}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
subjects: [{{kind: ServiceAccount, name: trainop, namespace: {HOME}}}]
---
apiVersion: {FLOW_CONTROL}
kind: PriorityLevelConfiguration
metadata: {{name: narrow}}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 2  # Of 247 shares in 600 seats.
    borrowingLimitPercent: 0
    limitResponse: {{type: Queue, queuing: {{queues: 128, handSize: 6, queueLengthLimit: 50}}}}
---
apiVersion: {FLOW_CONTROL}
kind: FlowSchema
metadata: {{name: narrow}}
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: {{name: narrow}}
  distinguisherMethod: {{type: ByUser}}
  rules:
    - subjects: [{{kind: ServiceAccount, serviceAccount: {ACCOUNT}}}]
      resourceRules: [{{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"]}}]
"""


class Pod(Resource, plural="pods"):
    pass


class Rig:
    """The cluster, and its pod webhook, which takes `delay`, and in `HOME` waits for `open`."""

    def __init__(self, plane):
        self.plane, self.open = plane, asyncio.Event()
        self.delay = self.reviewing = self.most_reviewing = 0

    async def review(self, request):
        asked = (await request.json())["request"]
        self.reviewing += 1
        self.most_reviewing = max(self.most_reviewing, self.reviewing)
        try:
            await asyncio.sleep(self.delay)
            if asked["namespace"] == HOME:
                await self.open.wait()
        finally:
            self.reviewing -= 1
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(review | {"response": {"uid": asked["uid"], "allowed": True}})

    async def await_schema(self, name, resource="apis/coordination.k8s.io/v1", plural="leases"):
        """Wait until the API server says that the FlowSchema `name` matches a read."""
        model = await self.plane.client.discover(FLOW_CONTROL, "FlowSchema")
        uid = (await self.plane.client.get(model, name)).metadata.uid
        headers = {"Authorization": f"Bearer {await self.plane.service_account_token(**ACCOUNT)}"}
        url = f"{self.plane.url}/{resource}/namespaces/{HOME}/{plural}/any"

        async def matches():
            async with session.get(url, ssl=self.plane.certificates.client_context()) as reply:
                return (
                    reply.status == 404 and reply.headers["X-Kubernetes-PF-FlowSchema-UID"] == uid
                )

        async with aiohttp.ClientSession(headers=headers) as session:
            await eventually(matches)

    @contextlib.asynccontextmanager
    async def leader(self, lease):
        """Yield a client that holds a Lease with the default timing. Losing it fails the test."""
        kubeconfig = await self.plane.service_account_kubeconfig(**ACCOUNT)
        async with (
            Client.connect(kubeconfig) as client,
            Manager(client, election=LeaderElection(name=lease)).running() as manager,
        ):
            await eventually(lambda: manager.is_leader)
            yield client

    async def renewal(self, lease):
        """Wait for the next one."""

        async def renewed():
            return (await self.plane.client.get(Lease, lease, HOME)).spec.renew_time

        async def changed():
            return await renewed() != before

        before = await renewed()
        await eventually(changed)


def create_pod(client, namespace=HOME):
    spec = {"containers": [{"name": "main", "image": "none"}]}
    return client.create(Pod, {"metadata": {"generateName": "pod-"}, "spec": spec}, namespace)


def create_pods(client, count):
    return asyncio.gather(*(create_pod(client) for _ in range(count)), return_exceptions=True)


@pytest.fixture(scope="module")
async def shared_rig():
    async with ControlPlane() as plane, contextlib.AsyncExitStack() as stack:
        rig, app = Rig(plane), web.Application()
        app.router.add_post("/", rig.review)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        tls = plane.certificates.server_context()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        webhook = {
            "name": "slow.test.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{runner.addresses[0][1]}/",
                "caBundle": base64.b64encode(plane.certificates.authority.read_bytes()).decode(),
            },
            "rules": [rule | {"operations": ["CREATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        model = await plane.client.discover(
            "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
        )
        await plane.client.create(model, named("slow", webhooks=[webhook]))
        await plane.kubectl("create", "--validate=false", "-f", "-", input=SET_UP)
        await rig.await_schema("narrow")
        rig.open.set()

        async def is_reviewed():
            return await create_pod(plane.client) and rig.most_reviewing

        await eventually(is_reviewed)
        yield rig


@pytest.fixture
def rig(shared_rig):
    shared_rig.delay = shared_rig.most_reviewing = 0
    yield shared_rig
    shared_rig.open.set()


async def test_a_slow_webhook_costs_neither_the_lease_nor_a_request(rig):
    rig.delay = 1
    async with rig.leader("slow") as client:
        # As with a job's services, fast replies for one resource say nothing of another.
        await asyncio.gather(*(client.create(ConfigMap, named(f"c{n}")) for n in range(64)))
        pods = await create_pods(client, 70)
    assert [pod for pod in pods if not isinstance(pod, Pod)] == []
    assert rig.most_reviewing == SEATS


async def test_a_webhook_that_hangs_in_mid_burst_costs_requests_but_not_the_lease(rig):
    async with rig.leader("hung") as client:
        await create_pods(client, 64)
        rig.open.clear()
        pods = await create_pods(client, SEATS + 1)
        await rig.renewal("hung")
    assert {type(pod) for pod in pods} == {Unreachable}
    assert "so that the Lease could be renewed" in str(pods[0])


async def test_a_webhook_that_hangs_in_one_namespace_does_not_hold_up_another(rig):
    async with Client.connect(rig.plane.kubeconfig) as client:
        rig.open.clear()
        hung = create_pods(client, 40)
        await eventually(lambda: rig.reviewing >= 4)
        await asyncio.gather(*(create_pod(client, "default") for _ in range(8)))
        assert rig.reviewing >= 4 and not hung.done()
        rig.open.set()
        assert {type(pod) for pod in await hung} == {Pod}


async def test_the_shipped_flow_schema_takes_renewals_out_of_the_queue(rig):
    built = await rig.plane.kubectl("kustomize", ROOT / "config/overlays/flow-control")
    objects = {each["kind"]: each for each in yaml.load_all(built.stdout, yaml.CSafeLoader)}
    account, schema = objects["ServiceAccount"]["metadata"], objects["FlowSchema"]
    assert ACCOUNT.items() <= account.items()
    model = await rig.plane.client.discover(FLOW_CONTROL, "FlowSchema")
    name = (await rig.plane.client.create(model, schema)).metadata.name
    try:
        await rig.await_schema(name)
        await rig.await_schema("narrow", "api/v1", "pods")
        kubeconfig = await rig.plane.service_account_kubeconfig(**ACCOUNT)
        async with contextlib.AsyncExitStack() as stack:
            rig.open.clear()
            hogs = [await stack.enter_async_context(Client.connect(kubeconfig)) for _ in range(2)]
            pods = asyncio.gather(*(create_pods(hog, 4) for hog in hogs))
            await eventually(lambda: rig.reviewing == SEATS)
            async with rig.leader("scheme"):
                await rig.renewal("scheme")
            assert (rig.reviewing, pods.done()) == (SEATS, False)
            rig.open.set()
            await pods
    finally:
        await rig.plane.client.delete(model, name)
        await rig.await_schema("narrow")
