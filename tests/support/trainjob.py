"""Builds TrainJobs and their runtimes."""

import json

from tests.support.world import World
from trainop.kinds.trainjob import Train, runtimes

API = "trainer.kubeflow.org/v1alpha1"
INITIALIZERS = ("dataset-initializer", "model-initializer")


def step(name, ancestor=None, *, container=None, pod=None, depends=None, **job_spec):
    """Return an entry of `replicatedJobs`. `depends` maps steps to Ready or Complete."""
    main = {"name": name if name in INITIALIZERS else "node", "image": "image", **(container or {})}
    template = {"spec": {"template": {"spec": {"containers": [main], **(pod or {})}}, **job_spec}}
    if ancestor:
        template["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": ancestor}}
    waits = [{"name": other, "status": status} for other, status in (depends or {}).items()]
    return {"name": name, "template": template, **({"dependsOn": waits} if waits else {})}


def runtime(*steps, policy=None, spec=None, **jobset):
    """Return the TrainingRuntime `r`, by default of one torch step on two nodes."""
    policy = {"numNodes": 2, "torch": {}} if policy is None else policy
    jobset["replicatedJobs"] = list(steps or [step("node", "trainer")])
    return {
        "apiVersion": API,
        "kind": "TrainingRuntime",
        "metadata": {"name": "r", "labels": {"trainer.kubeflow.org/framework": "torch"}},
        "spec": {"mlPolicy": policy, "template": {"spec": jobset}, **(spec or {})},
    }


def staged_runtime(node=None, pod=None, **options):
    """Return a runtime whose nodes start when two initializers are complete."""
    cheap = {"resources": {"requests": {"cpu": "100m"}}}
    first = [step(name, name, container=cheap) for name in INITIALIZERS]
    after = dict.fromkeys(INITIALIZERS, "Complete")
    return runtime(
        *first, step("node", "trainer", container=node, pod=pod, depends=after), **options
    )


def shipped(name):
    return next(each for each in runtimes.shipped() if each["metadata"]["name"] == name)


def train_job(name="j", on=None, *, policy=None, **spec):
    """Return a job on that ClusterTrainingRuntime, or on `r`. `policy` goes in its annotation."""
    reference = {"name": on} if on else {"name": "r", "kind": "TrainingRuntime"}
    annotations = {"annotations": {"trainop/run-policy": json.dumps(policy)}} if policy else {}
    return {
        "apiVersion": API,
        "kind": "TrainJob",
        "metadata": {"name": name, **annotations},
        "spec": {"runtimeRef": reference, **spec},
    }


def with_runtime(job, its_runtime):
    """Return the job as it is stored once the operator has read its runtime."""
    return job | {"status": {"runtime": its_runtime["spec"]}}


def world_of(its_runtime=None, job=None, settings=None):
    return World(with_runtime(job or train_job(), its_runtime or runtime()), settings, Train())
