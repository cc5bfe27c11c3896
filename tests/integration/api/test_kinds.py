"""Every kind under the real operator, with the tests playing the kubelet."""

import json

import pytest

from kubeloop import Untyped
from kubeloop.envtest import ControlPlane, FaultProxy, eventually
from tests.support.operator import run_operator
from tests.support.rules import FAILURE, KINDS, edited, job
from trainop.cli.crd import definition
from trainop_api import GenericJob, JAXJob, PaddleJob, PyTorchJob, TFJob, TrainingJob, XGBoostJob

KUBEFLOW_KINDS = [TFJob, PaddleJob, XGBoostJob, JAXJob, GenericJob]
ELASTIC = {"spec.fault_tolerant": True, "spec.trainer.max-instance": 4}


class Pod(Untyped, plural="pods"): ...


class Service(Untyped, plural="services"): ...


class Event(Untyped, plural="events"): ...


@pytest.fixture(scope="module")
async def proxy(control_plane, crds):
    """What an operator that serves all seven kinds, in all namespaces, asks of the API server."""
    flags = [f"--enable-scheme={model.__name__}" for model in KINDS]
    async with FaultProxy(control_plane) as proxy, run_operator(control_plane, *flags, proxy=proxy):
        yield proxy


class Run:
    """One job named `j`."""

    def __init__(self, client, namespace, model):
        self.client, self.namespace, self.model = client, namespace, model

    async def children(self, model=Pod):
        found = await self.client.list(model, self.namespace)
        mine = (each for each in found if each.metadata.controller.kind == self.model.__name__)
        return {each.metadata.name.removeprefix("j-"): each for each in mine}

    async def has_pods(self, *names):
        async def check():
            found = await self.children()
            assert sorted(found) == sorted(names)
            return found or True

        return await eventually(check)

    async def reports(self, **expected):
        async def check():
            status = (await self.client.get(self.model, "j", self.namespace)).status
            assert {name: getattr(status, name) for name in expected} == expected, status
            return status

        return await eventually(check)

    async def edit(self, changes, **options):
        await self.client.patch(self.model, "j", edited({}, changes), self.namespace, **options)

    async def start(self, *names):
        for name in names:
            await self._set(name, "Running", {"running": {}})

    async def end(self, name, code=0):
        await self._set(name, "Failed" if code else "Succeeded", {"terminated": {"exitCode": code}})

    async def is_replaced(self, name, pod):
        async def check():
            return (await self.children()).get(name, pod).metadata.uid != pod.metadata.uid

        await eventually(check)

    async def _set(self, name, phase, state):
        pod = await eventually(lambda: self.client.get(Pod, f"j-{name}", self.namespace))
        common = {"state": state, "image": "i", "imageID": "", "restartCount": 0, "ready": False}
        containers = [{"name": each["name"], **common} for each in pod["spec"]["containers"]]
        patch = {"status": {"phase": phase, "containerStatuses": containers}}
        await self.client.patch(Pod, f"j-{name}", patch, self.namespace, subresource="status")


@pytest.fixture
def submit(proxy, client, namespace):
    async def create(model, changes=(), **options):
        await client.create(model, edited(job(model, **options), dict(changes)), namespace)
        return Run(client, namespace, model)

    return create


def usual_pods(model):
    return ["master-0"] * ("Master" in KINDS[model].roles) + ["worker-0", "worker-1"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TFJob, "TFJob {}/j successfully completed."),
        (PaddleJob, "PaddleJob j is successfully completed."),
        (XGBoostJob, "XGBoostJob j is successfully completed."),
        (JAXJob, "JAXJob {}/j successfully completed."),
        (GenericJob, "GenericJob {}/j successfully completed."),
    ],
)
async def test_a_job_runs_is_suspended_and_resumed_and_succeeds(submit, namespace, model, message):
    run, names = await submit(model), usual_pods(model)
    pods = await run.has_pods(*names)
    assert sorted(await run.children(Service)) == names
    controller = pods["worker-0"].metadata.labels["training.kubeflow.org/operator-name"]
    assert controller == f"{model.__name__.lower()}-controller"
    await run.start(*names)
    await run.reports(state="Running")

    await run.edit({"spec.runPolicy.suspend": True})
    await run.has_pods()
    await run.reports(state="Suspended")
    await run.edit({"spec.runPolicy.suspend": False})
    for name in names:
        await run.end(name)
    ending = (await run.reports(state="Succeeded")).ending
    assert (ending.reason, ending.message) == (
        f"{model.__name__}Succeeded",
        message.format(namespace),
    )


@pytest.mark.parametrize("model", KUBEFLOW_KINDS)
async def test_every_kind_restarts_as_a_gang(submit, model):
    rules = [{"action": "Count", "onExitCodes": {"operator": "In", "values": [3]}}]
    run = await submit(model, {FAILURE: {"restartScope": "Gang", "rules": rules}})
    first = await run.has_pods(*usual_pods(model))
    for name in reversed(first):
        await run.end(name, 3)
    for name, pod in first.items():
        await run.is_replaced(name, pod)
    assert (await run.reports(restarts=1)).last_failure.exit_code == 3


async def test_a_tensorflow_pod_is_judged_by_its_own_roles_policy(submit, namespace):
    changes = {"spec.tfReplicaSpecs.worker.restartPolicy": "ExitCode"}
    run = await submit(TFJob, changes, roles={"worker": 1, "PS": 1})
    await run.end("worker-0", 137)
    restarting = (await run.reports(state="Restarting")).conditions[-1]
    assert restarting.message.startswith("job j is restarting because Worker replica(s) failed.")
    await run.end("ps-0", 1)
    status = await run.reports(state="Failed")
    assert status.ending.message.startswith(f"TFJob {namespace}/j has failed because 1 PS replica")
    assert status.replica_statuses.keys() == {"Worker", "PS"}


async def test_a_tensorflow_job_outlives_a_dynamic_worker(submit):
    run = await submit(TFJob, roles={"Chief": 1, "Worker": 2}, enableDynamicWorker=True)
    pods = await run.has_pods("chief-0", "worker-0", "worker-1")
    await run.start(*pods)
    await run.end("worker-1", 1)
    await run.reports(state="Running", ready="2/3")
    await run.end("chief-0")
    assert (await run.reports(state="Succeeded")).replica_statuses["Worker"].failed == 1
    assert (await run.children())["worker-1"].metadata.uid == pods["worker-1"].metadata.uid


async def test_an_xgboost_pod_that_may_restart_does_not_fail_the_job(submit):
    run = await submit(XGBoostJob, {"spec.xgbReplicaSpecs.Worker.restartPolicy": "OnFailure"})
    pods = await run.has_pods(*usual_pods(XGBoostJob))
    await run.end("worker-0", 1)
    await run.is_replaced("worker-0", pods["worker-0"])
    await run.start(*pods)
    await run.reports(state="Running", restarts=1)


async def test_jobs_of_two_kinds_with_one_name_leave_each_other_alone(submit, client, namespace):
    first = await submit(JAXJob, roles={"Worker": 1})
    pods = await first.has_pods("worker-0")
    services = await first.children(Service)
    await first.start("worker-0")

    second = await submit(TFJob, {"spec.runPolicy.cleanPodPolicy": "All"}, roles={"Worker": 1})

    async def waits():
        waiting = (await client.get(TFJob, "j", namespace)).status.waiting
        return waiting and waiting.reason == "NameTaken"

    await eventually(waits)
    await first.end("worker-0")
    await first.reports(state="Succeeded")
    await second.edit({"spec.runPolicy.activeDeadlineSeconds": 0})
    await second.reports(state="Failed")

    for model, before in ((Pod, pods), (Service, services)):
        after = await first.children(model)
        assert after["worker-0"].metadata.uid == before["worker-0"].metadata.uid
        assert await second.children(model) == {}


async def test_all_kinds_share_one_pod_watch_and_one_service_watch(proxy):
    def watched():
        resources = sorted(each.resource for each in proxy.requests if each.is_watch)
        assert {model.resource_type.plural for model in KINDS} <= set(resources)
        return [each for each in resources if each in ("pods", "services")]

    assert await eventually(watched) == ["pods", "services"]


async def test_a_training_job_goes_through_its_phases(submit, client, namespace):
    run = await submit(TrainingJob, ELASTIC)
    pods = await run.has_pods("master-0", "pserver-0", "trainer-0", "trainer-1")
    await run.reports(phase="creating")
    assert await run.children(Service) == {}
    await run.start(*pods)
    await run.reports(phase="running", reason="all pods are running", state="Running")

    await run.edit({"spec.replicas": 3}, subresource="scale")
    await run.reports(phase="scaling", reason="need scale")
    await run.start("trainer-2")
    await run.reports(phase="running")
    path = f"/apis/paddlepaddle.org/v1/namespaces/{namespace}/trainingjobs/j/scale"
    assert json.loads(await client.request("GET", path))["status"]["replicas"] == 3

    await run.end("trainer-0", 137)
    await run.is_replaced("trainer-0", pods["trainer-0"])
    await run.end("trainer-0")
    await run.end("trainer-1")
    await run.reports(phase="running", ready="3/5")
    await run.end("trainer-2", 1)
    await run.reports(phase="succeeded", reason="all trainer instances have done")

    async def farewells():
        events = await client.list(Event, namespace)
        return [each["message"] for each in events if each["reason"] == "Terminated"]

    assert await eventually(farewells) == ["All pods kept"]


async def test_a_fault_tolerant_training_job_fails_with_its_last_trainer(submit):
    run = await submit(TrainingJob, ELASTIC)
    await run.start("master-0", "pserver-0", "trainer-0", "trainer-1")
    await run.end("trainer-0", 1)
    await run.reports(phase="running", ready="3/4")
    await run.end("trainer-1", 1)
    await run.reports(phase="failed", reason="all trainer instances have failed")


async def test_any_trainer_fails_a_plain_training_job(submit):
    run = await submit(TrainingJob, {"spec.runPolicy.cleanPodPolicy": "All"})
    await run.end("trainer-1", 1)
    assert "j-trainer-1" in (await run.reports(phase="failed")).reason
    await run.has_pods()


async def test_a_crd_installed_later_is_served_but_edls_only_when_named():
    async with ControlPlane() as fresh:
        await fresh.install_crds(definition(PyTorchJob), definition(TrainingJob))
        await fresh.client.create(TrainingJob, job(TrainingJob), "default")
        async with FaultProxy(fresh) as proxy, run_operator(fresh, proxy=proxy):
            await fresh.install_crds(definition(JAXJob))
            await fresh.client.create(JAXJob, job(JAXJob), "default")
            await Run(fresh.client, "default", JAXJob).has_pods("worker-0", "worker-1")

            watched = sorted(each.resource for each in proxy.requests if each.is_watch)
            assert (watched.count("pods"), watched.count("trainingjobs")) == (1, 0)
