"""`logs`: print the output of a job's ranks, interleaved."""

import argparse
import asyncio
import contextlib
import math
import sys
from collections.abc import Iterable, Sequence

import durationpy

from kubeloop import Client, Forbidden, KubeError, Unauthorized
from trainop.cli.session import execute, job_parser, open_job
from trainop.errors import UserError
from trainop.jobs import ResolvedJob
from trainop.jobs.model.objects import Pod
from trainop.views.changes import job_changes
from trainop.views.console import PlainConsole
from trainop.views.log_merge import Lines, merged
from trainop.views.rank_log import Line, RankLog, Since
from trainop.views.ranks import main_container, pods_of, rank_of
from trainop.views.report import Report
from trainop.views.text import safe_line
from trainop.views.tracker import Tracker, list_pods

MAX_FOLLOWED = 200
"""How many ranks `--follow` follows at once. Each holds a connection to the API server."""

_POLL_SECONDS = 0.1
_DRAIN_SECONDS = 5
_LONGEST_SINCE_SECONDS = 2**63 // 10**9  # a kubelet counts it in nanoseconds, in 64 bits


def main(arguments: Sequence[str]) -> int:
    parser = job_parser("logs", "Print the logs of a job's ranks, interleaved in time.")
    parser.add_argument(
        "-f",
        "--follow",
        action="store_true",
        help="go on across restarts until the job ends; exit 0 if it succeeded, else 1",
    )
    parser.add_argument(
        "--rank", type=_count, action="append", metavar="N", help="only this rank; repeatable"
    )
    parser.add_argument("-c", "--container", metavar="NAME", help="by default, the main one")
    parser.add_argument("--tail", type=_count, metavar="N", help="only each rank's last N lines")
    parser.add_argument(
        "--since",
        type=_seconds,
        metavar="DURATION",
        help="only lines newer than this, such as 30s, 5m or 1h30m",
    )
    parser.add_argument("--timestamps", action="store_true", help="show each line's time, in UTC")
    return execute(_logs(parser.parse_args(arguments)))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) > sys.maxsize:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number that fits in 64 bits")
    return int(text)


def _seconds(text: str) -> int:
    """Parse a duration as kubectl does, and round it up to whole seconds."""
    try:
        seconds = durationpy.from_str(text).total_seconds()
    except ValueError:
        problem = f"{text!r} is not a duration such as 30s, 5m or 1h30m"
        raise argparse.ArgumentTypeError(problem) from None
    if not 0 <= seconds <= _LONGEST_SINCE_SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is {'negative' if seconds < 0 else 'too long'}")
    return math.ceil(seconds)


async def _logs(options: argparse.Namespace) -> int:
    async with open_job(options) as (client, job):
        if (listed := await list_pods(client, job)) is None:
            raise UserError(
                "logs needs permission to list pods and get pods/log in the namespace "
                f"{job.namespace}, and you may not list pods; `describe` shows the job's state "
                "and its last failure without them"
            )
        pods = pods_of(job, listed)
        _check_selection(job, pods.values(), options)
        logs = _LogPrinter(client, options)
        complete = await logs.print_so_far(job, pods)
        if not options.follow:
            return 0 if complete else 1
        async with Tracker.watch(client, job) as tracker:
            await logs.follow(tracker)
            return 0 if tracker.succeeded else 1


def _check_selection(job: ResolvedJob, pods: Iterable[Pod], options: argparse.Namespace) -> None:
    """Reject a `--rank` or `--container` that the job does not have."""
    # An elastic job may scale up to that rank later.
    if not job.elasticity and (beyond := [n for n in options.rank or () if n >= job.size]):
        raise UserError(f"{job.name} has no rank {beyond[0]}: its last is {job.size - 1}")
    known = {name for role in job.roles.values() for name in role.containers | role.init_containers}
    known |= {container.name for pod in pods for container in pod.all_containers}
    if options.container and options.container not in known:
        choices = ", ".join(sorted(known))
        raise UserError(f"{job.name} has no container {options.container}, only {choices}")


class _LogPrinter:
    """Prints the logs of the selected ranks."""

    def __init__(self, client: Client, options: argparse.Namespace) -> None:
        self._client = client
        self._options = options
        self._since = Since(options.since) if options.since else None
        self._logs: dict[str, RankLog] = {}
        self._pending: list[Line] = []
        self._last_report: Report | None = None
        self._last_version = "", False
        self._out, self._errors = PlainConsole(), PlainConsole(stderr=True)

    async def print_so_far(self, job: ResolvedJob, pods: dict[str, Pod]) -> bool:
        """Print what has been written until now. Return false if some of it cannot be read."""
        unreadable = []

        async def read(log: RankLog) -> Lines:
            try:
                async for line in log.so_far(pods[log.pod.name], self._options.tail):
                    yield line
            except (Forbidden, Unauthorized):
                raise
            except KubeError as error:
                self._warn(f"cannot read the log of rank {log.rank}: {error}")
                unreadable.append(log)

        logs = [read(log) for log in self._selected_logs(job, pods)]
        if not logs and not self._options.follow:
            self._warn(f"{job.name} has no such pods now, and logs are deleted with their pod")
        async with contextlib.aclosing(merged(logs)) as lines:
            async for line in lines:
                self._write(line)
        self._out.file.flush()
        return not unreadable

    async def follow(self, tracker: Tracker) -> None:
        """Print new lines until the job has ended and its pods' logs have been read to the end."""
        followers: dict[RankLog, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            done = tasks.create_task(self._wait_until_drained(tracker))
            while True:
                is_last = done.done()
                for log in self._selected_logs(tracker.job, tracker.pods):
                    if log not in followers and len(followers) < MAX_FOLLOWED:
                        follower = log.follow(tracker, self._pending.append, self._warn)
                        followers[log] = tasks.create_task(follower)
                        if len(followers) == MAX_FOLLOWED:
                            self._warn(
                                f"following at most {MAX_FOLLOWED} ranks: choose with --rank"
                            )
                self._print(sorted(self._pending, key=lambda line: line.time))
                self._pending.clear()
                if is_last or not tracker.ended:  # the outcome comes after all output
                    self._print_job_changes(tracker)
                if is_last:
                    break
                await asyncio.wait([done], timeout=_POLL_SECONDS)
            for task in followers.values():
                task.cancel()

    def _print_job_changes(self, tracker: Tracker) -> None:
        version = tracker.job.stored.metadata.resource_version, tracker.deleted
        if version != self._last_version:
            report = tracker.report()
            self._errors.print_status(*job_changes(self._last_report, report))
            self._last_report, self._last_version = report, version

    async def _wait_until_drained(self, tracker: Tracker) -> None:
        """Wait for the job to end, and then a few seconds at most for its remaining output."""
        await tracker.until(lambda: tracker.ended)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while any(  # noqa: ASYNC110
                    log.is_behind(tracker.pod(log.pod.name))
                    for log in self._selected_logs(tracker.job, tracker.pods)
                ):
                    await asyncio.sleep(_POLL_SECONDS)

    def _selected_logs(self, job: ResolvedJob, pods: dict[str, Pod]) -> list[RankLog]:
        for name in pods.keys() - self._logs.keys():
            rank = rank_of(job, name)
            if rank is not None and rank in (self._options.rank or [rank]):
                container = self._options.container or main_container(job, pods[name])
                key = pods[name].key
                self._logs[name] = RankLog(self._client, key, container, rank, self._since)
        return sorted(self._logs.values(), key=lambda log: log.rank)

    def _print(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._write(line)
        self._out.file.flush()

    def _write(self, line: Line) -> None:
        time = line.time if self._options.timestamps else None
        self._out.write_log_line(line.rank, line.text, time)

    def _warn(self, message: str) -> None:
        self._out.file.flush()
        self._errors.print_status(f"warning: {safe_line(message)}")
