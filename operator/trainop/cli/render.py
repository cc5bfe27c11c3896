"""`render`: check a job and print the pods and services that it would get, with no cluster."""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from trainop.cli.flags import namespace_name
from trainop.cli.job_warnings import job_warnings, print_warnings
from trainop.cli.parsing import command_parser
from trainop.files import manifests, yaml_text
from trainop.files.reading import file_error
from trainop.files.references import with_references
from trainop.jobs import ResolvedJob, Settings, build_pod, build_service, resolve_job


def main(arguments: Sequence[str]) -> int:
    parser = command_parser(
        "render",
        "Check the jobs in a file and print the services and pods that they would get "
        "from an operator with no flags. No cluster is needed.",
        "job.yaml",
    )
    parser.add_argument(
        "files", metavar="JOB.yaml", nargs="+", help="files, or - for standard input"
    )
    parser.add_argument(
        "-n",
        "--namespace",
        type=namespace_name,
        default="default",
        help="for jobs that name none (default: default)",
    )
    options = parser.parse_args(arguments)
    jobs = []
    for manifest in with_references(manifests.load_all(options.files), shipped=True).jobs:
        job = _resolve(manifest, options.namespace)
        if problem := next(iter(job.obstacles), job.blocker and job.blocker.message):
            raise file_error(manifest.source, [f"{job.kind.name} {job.name}: {problem}"])
        print_warnings(job, _warnings(job, manifest.size))
        jobs.append(job)
    yaml_text.write((child for job in jobs for child in _children(job)), sys.stdout)
    return 0


def _resolve(manifest: manifests.Manifest, namespace: str) -> ResolvedJob:
    given = manifest.job.metadata
    metadata = dataclasses.replace(given, namespace=given.namespace or namespace)
    return resolve_job(manifest.kind, manifest.job.model_copy(update={"metadata": metadata}))


def _warnings(job: ResolvedJob, size: int) -> Iterator[str]:
    yield from job_warnings(job, size)
    if not job.kind.is_ours(job.stored):
        yield "managedBy hands it to another controller, so this operator would create nothing"
    elif job.policy.suspend:
        yield "it is suspended, so these would be created only when it is resumed"


def _children(job: ResolvedJob) -> Iterator[dict[str, Any]]:
    if job.has_services:
        yield from (build_service(job, each) for each in job.services_of(job.replicas()))
    yield from (build_pod(job, replica, Settings()) for replica in job.replicas())
