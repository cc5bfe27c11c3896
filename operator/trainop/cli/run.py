"""`run`: train a job on this machine, under the real control plane and the real operator."""

import argparse
import asyncio
import contextlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from kubeloop import AlreadyExists, ApiError, Client, Resource
from kubeloop.envtest import EnvtestError
from trainop.cli import job_input, local_checks
from trainop.cli.flags import namespace_name
from trainop.cli.parsing import command_parser
from trainop.cli.session import execute, warn
from trainop.client import AsyncJobClient
from trainop.errors import UserError
from trainop.files.manifests import Manifests
from trainop.files.references import with_references
from trainop.jobs import ResolvedJob, resolve_job
from trainop.kinds import all_kinds
from trainop.local import LocalCluster
from trainop.local.log_files import LogFiles
from trainop.views.console import PlainConsole
from trainop.views.run_display import RunDisplay
from trainop.views.text import safe_line
from trainop.views.tracker import Tracker
from trainop_api import WaitingReason

_NOTICE = "Images are ignored: each command runs unconfined, as you, in this Python environment."
_CLAIMS = Path(".trainop", "claims")

# Without --keep nobody can fix the cluster, so a job that waits for one of these is stuck.
_STUCK_REASONS = (
    WaitingReason.INVALID_SPEC,
    WaitingReason.NAME_TAKEN,
    WaitingReason.MISSING_PERMISSION,
    WaitingReason.MISSING_REFERENCE,
    WaitingReason.POD_REFUSED,
    WaitingReason.CONTAINER_CONFIG_ERROR,
    WaitingReason.UNSCHEDULABLE,
    WaitingReason.SCHEDULING_GATED,
)


class Namespace(Resource, plural="namespaces", namespaced=False):
    """A Namespace, which is created for each object that names one."""


def main(arguments: Sequence[str]) -> int:
    parser = command_parser(
        "run",
        "Run a script under torchrun, or the jobs in manifests, on this machine, with no cluster, "
        f"Docker or root. {_NOTICE} Exits 0 if every job succeeds, and 1 if not.",
        "--nodes 2 train.py --lr 1e-3",
        "job.yaml secrets.yaml --log-dir logs",
        usage=job_input.USAGE,
    )
    add = parser.add_argument
    add(
        "--keep",
        action="store_true",
        help="print the cluster's kubeconfig, and leave the cluster up until Ctrl-C",
    )
    add("--ui", action="store_true", help="serve the page of `ui` too, until Ctrl-C")
    add("--log-dir", type=Path, metavar="FOLDER", help="also keep each rank's logs there")
    add(
        "--claim-dir",
        type=Path,
        default=_CLAIMS,
        metavar="FOLDER",
        help=f"where claims are kept between runs (default: {_CLAIMS})",
    )
    add("-n", "--namespace", type=namespace_name, default="", help="for jobs that name none")
    add("-f", "--follow", action="store_true", help="accepted as by submit: logs are always shown")
    job_input.add_arguments(parser)
    options = job_input.parse(parser, arguments)
    found = job_input.load(options, default_image="none")
    if options.dry_run:
        return job_input.print_manifests(found, options.namespace)
    found = with_references(found, shipped=True)
    if problems := list(local_checks.problems(found, keep=options.keep)):
        raise UserError("\nerror: ".join(map(safe_line, problems)))
    job_input.warn(found)
    options.namespace = options.namespace or "default"
    for manifest in found.jobs:
        claims = options.claim_dir / (manifest.job.metadata.namespace or options.namespace)
        for note in local_checks.job_notes(manifest, claims):
            print(f"note: {safe_line(note)}", file=sys.stderr)
    for secret in dict.fromkeys(getattr(options, "secret", ())):
        print(f"note: your own variables stand in for the Secret {secret}", file=sys.stderr)
        found.others.append({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}})
    if options.claim_dir == _CLAIMS and any(map(local_checks.claims_of, found.jobs)):
        _CLAIMS.mkdir(parents=True, exist_ok=True)
        _CLAIMS.with_name(".gitignore").write_text("*\n")
    with contextlib.ExitStack() as stack:
        files = options.log_dir and stack.enter_context(
            contextlib.closing(LogFiles(options.log_dir))
        )
        return execute(_run(found, options, files))


async def _run(found: Manifests, options: argparse.Namespace, files: LogFiles | None) -> int:
    console = PlainConsole()
    console.print_status(_NOTICE)
    display = RunDisplay(console, files.write if files else None)
    kinds = list({manifest.kind.name: manifest.kind for manifest in found.jobs}.values())
    start = LocalCluster.start(
        all_kinds() if options.keep else kinds,
        progress=display.progress,
        on_line=display.output,
        claims=options.claim_dir.absolute(),
    )
    async with display.showing(), start as cluster, contextlib.AsyncExitStack() as stack:
        if options.keep:
            await _collect_garbage(cluster, stack)
            console.print_status(*_how_to_connect(cluster))
        page = await _serve_page(cluster, stack) if options.ui else []
        console.print_status(*page)
        trackers = [
            await stack.enter_async_context(Tracker.watch(cluster.client, job))
            for job in await _submit(cluster.client, found, options.namespace)
        ]
        display.track(trackers)
        await _wait(cluster, trackers, give_up=not options.keep)
        display.print_summary()
        if files and files.folders:
            console.print_status(f"The logs are in {', '.join(map(str, files.folders.values()))}")
        if options.keep or options.ui:
            console.line()
            connecting = _how_to_connect(cluster) if options.keep else []
            console.print_status("The cluster stays up until Ctrl-C.", *connecting, *page)
            with contextlib.suppress(asyncio.CancelledError):
                raise await cluster.operator_failure()
    return 0 if all(tracker.succeeded for tracker in trackers) else 1


async def _collect_garbage(cluster: LocalCluster, stack: contextlib.AsyncExitStack) -> None:
    """Run Kubernetes' own garbage collector, which a user's $KUBEBUILDER_ASSETS may lack."""
    try:
        controllers = cluster.control_plane.run_controllers("garbagecollector", "namespace")
        await stack.enter_async_context(controllers)
    except EnvtestError as error:
        warn(f"only a deleted job's pods and services will be collected: {error}")


async def _serve_page(cluster: LocalCluster, stack: contextlib.AsyncExitStack) -> list[str]:
    """Start the web page, and return the lines to print about it."""
    from trainop import ui  # Most runs need none of it.

    address = await stack.enter_async_context(ui.serve(cluster.client, all_kinds()))
    return [f"The web page is at {address}"]


def _how_to_connect(cluster: LocalCluster) -> list[str]:
    programs = shlex.quote(str(cluster.control_plane.binaries.folder))
    return [
        f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}",
        f"export PATH=$PATH:{programs}",
    ]


async def _submit(client: Client, found: Manifests, default: str) -> list[ResolvedJob]:
    """Create the objects, and every namespace that one of them names."""
    for name in {
        default,
        *(each["metadata"].get("namespace") or default for each in found.documents),
    }:
        try:
            with contextlib.suppress(AlreadyExists):
                await client.create(Namespace, {"metadata": {"name": name}})
        except (ApiError, ValueError) as error:
            raise UserError(f"Namespace {name}: {error}") from None
    created = await AsyncJobClient(client, default).submit_all(found)
    return [resolve_job(each.kind, job) for each, job in zip(found.jobs, created, strict=True)]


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
