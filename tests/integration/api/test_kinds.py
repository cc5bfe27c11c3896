"""Every kind under the real operator, with the tests playing the kubelet."""

import pytest

from kubeloop.envtest import ControlPlane, FaultProxy, eventually
from tests.support.cluster import Cluster
from tests.support.jobs import container, exited, running
from tests.support.operator import run_operator
from tests.support.rules import FAILURE, KINDS, edited, job
from trainop.crds import definition
from trainop_api import GenericJob, JAXJob, PaddleJob, PyTorchJob, TFJob, TrainingJob, XGBoostJob

KUBEFLOW_KINDS = [TFJob, PaddleJob, XGBoostJob, JAXJob, GenericJob]
ELASTIC = {"spec.fault_tolerant": True, "spec.trainer.max-instance": 4}


@pytest.fixture(scope="module")
async def proxy(control_plane, crds):
    """What an operator that serves all seven kinds, in all namespaces, asks of the API server."""
    flags = [f"--enable-scheme={model.__name__}" for model in KINDS]
    async with FaultProxy(control_plane) as proxy, run_operator(control_plane, *flags, proxy=proxy):
        yield proxy


class Run(Cluster):
    """The job named `j` of one kind. Pods go by their names without the job's."""

    def __init__(self, client, namespace, model):
        resource = model.resource_type
        super().__init__(client, namespace, resource.plural, resource.api_version)
        self.model = model

    async def has_pods(self, *names):
        pods = {name[2:]: pod for name, pod in (await self.wait_pods(len(names))).items()}
        assert sorted(pods) == sorted(names)
        return pods

    async def reports(self, **expected):
        def read(status):
            return self.model.model_validate({"status": status}).status

        def matches(status):
            return all(getattr(read(status), name) == value for name, value in expected.items())

        return read(await self.until(matches))

    async def start(self, *names):
        for name in names:
            await self.report(f"j-{name}", running(container(await self._main(name))))

    async def end(self, name, code=0):
        await self.report(f"j-{name}", exited(code, await self._main(name)))

    async def _main(self, name):
        pod = await eventually(lambda: self.call("GET", f"{self.core}/pods/j-{name}"))
        return pod["spec"]["containers"][0]["name"]


@pytest.fixture
async def submit(proxy, client, namespace):
    runs = []

    async def create(model, changes=(), **options):
        await client.create(model, edited(job(model, **options), dict(changes)), namespace)
        runs.append(Run(client, namespace, model))
        return runs[-1]

    yield create
    for run in runs:
        await run.clear()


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
    assert sorted(await run.wait_services(len(names))) == [f"j-{name}" for name in names]
    controller = pods["worker-0"]["metadata"]["labels"]["training.kubeflow.org/operator-name"]
    assert controller == f"{model.__name__.lower()}-controller"
    await run.start(*names)
    await run.reports(state="Running")

    await run.edit({"runPolicy": {"suspend": True}})
    await run.has_pods()
    await run.reports(state="Suspended")
    await run.edit({"runPolicy": {"suspend": False}})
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
    for pod in first.values():
        await run.wait_replaced(pod)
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
    assert (await run.uids())["j-worker-1"] == pods["worker-1"]["metadata"]["uid"]


async def test_an_xgboost_pod_that_may_restart_does_not_fail_the_job(submit):
    run = await submit(XGBoostJob, {"spec.xgbReplicaSpecs.Worker.restartPolicy": "OnFailure"})
    pods = await run.has_pods(*usual_pods(XGBoostJob))
    await run.end("worker-0", 1)
    await run.wait_replaced(pods["worker-0"])
    await run.start(*pods)
    await run.reports(state="Running", restarts=1)


async def test_jobs_of_two_kinds_with_one_name_leave_each_other_alone(submit):
    async def owners():
        children = [*(await first.pods()).values(), *(await first.services()).values()]
        return [(c["metadata"]["uid"], c["metadata"]["ownerReferences"]) for c in children]

    first = await submit(JAXJob, roles={"Worker": 1})
    await first.start("worker-0")
    await first.wait_services(1)
    before = await owners()

    second = await submit(TFJob, {"spec.runPolicy.cleanPodPolicy": "All"}, roles={"Worker": 1})
    await second.wait_waiting("NameTaken")
    await first.end("worker-0")
    await first.reports(state="Succeeded")
    # Its TTL ends it only after its clean-up, which must spare the other job's objects.
    await second.edit({"runPolicy": {"activeDeadlineSeconds": 0, "ttlSecondsAfterFinished": 0}})

    async def is_gone():
        return not (await second.call("GET", second.jobs))["items"]

    await eventually(is_gone)
    assert await owners() == before


async def test_all_kinds_share_one_pod_watch_and_one_service_watch(proxy):
    def watched():
        resources = sorted(each.resource for each in proxy.requests if each.is_watch)
        assert {model.resource_type.plural for model in KINDS} <= set(resources)
        return [each for each in resources if each in ("pods", "services")]

    assert await eventually(watched) == ["pods", "services"]


async def test_a_training_job_goes_through_its_phases(submit):
    run = await submit(TrainingJob, ELASTIC)
    pods = await run.has_pods("master-0", "pserver-0", "trainer-0", "trainer-1")
    await run.reports(phase="creating")
    assert await run.services() == {}
    await run.start(*pods)
    await run.reports(phase="running", reason="all pods are running", state="Running")

    await run.scale(3)
    await run.reports(phase="scaling", reason="need scale")
    await run.start("trainer-2")
    await run.reports(phase="running")
    assert (await run.call("GET", f"{run.jobs}/j/scale"))["status"]["replicas"] == 3

    await run.end("trainer-0", 137)
    await run.wait_replaced(pods["trainer-0"])
    await run.end("trainer-0")
    await run.end("trainer-1")
    await run.reports(phase="running", ready="3/5")
    await run.end("trainer-2", 1)
    await run.reports(phase="succeeded", reason="all trainer instances have done")

    assert (await run.wait_event("Terminated"))["message"] == "All pods kept"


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
