"""A CronJob controller: it starts Jobs on a schedule, and deletes the oldest finished ones."""

import asyncio
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from cronsim import CronSim, CronSimError

import kubeloop
from kubeloop import Manager, Model, ObjectMeta, Requeue, Resource, Rule, Time
from kubeloop.kinds import Job, JobTemplateSpec

Count = Annotated[int, Rule("self >= 0", "must be 0 or more")]
SCHEDULED_AT = "tutorial.example.com/scheduled-at"


class CronJobSpec(Model):
    schedule: str
    """When to run, in cron's format and in UTC."""
    job_template: JobTemplateSpec
    starting_deadline_seconds: Count | None = None
    """A run that is later than this is skipped."""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    """While a Job still runs: start the next beside it, wait for it, or delete it."""
    suspend: bool = False
    successful_jobs_history_limit: Count = 3
    failed_jobs_history_limit: Count = 1


class CronJobStatus(Model):
    active: tuple[str, ...] = ()
    """The names of the Jobs that still run."""
    last_schedule_time: Time | None = None


class CronJob(Resource, group="tutorial.example.com", version="v1", plural="cronjobs"):
    spec: CronJobSpec
    status: CronJobStatus = CronJobStatus()

    @classmethod
    def crd_markers(cls) -> list[Rule]:  # A Job's name has room for 63, with our 11.
        return [Rule("size(self.metadata.name) <= 52", "the name may have at most 52 characters")]


def outcome(job: Job) -> str:
    true = {condition.type for condition in job.status.conditions if condition.status == "True"}
    return next(iter(true & {"Complete", "Failed"}), "Active")


def scheduled_at(job: Job) -> datetime:
    return datetime.fromtimestamp(int(job.metadata.labels[SCHEDULED_AT]), UTC)


def around(schedule: str, now: datetime) -> tuple[datetime, datetime]:
    """Return the latest time of a schedule that has come, and the next."""
    try:
        following = next(CronSim(schedule, now))
        return next(CronSim(schedule, following, reverse=True)), following
    except (CronSimError, StopIteration) as error:
        raise kubeloop.Terminal(
            f"spec.schedule is not valid: {str(error) or 'it never runs'}"
        ) from None


def job_for(cron: CronJob, due: datetime) -> Job:
    """The name is that of the run, so that no run can be started twice."""
    given, seconds = cron.spec.job_template.metadata, f"{due.timestamp():.0f}"
    name, labels = f"{cron.metadata.name}-{seconds}", {**given.labels, SCHEDULED_AT: seconds}
    metadata = ObjectMeta(name=name, labels=labels, annotations=given.annotations)
    return Job(metadata=metadata, spec=cron.spec.job_template.spec)


def setup(manager: Manager) -> None:
    crons = manager.controller(CronJob)
    jobs = crons.owns(Job, labels=SCHEDULED_AT, verbs=["create", "delete"])

    @crons.reconciler
    async def reconcile(cron: CronJob) -> Requeue | None:
        spec, now = cron.spec, manager.now()
        newest_first = sorted(jobs.of(cron), key=scheduled_at, reverse=True)
        active = [job for job in newest_first if outcome(job) == "Active"]
        # Save the latest run before its Job can be deleted, or it would be started again.
        runs = [*map(scheduled_at, newest_first), cron.status.last_schedule_time]
        last = max(filter(None, runs), default=None)
        names = tuple(job.metadata.name for job in active)
        await crons.set_status(cron, CronJobStatus(active=names, last_schedule_time=last))

        limits = spec.successful_jobs_history_limit, spec.failed_jobs_history_limit
        for ending, limit in zip(("Complete", "Failed"), limits, strict=True):
            for old in [job for job in newest_first if outcome(job) == ending][limit:]:
                await jobs.delete(old)
        if spec.suspend:
            return None

        due, following = around(spec.schedule, now)
        deadline = spec.starting_deadline_seconds
        is_new = due > (last or cron.metadata.creation_timestamp or now)
        is_late = deadline is not None and now - due > timedelta(seconds=deadline)
        if is_new and not is_late and not (active and spec.concurrency_policy == "Forbid"):
            for running in active if spec.concurrency_policy == "Replace" else ():
                await jobs.delete(running)
            await jobs.create(job_for(cron, due), owner=cron)
        return Requeue(after=following - now)


async def main(stop: asyncio.Event) -> None:
    async with kubeloop.Client.connect() as client:
        manager = Manager(client, election=kubeloop.LeaderElection(name="cronjob-operator"))
        setup(manager)
        await manager.run(stop)


if __name__ == "__main__":
    sys.exit(kubeloop.run(main))
