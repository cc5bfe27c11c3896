"""`run`: train a job on this machine, under the real control plane and the real operator."""

import argparse
import asyncio
import contextlib
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from kubeloop import AlreadyExists, ApiError, Client, NotServed, Resource
from trainop.cli.job_warnings import job_warnings, print_warnings
from trainop.cli.session import execute
from trainop.errors import UserError
from trainop.files import manifests
from trainop.jobs import ResolvedJob, resolve_job
from trainop.local import LocalCluster, refusals
from trainop.views.console import PlainConsole
from trainop.views.run_display import RunDisplay
from trainop.views.text import safe_line
from trainop.views.tracker import Tracker
from trainop_api import WaitingReason

_NOTICE = "Images are ignored: each command runs unconfined, as you, in this Python environment."

# These kinds only need to be stored. Any other needs a controller, which does not run here.
_PASSIVE_KINDS = ("Namespace", "ConfigMap", "Secret", "ServiceAccount", "PriorityClass")

# Without --keep nobody can fix the cluster, so a job that waits for one of these is stuck.
_STUCK_REASONS = (
    WaitingReason.INVALID_SPEC,
    WaitingReason.NAME_TAKEN,
    WaitingReason.POD_REFUSED,
    WaitingReason.CONTAINER_CONFIG_ERROR,
    WaitingReason.UNSCHEDULABLE,
    WaitingReason.SCHEDULING_GATED,
)


class Namespace(Resource, plural="namespaces", namespaced=False):
    """A Namespace, which is created for each object that names one."""


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="trainop run",
        description="Run the jobs in a file on this machine, with no cluster, Docker or root. "
        f"{_NOTICE} Exits 0 if every job succeeds, and 1 if not.",
    )
    parser.add_argument("file", metavar="JOB.yaml", help="the file, or - for standard input")
    parser.add_argument(
        "--keep",
        action="store_true",
        help="print the cluster's kubeconfig, and leave the cluster up until Ctrl-C",
    )
    options = parser.parse_args(arguments)
    found = manifests.load(options.file)
    if problems := list(_problems(found, keep=options.keep)):
        lines = (safe_line(f"{options.file}: {problem}") for problem in problems)
        raise UserError("\nerror: ".join(lines))
    for manifest in found.jobs:
        job = resolve_job(manifest.kind, manifest.job)
        print_warnings(job, job_warnings(job, manifest.size))
    return execute(_run(found, options))


def _problems(found: manifests.Manifests, *, keep: bool) -> Iterator[str]:
    """Yield a message for each part of the file that cannot run on the local cluster."""
    for manifest in found.jobs:
        job = resolve_job(manifest.kind, manifest.job)
        title, key = f"{job.kind.name} {job.name}", manifest.job.replica_key()
        for role in (role for role in job.roles.values() if role.replicas):
            path = f"spec.{key}[{role.name}].template.spec" if key else role.name
            yield from (f"{title}: {path}.{refusal}" for refusal in refusals(role.pod_spec))
        if not job.kind.is_ours(job.stored):
            yield f"{title}: spec.runPolicy.managedBy: that controller does not run here"
        if job.policy.suspend and not keep:
            yield f"{title}: spec.runPolicy.suspend: nothing would resume it, without --keep"
    for other in found.others:
        if other["kind"] not in _PASSIVE_KINDS:
            yield (
                f"{other['kind']} {other['metadata'].get('name', '')}: cannot be provided; "
                f"beside jobs, a file may hold {', '.join(_PASSIVE_KINDS)}"
            )


async def _run(found: manifests.Manifests, options: argparse.Namespace) -> int:
    console = PlainConsole()
    console.print_status(_NOTICE)
    display = RunDisplay(console)
    kinds = list({manifest.kind.name: manifest.kind for manifest in found.jobs}.values())
    start = LocalCluster.start(kinds, progress=display.progress, on_line=display.output)
    async with display.showing(), start as cluster, contextlib.AsyncExitStack() as stack:
        if options.keep:
            console.print_status(*_how_to_connect(cluster))
        trackers = [
            await stack.enter_async_context(Tracker.watch(cluster.client, job))
            for job in await _submit(cluster.client, found, options.file)
        ]
        display.track(trackers)
        await _wait(cluster, trackers, give_up=not options.keep)
        display.print_summary()
        if options.keep:
            console.line()
            console.print_status("The cluster stays up until Ctrl-C.", *_how_to_connect(cluster))
            with contextlib.suppress(asyncio.CancelledError):
                raise await cluster.operator_failure()
    return 0 if all(tracker.succeeded for tracker in trackers) else 1


def _how_to_connect(cluster: LocalCluster) -> list[str]:
    programs = shlex.quote(str(cluster.control_plane.binaries.folder))
    return [
        f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}",
        f"export PATH=$PATH:{programs}",
    ]


async def _submit(client: Client, found: manifests.Manifests, file: str) -> list[ResolvedJob]:
    """Create the file's objects: namespaces first, and the jobs last."""

    async def create(document: dict[str, Any], model: type[Any] | None = None) -> Any:
        try:
            if namespace := document["metadata"].get("namespace"):
                with contextlib.suppress(AlreadyExists):
                    await client.create(Namespace, {"metadata": {"name": namespace}})
            model = model or await client.discover(document["apiVersion"], document["kind"])
            return await client.create(model, document)
        except (ApiError, NotServed, ValueError) as error:
            name = document["metadata"].get("name", "")
            raise UserError(f"{file}: {document['kind']} {name}: {error}") from None

    for other in sorted(found.others, key=lambda other: other["kind"] != "Namespace"):
        await create(other)
    return [resolve_job(m.kind, await create(m.document, m.kind.model)) for m in found.jobs]


async def _wait(cluster: LocalCluster, trackers: Sequence[Tracker], *, give_up: bool) -> None:
    """Wait until each job has ended or, with `give_up`, is stuck."""

    async def wait_for(tracker: Tracker) -> None:
        def is_stuck() -> bool:
            waiting = tracker.job.stored.status.waiting
            return give_up and waiting is not None and waiting.reason in _STUCK_REASONS

        await tracker.until(lambda: tracker.ended or is_stuck())
        if tracker.ended:
            await tracker.wait_until_finished()

    async def watch_operator() -> None:
        raise await cluster.operator_failure()

    async with asyncio.TaskGroup() as tasks:
        watcher = tasks.create_task(watch_operator())
        for tracker in trackers:
            await wait_for(tracker)
        watcher.cancel()
