"""`rerun`: submit a copy of a job under a new name."""

import argparse
from collections.abc import Sequence

from trainop.cli.parsing import job_parser
from trainop.cli.session import connect, execute
from trainop.cli.submit import add_follow, announce


def main(arguments: Sequence[str]) -> int:
    parser = job_parser(
        "rerun",
        "Submit a copy of a job, with the code that it was submitted with.",
        "gpt2 --name gpt2-again --follow",
    )
    parser.add_argument("--name", help="by default the job's, with five random characters")
    add_follow(parser)
    return execute(_rerun(parser.parse_args(arguments)))


async def _rerun(options: argparse.Namespace) -> int:
    async with connect(options) as jobs:
        copy = await jobs.rerun(options.job, options.name)
        return await announce(jobs, [copy], follow=options.follow)
