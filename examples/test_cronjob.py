from datetime import UTC, datetime, timedelta

import pytest
from cronjob import CronJob, CronJobSpec, scheduled_at, setup

from kubeloop import Invalid, Manager, ObjectMeta
from kubeloop.envtest import FakeClock, eventually
from kubeloop.kinds import Container, Event, Job, JobSpec, JobTemplateSpec, PodSpec, PodTemplateSpec

HOUR = timedelta(hours=1)
POD = PodSpec(restart_policy="Never", containers=[Container(name="main", image="busybox")])
TEMPLATE = JobTemplateSpec(
    metadata=ObjectMeta(labels={"team": "a"}), spec=JobSpec(template=PodTemplateSpec(spec=POD))
)


class World:
    """One hourly CronJob. The clock starts half an hour before its first run."""

    def __init__(self, client, namespace):
        self.client, self.namespace, self.clock = client, namespace, FakeClock()
        self.first = (self.clock.now() + HOUR / 2).replace(second=0, microsecond=0)
        self.manager = Manager(client, namespaces=[namespace], clock=self.clock)
        setup(self.manager)

    async def create(self, name="report", **spec):
        spec = {"schedule": f"{self.first.minute} * * * *", "job_template": TEMPLATE} | spec
        cron = CronJob(metadata=ObjectMeta(name=name), spec=CronJobSpec(**spec))
        await self.client.create(CronJob, cron, self.namespace)

    async def jobs(self):
        """Return the Jobs by the number of their run."""
        jobs = await self.client.list(Job, self.namespace)
        return {(scheduled_at(job) - self.first) // HOUR: job for job in jobs}

    async def expect(self, *runs):
        async def check():
            assert sorted(await self.jobs()) == list(runs)
            return True

        await eventually(check)

    async def expect_still(self, *runs):
        """Let a whole reconcile pass, which shows as it repairs a wrong status."""
        wrong = {"status": {"active": ["no-such-job"]}}
        for _ in range(2):  # The second begins only after the first has ended.
            await self.client.patch(CronJob, "report", wrong, self.namespace, "status")
            await self.wait(lambda cron: "no-such-job" not in cron.status.active)
        assert sorted(await self.jobs()) == list(runs)

    async def wait(self, until):
        return await self.client.wait_for(
            CronJob, "report", self.namespace, until=until, timeout=30
        )

    async def finish(self, run, outcome):
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        before = "SuccessCriteriaMet" if outcome == "Complete" else "FailureTarget"
        status = {
            "startTime": now,
            "completionTime": now if outcome == "Complete" else None,
            "conditions": [{"type": each, "status": "True"} for each in (before, outcome)],
        }
        name = (await self.jobs())[run].metadata.name
        await self.client.patch(Job, name, {"status": status}, self.namespace, "status")


@pytest.fixture
async def world(control_plane, client, namespace):
    await control_plane.install_crds(CronJob)
    world = World(client, namespace)
    async with world.manager.running():
        yield world


async def test_a_job_is_started_each_hour(world):
    await world.create()
    await world.expect_still()
    world.clock.advance(HOUR)
    await world.expect(0)
    world.clock.advance(HOUR)
    await world.expect(0, 1)

    jobs = await world.jobs()
    cron = await world.wait(lambda cron: len(cron.status.active) == 2)
    assert cron.status.last_schedule_time == world.first + HOUR
    assert cron.status.active == (jobs[1].metadata.name, jobs[0].metadata.name)
    assert cron.controls(jobs[0]) and jobs[0].metadata.labels["team"] == "a"
    assert jobs[0].spec.template.spec.containers[0].image == "busybox"


async def test_of_many_missed_runs_only_the_latest_is_started(world):
    await world.create()
    world.clock.advance(1000 * HOUR)
    await world.expect_still(999)


async def test_a_run_past_its_deadline_is_skipped(world):
    await world.create(starting_deadline_seconds=600)
    world.clock.advance(HOUR)
    await world.expect_still()
    world.clock.advance(HOUR / 2)
    await world.expect(1)


async def test_forbid_waits_for_the_running_job(world):
    await world.create(concurrency_policy="Forbid")
    world.clock.advance(HOUR)
    await world.expect(0)
    world.clock.advance(HOUR)
    await world.expect_still(0)
    await world.finish(0, "Complete")
    await world.expect(0, 1)


async def test_replace_deletes_the_running_job(world):
    await world.create(concurrency_policy="Replace")
    for run in range(2):
        world.clock.advance(HOUR)
        await world.expect(run)


async def test_nothing_is_started_while_it_is_suspended(world):
    await world.create(suspend=True)
    world.clock.advance(HOUR)
    await world.expect_still()
    await world.client.patch(CronJob, "report", {"spec": {"suspend": False}}, world.namespace)
    await world.expect(0)


async def test_old_jobs_are_deleted_and_never_started_again(world):
    await world.create(successful_jobs_history_limit=1, failed_jobs_history_limit=0)
    for count in range(1, 4):
        world.clock.advance(HOUR)
        await world.expect(*range(count))
    for run, outcome in enumerate(["Complete", "Complete", "Failed"]):
        await world.finish(run, outcome)
    await world.expect(1)
    await world.expect_still(1)


async def test_a_bad_schedule_leaves_a_warning_and_a_long_name_is_rejected(world):
    await world.create(schedule="61 * * * *")
    [event] = await eventually(lambda: world.client.list(Event, world.namespace))
    assert (event.type, event.message) == ("Warning", "spec.schedule is not valid: Bad minute")
    with pytest.raises(Invalid, match="at most 52"):
        await world.create(name="x" * 53)
