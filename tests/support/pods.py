"""Builds the pods of a PyTorchJob with no cluster."""

from trainop.jobs import Settings, build_pod, resolve_job
from trainop.kinds.pytorch import PyTorch
from trainop_api import PyTorchJob


def resolved_job(manifest, wait=None):
    return resolve_job(PyTorch(wait), PyTorchJob.model_validate(manifest))


def pods(manifest, wait=None, settings=None):
    job = resolved_job(manifest, wait)
    return {r.name: build_pod(job, r, settings or Settings()) for r in job.replicas()}
