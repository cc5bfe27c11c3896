"""`wait`: wait for jobs to end, and exit with their outcome."""

import argparse
import asyncio
from collections.abc import Sequence

from trainop.cli import parsing
from trainop.cli.session import connect, execute
from trainop.client import AsyncJobClient, JobNotFound
from trainop.client.finding import title
from trainop.errors import UserError
from trainop.views.text import safe_line
from trainop_api import Job

TIMED_OUT = 124
"""As with the `timeout` command."""


def main(arguments: Sequence[str]) -> int:
    parser = parsing.job_parser(
        "wait",
        "Wait until jobs have ended. Exits 0 if all succeeded, 1 if one failed or was deleted, and "
        f"{TIMED_OUT} if the time ran out.",
        "gpt2 --timeout 2h && ./publish.sh",
        several=True,
    )
    parser.add_argument(
        "--timeout",
        type=parsing.seconds,
        metavar="DURATION",
        help="give up after this, such as 90s or 2h; by default, never",
    )
    return execute(_wait(parser.parse_args(arguments)))


async def _wait(options: argparse.Namespace) -> int:
    async with connect(options) as jobs:
        found = [await jobs.get(name) for name in options.jobs]
        waits = (_has_succeeded(jobs, job, options.timeout) for job in found)
        outcomes = await asyncio.gather(*waits, return_exceptions=True)
    late = [str(each) for each in outcomes if isinstance(each, TimeoutError)]
    for each in outcomes:
        if isinstance(each, BaseException) and not isinstance(each, TimeoutError):
            raise each
    if late:
        raise UserError("\nerror: ".join(late), TIMED_OUT)
    return 0 if all(outcomes) else 1


async def _has_succeeded(jobs: AsyncJobClient, job: Job, timeout: int | None) -> bool:
    try:
        status = (await jobs.wait(job, timeout)).status
    except JobNotFound:
        print(f"{title(job)} Deleted", flush=True)
        return False
    why = f": {status.ending.message}" if status.ending and status.holds("Failed") else ""
    print(safe_line(f"{title(job)} {status.state}{why}"), flush=True)
    return status.holds("Succeeded")
