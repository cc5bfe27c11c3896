"""`suspend`, `resume`, `cancel` and `delete`: the commands that change jobs."""

import argparse
import sys
from collections.abc import Awaitable, Callable, Sequence

from kubeloop import ApiError
from trainop.cli.parsing import job_parser
from trainop.cli.session import connect, execute
from trainop.client import AsyncJobClient
from trainop.client.finding import title
from trainop.errors import UserError
from trainop.views.text import safe_line
from trainop_api import Job

Edit = Callable[[AsyncJobClient, str], Awaitable[Job]]

CANCEL_SECONDS = 30


def suspend(arguments: Sequence[str]) -> int:
    description = "Delete a job's pods, with their logs, until it is resumed."
    return _main("suspend", description, AsyncJobClient.suspend, "suspended", arguments)


def resume(arguments: Sequence[str]) -> int:
    description = "Let a suspended job run again, in new pods."
    return _main("resume", description, AsyncJobClient.resume, "resumed", arguments)


def cancel(arguments: Sequence[str]) -> int:
    description = "End a job as Failed and stop its pods. The job and its logs are kept."
    return _main("cancel", description, _cancel_and_wait, "cancelled", arguments)


def delete(arguments: Sequence[str]) -> int:
    description = "Delete a job with its pods, their logs and its code."
    return _main("delete", description, AsyncJobClient.delete, "deleted", arguments)


def _main(command: str, description: str, edit: Edit, done: str, arguments: Sequence[str]) -> int:
    parser = job_parser(command, description, "gpt2", "tfjob/a tfjob/b -n team", several=True)
    return execute(_edit_each(parser.parse_args(arguments), edit, done))


async def _edit_each(options: argparse.Namespace, edit: Edit, done: str) -> int:
    """Like kubectl, go on after a job that cannot be changed, and exit 1 in the end."""
    code = 0
    async with connect(options) as jobs:
        for name in options.jobs:
            try:
                print(f"{title(await edit(jobs, name))} {done}", flush=True)
            except (UserError, ApiError) as error:
                print(f"error: {safe_line(str(error))}", file=sys.stderr)
                code = 1
    return code


async def _cancel_and_wait(jobs: AsyncJobClient, name: str) -> Job:
    """Say that a job is cancelled only once it is, since it holds its GPUs until then."""
    job = await jobs.cancel(name)
    try:
        ended = await jobs.wait(job, CANCEL_SECONDS)
    except TimeoutError:
        why = "check that the operator runs, serves this namespace, and is as new as this command"
        raise UserError(f"{title(job)} is marked as cancelled, but has not ended: {why}") from None
    if ended.status.holds("Succeeded"):
        raise UserError(f"{title(job)} has already succeeded")
    return ended
