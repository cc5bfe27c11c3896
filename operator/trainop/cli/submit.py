"""`submit`: create a job on a cluster, from a script or from manifests."""

import argparse
import asyncio
import sys
from collections.abc import Sequence

from trainop.cli import job_input, parsing
from trainop.cli.logs import print_logs
from trainop.cli.session import connect, execute
from trainop.client import AsyncJobClient
from trainop.client.finding import title
from trainop.client.logs import RankLogs
from trainop.errors import UserError
from trainop.files.manifests import Manifests
from trainop_api import Job


def main(arguments: Sequence[str]) -> int:
    parser = parsing.command_parser(
        "submit",
        "Run a script on a cluster under torchrun, or create the jobs in manifests. The script "
        "travels in a ConfigMap that the job owns, so the image needs no rebuild.",
        "--name gpt2 --image IMAGE --nodes 4 --gpus 8 --follow train.py --lr 1e-3",
        "--image IMAGE --code . --claim checkpoints:/ckpt train.py --out /ckpt",
        "job.yaml",
        usage=job_input.USAGE,
    )
    add_follow(parser)
    parsing.add_cluster_options(parser)
    job_input.add_arguments(parser)
    options = job_input.parse(parser, arguments)
    found = job_input.load(options)
    job_input.warn(found)
    if options.dry_run:
        return job_input.print_manifests(found, options.namespace)
    if options.follow and len(found.jobs) > 1:
        raise UserError(f"--follow takes one job, and there are {len(found.jobs)}")
    return execute(_submit(found, options))


def add_follow(parser: argparse.ArgumentParser) -> None:
    help = "print its logs until it ends; exit 0 if it succeeded, else 1"
    parser.add_argument("-f", "--follow", action="store_true", help=help)


async def _submit(found: Manifests, options: argparse.Namespace) -> int:
    async with connect(options) as jobs:
        return await announce(jobs, await jobs.submit_all(found), follow=options.follow)


async def announce(jobs: AsyncJobClient, created: Sequence[Job], *, follow: bool) -> int:
    """Name the new jobs. With `follow`, print the first one's logs and return its outcome."""
    print(*(f"{title(job)} created" for job in created), sep="\n", flush=True)
    if not follow:
        return 0
    try:
        job = await jobs.resolve(created[0])
        return await print_logs(RankLogs(jobs.cluster, jobs.warn), job, follow=True)
    except asyncio.CancelledError:
        cancel = f"{parsing.program()} cancel {title(created[0])} -n {created[0].key.namespace}"
        print(f"The job goes on. To end it: {cancel}", file=sys.stderr)
        raise
