"""`render`: check a job and print the pods and services that it would get, with no cluster."""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from kubeloop import Client, Manager
from trainop.cli.flags import namespace_name
from trainop.files import manifests, yaml_text
from trainop.files.limits import DEFAULT_ETCD_BYTES, mib
from trainop.files.reading import file_error, printable
from trainop.jobs import Blueprint, Kind, Settings, build_pod, build_service
from trainop.jobs.companions import Companion
from trainop.jobs.notices import spec_warnings
from trainop.scheduling import Scheduling


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="trainop render",
        description="Check the jobs in a file and print the services and pods that they would get "
        "from an operator with no flags. No cluster is needed.",
    )
    parser.add_argument("file", metavar="JOB.yaml", help="the file, or - for standard input")
    parser.add_argument(
        "-n",
        "--namespace",
        type=namespace_name,
        default="default",
        help="for jobs that name none (default: default)",
    )
    options = parser.parse_args(arguments)
    jobs = []
    for manifest in manifests.load(options.file).jobs:
        job = _blueprint(manifest, options.namespace)
        title = f"{job.kind.name} {job.name}"
        if job.obstacles:
            raise file_error(options.file, [f"{title}: {job.obstacles[0]}"])
        for warning in _warnings(job, manifest.size):
            print(f"warning: {title}: {printable(warning)}", file=sys.stderr)
        jobs.append(job)
    yaml_text.write((child for job in jobs for child in _children(job)), sys.stdout)
    return 0


def _blueprint(manifest: manifests.Manifest, namespace: str) -> Blueprint[Any]:
    given = manifest.job.metadata
    metadata = dataclasses.replace(given, namespace=given.namespace or namespace)
    return Blueprint(manifest.kind, manifest.job.model_copy(update={"metadata": metadata}))


@functools.cache
def _companions(kind: Kind[Any]) -> Sequence[Companion]:
    """Return those of an operator with no flags, which have Warnings of their own."""
    manager = Manager(Client.offline())
    return Scheduling(manager).attach(kind, manager.controller(kind.model))


def _warnings(job: Blueprint[Any], size: int) -> Iterator[str]:
    """Yield the Warnings that the operator would emit, and then what else would stop the job."""
    yield from (event.message for event in spec_warnings(job))
    yield from (event.message for each in _companions(job.kind) for event in each.warnings(job))
    if size > DEFAULT_ETCD_BYTES:
        yield f"it is {mib(size)}, and by default etcd stores at most {mib(DEFAULT_ETCD_BYTES)}"
    if not job.kind.is_ours(job.stored):
        yield "managedBy hands it to another controller, so this operator would create nothing"
    elif job.policy.suspend:
        yield "it is suspended, so these would be created only when it is resumed"


def _children(job: Blueprint[Any]) -> Iterator[dict[str, Any]]:
    if job.kind.has_services:
        yield from (build_service(job, each) for each in job.services_of(job.replicas()))
    yield from (build_pod(job, replica, Settings()) for replica in job.replicas())
