"""Jobs that a release stored, after an upgrade of the CRDs and the operator.

They are stored under CRDs with no schema, so that nothing is checked or changed on the way in.
Then today's CRDs are applied over those, as in an upgrade.
"""

import copy
import json
from typing import NamedTuple

import pytest

from kubeloop.envtest import ControlPlane, FaultProxy, eventually
from tests.integration.released import records
from tests.integration.released.command_line import describe_json_keys
from tests.integration.released.operators import KINDS, operator_for_all_kinds, wait_idle
from tests.integration.released.stored_jobs import (
    NAMESPACE,
    JobOnCluster,
    as_of_now,
    main_container,
    prepare,
)
from tests.support.jobs import exited
from trainop.crds import definition
from trainop_api import violations

MODELS = {model.__name__: model for model in KINDS}
ANY_OBJECT = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


class StoredJob(NamedTuple):
    """One job as it was recorded, and as it was read just before the operator started."""

    run: JobOnCluster
    record: dict
    opened: dict
    pods: dict
    services: dict


class Upgrade(NamedTuple):
    control_plane: ControlPlane
    proxy: FaultProxy
    jobs: dict[str, StoredJob]


def without_schema(model):
    crd = definition(model)
    crd["spec"]["versions"][0]["schema"] = ANY_OBJECT
    return crd


async def wait_for_schema(run):
    async def prunes():
        path, junk = f"{run.jobs}/{run.name}/status", {"status": {"junk": 1}}
        return "junk" not in (await run.call("PATCH", path, junk, dryRun="All"))["status"]

    await eventually(prunes)


@pytest.fixture(scope="module")
def release(request):
    return request.param


@pytest.fixture(scope="module")
async def upgrade(release):
    """A cluster with a release's jobs, once today's operator has reconciled them."""
    async with ControlPlane() as control_plane, FaultProxy(control_plane) as proxy:
        await control_plane.install_crds(*map(without_schema, KINDS))
        await prepare(control_plane)
        restored, jobs = {}, {}
        for name in records.job_names(release):
            record = as_of_now(records.read(release, f"jobs/{name}"))
            run = JobOnCluster(control_plane.client, MODELS[record["job"]["kind"]], name)
            await run.restore(record)
            restored[name] = run, record

        await control_plane.install_crds(*map(definition, KINDS))
        for name, (run, record) in restored.items():
            await wait_for_schema(run)
            found = await run.job(name), await run.pods(name), await run.services(name)
            jobs[name] = StoredJob(run, record, *found)

        async with operator_for_all_kinds(control_plane, NAMESPACE, proxy=proxy) as operator:
            await wait_idle(operator)
            yield Upgrade(control_plane, proxy, jobs)


def jobs_named(*prefixes):
    """Run a test for each recorded job whose name starts with one of these."""
    cases = [(each, name) for each in records.RELEASES for name in records.job_names(each)]
    chosen = [(release, name) for release, name in cases if name.startswith(prefixes)]
    assert chosen
    return pytest.mark.parametrize(
        ("release", "name"), chosen, indirect=["release"], scope="module"
    )


async def assert_undisturbed(job):
    """The status may gain fields and reword what it waits for. Pods and services are untouched."""
    name, status = job.run.name, copy.deepcopy(job.record["job"]["status"])
    status.get("waiting", {}).pop("message", None)
    assert records.lost(status, await job.run.status(name)) == []
    assert await job.run.pods(name) == job.pods
    assert await job.run.services(name) == job.services


@jobs_named("")
def test_a_job_opens_whole(upgrade, name):
    job = upgrade.jobs[name]
    stored, decoded = job.record["job"], job.run.model.model_validate(job.opened)

    assert records.lost(stored, job.opened) == []
    assert (
        records.lost({part: stored[part] for part in ("spec", "status")}, decoded.to_wire()) == []
    )
    assert list(violations(decoded)) == []


@jobs_named("running", "restarted", "scaled", "waiting")
async def test_an_unfinished_job_carries_on_with_the_same_pods_and_succeeds(upgrade, name):
    job = upgrade.jobs[name]
    was = job.run.model.model_validate(job.opened).status
    await assert_undisturbed(job)

    for pod in sorted(job.pods, reverse=True):
        await job.run.report(pod, exited(0, main_container(job.pods[pod])))

    await job.run.reaches("Succeeded", restarts=was.restarts, start_time=was.start_time)
    creates = [r for r in upgrade.proxy.requests if (r.method, r.resource) == ("POST", "pods")]
    assert not {json.loads(each.body)["metadata"]["name"] for each in creates} & job.pods.keys()


@jobs_named("suspended")
async def test_a_suspended_job_stays_so_until_it_is_resumed(upgrade, name):
    job = upgrade.jobs[name]
    await assert_undisturbed(job)

    await job.run.edit({"runPolicy": {"suspend": False}}, name)

    await job.run.reaches("Running", kubelet=True, ready="2/2", restarts=0)


@jobs_named("succeeded", "failed")
async def test_a_finished_job_is_left_as_it_is(upgrade, name):
    await assert_undisturbed(upgrade.jobs[name])


@jobs_named("failed")
async def test_describe_prints_the_same_keys(upgrade, release, name):
    printed = await describe_json_keys(upgrade.control_plane)

    assert set(records.read(release, "describe-json")) <= set(printed)
