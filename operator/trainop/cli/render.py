"""`render`: check a job and print the pods and services that it would get, with no cluster."""

import argparse
import dataclasses
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from trainop.errors import UserError
from trainop.files import manifests, yaml_text
from trainop.jobs import Blueprint, Settings, build_pod, build_service
from trainop.jobs.notices import spec_warnings


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="trainop render",
        description="Check the jobs in a file and print the services and pods that they would get "
        "from an operator with no flags. No cluster is needed.",
    )
    parser.add_argument("file", metavar="JOB.yaml", help="the file, or - for standard input")
    parser.add_argument(
        "-n", "--namespace", default="default", help="for jobs that name none (default: default)"
    )
    options = parser.parse_args(arguments)
    jobs = [_blueprint(each, options.namespace) for each in manifests.load(options.file).jobs]
    for job in jobs:
        if job.obstacles:
            raise UserError(f"{options.file}: {job.kind.name} {job.name}: {job.obstacles[0]}")
        for remark in _remarks(job):
            print(f"warning: {job.kind.name} {job.name}: {remark}", file=sys.stderr)
    yaml_text.write((child for job in jobs for child in _children(job)), sys.stdout)
    return 0


def _blueprint(manifest: manifests.Manifest, namespace: str) -> Blueprint[Any]:
    given = manifest.job.metadata
    metadata = dataclasses.replace(given, namespace=given.namespace or namespace)
    return Blueprint(manifest.kind, manifest.job.model_copy(update={"metadata": metadata}))


def _remarks(job: Blueprint[Any]) -> Iterator[str]:
    yield from (event.message for event in spec_warnings(job))
    if not job.kind.is_ours(job.stored):
        yield "managedBy hands it to another controller, so this operator would create nothing"
    elif job.policy.suspend:
        yield "it is suspended, so these would be created only when it is resumed"


def _children(job: Blueprint[Any]) -> Iterator[dict[str, Any]]:
    if job.kind.has_services:
        yield from (build_service(job, each) for each in job.services_of(job.replicas()))
    yield from (build_pod(job, replica, Settings()) for replica in job.replicas())
