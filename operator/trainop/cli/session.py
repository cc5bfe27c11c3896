"""Shared by the commands that talk to a cluster: options, finding the job, signals and errors."""

import argparse
import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from kubeloop import Client, Forbidden, KubeError, NotFound, sole_cause
from kubeloop.envtest import EnvtestError
from trainop.errors import UserError
from trainop.jobs import Kind, ResolvedJob, resolve_job
from trainop.kinds import all_kinds
from trainop.views.text import safe_lines


def job_parser(command: str, description: str) -> argparse.ArgumentParser:
    """Return a parser with a job's name and kubectl's options for choosing a cluster."""
    parser = argparse.ArgumentParser(prog=f"trainop {command}", description=description)
    parser.add_argument("job", metavar="JOB", help="NAME, or KIND/NAME such as pytorchjob/mnist")
    parser.add_argument("-n", "--namespace", default="", help="by default, the context's")
    parser.add_argument("--context", help="the kubeconfig's context to use")
    parser.add_argument("--kubeconfig", metavar="FILE", help="else $KUBECONFIG or ~/.kube/config")
    return parser


def execute(command: Coroutine[Any, Any, int]) -> int:
    """Run a command. SIGINT or SIGTERM cancels it, and an expected error becomes one message."""
    received: list[int] = []

    async def main() -> int:
        task = asyncio.ensure_future(command)

        def interrupt(number: int) -> None:
            if not received:  # a second signal must not cut the clean-up short
                task.cancel()
            received.append(number)

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        return 128 + received[0]
    except Exception as raised:
        error = sole_cause(raised, or_first=True)
        if isinstance(error, OSError):
            raise error from None
        if isinstance(error, KubeError | EnvtestError | UserError):
            raise UserError("\n".join(safe_lines(str(error)))) from None
        raise


@contextlib.asynccontextmanager
async def open_job(options: argparse.Namespace) -> AsyncIterator[tuple[Client, ResolvedJob]]:
    """Connect, and find the job that the options of `job_parser` name."""
    async with Client.connect(options.kubeconfig, options.context, user_agent="trainop") as client:
        yield client, await _find(client, options.job, options.namespace or client.namespace)


async def _find(client: Client, reference: str, namespace: str) -> ResolvedJob:
    prefix, _, name = reference.rpartition("/")
    kinds = [kind for kind in all_kinds() if not prefix or prefix.lower() in _names_of(kind)]
    if not kinds:
        known = ", ".join(kind.name for kind in all_kinds())
        raise UserError(f"{prefix} is not a kind of job: choose among {known}")
    found, forbidden = [], {}
    for kind in kinds:
        try:
            found.append(resolve_job(kind, await client.get(kind.model, name, namespace)))
        except NotFound:
            pass
        except Forbidden as denied:
            forbidden[kind.model.resource_type.plural] = denied
        except ValueError as error:
            raise UserError(str(error)) from None
    if len(found) > 1:
        choices = " or ".join(f"{job.kind.name.lower()}/{name}" for job in found)
        raise UserError(f"several jobs are named {name}: write {choices}")
    if not found and len(forbidden) == len(kinds):
        raise next(iter(forbidden.values()))
    if not found:
        unless = f", unless among the {', '.join(forbidden)}, which you have no permission to get"
        where = f"in the namespace {namespace}{unless if forbidden else ''}"
        raise UserError(f"there is no job {reference} {where}")
    return found[0]


def _names_of(kind: Kind) -> set[str]:
    resource = kind.model.resource_type
    names = (kind.name.lower(), resource.plural)
    return {*names, *(f"{name}.{resource.group}" for name in names)}
