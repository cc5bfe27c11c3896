"""Which logs of a job can show progress, and whether they have lately."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from kubeloop import for_each
from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import JOB_ROLE, REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.jobs.reconcile.log_reader import LogReader

PROGRESS_READS = 16
_LONGEST_TIMEOUT = 2**30


class LogSource(NamedTuple):
    """The log of one run of a container."""

    pod: str
    container: str
    running: bool
    run: tuple[str, int]
    """The pod's UID and the container's restart count."""

    def __str__(self) -> str:
        return f"{self.pod}/{self.container}"


def logs_of(job: ResolvedJob, pods: Sequence[Pod]) -> list[LogSource]:
    """Return the logs of the declared containers that have run, the leader's first."""
    roles = (r for r in job.roles.values() if not (r.traits.is_daemon or r.traits.is_auxiliary))
    declared = {role.label: role.containers for role in roles}
    return [
        LogSource(
            pod.metadata.name,
            each.name,
            each.state.running is not None,
            (pod.metadata.uid, each.restart_count),
        )
        for pod in sorted(pods, key=lambda p: (JOB_ROLE not in p.metadata.labels, p.key))
        for each in pod.status.container_statuses
        if each.name in declared.get(pod.metadata.labels.get(REPLICA_TYPE, ""), ())
        and (each.state.running or each.state.terminated or each.last_state.terminated)
    ]


def shows_progress(output: bytes, text: str | None) -> bool:
    """Tell whether `output` holds `text`, or with no `text`, any complete line."""
    return text.encode() in output if text else b"\n" in output or b"\r" in output


def duration(seconds: int | None) -> timedelta:
    """Return a timeout of the spec, which may be larger than a `timedelta` can hold."""
    return timedelta(seconds=min(seconds or 0, _LONGEST_TIMEOUT))


async def has_progressed(
    reader: LogReader, job: ResolvedJob, logs: Sequence[LogSource], seconds: int
) -> bool:
    """Tell whether the last `seconds` show progress, in the first few logs or the last few."""
    running = [log for log in logs if log.running]
    half, text, found = PROGRESS_READS // 2, job.failure_policy.stall_log_text, []

    async def read(log: LogSource) -> None:
        since = int(duration(seconds).total_seconds())
        output = await reader.read(
            job.namespace, log.pod, log.container, urgent=True, since_seconds=since
        )
        found.append(shows_progress(output or b"", text))

    await for_each(running[:half] + running[half:][-half:], read)
    return any(found)
