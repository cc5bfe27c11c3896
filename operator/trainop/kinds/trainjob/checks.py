"""Finds what is wrong or surprising in a job together with its runtime.

What one object alone can tell is among the rules of its model, and is rejected when it is applied.
"""

import re
from collections.abc import Iterator, Sequence

from kubeloop import Event
from trainop.jobs.model.labels import KUEUE_QUEUE
from trainop.kinds.trainjob.patches import Json
from trainop.kinds.trainjob.run_policy import restarting_policy
from trainop.kinds.trainjob.steps import INITIALIZERS, LAUNCHER, NODE, TRAINER, Step
from trainop_api import TrainJob
from trainop_api.rules import MAX_NAME_LENGTH
from trainop_api.trainer.job import Trainer
from trainop_api.trainer.jobset import JobSetSpec, JobSetTemplate
from trainop_api.trainer.runtime import MLPolicy

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_ALPHA = "alpha.jobset.sigs.k8s.io/"


def step_problems(job: TrainJob, steps: Sequence[Step]) -> Iterator[str]:
    for position, step in enumerate(steps):
        earlier = {each.name for each in steps[:position]}
        yield from (f"the step {step.name} {each}" for each in _of_step(job, step, earlier))
        if step.spec.active_deadline_seconds is not None and len(steps) > 1:
            yield f"the step {step.name} has activeDeadlineSeconds: set it on the TrainJob instead"


def _of_step(job: TrainJob, step: Step, earlier: set[str]) -> Iterator[str]:
    pod, last = step.pod["spec"], f"{job.metadata.name}-{step.name}-0-{max(step.size - 1, 0)}"
    if not _DNS_LABEL.fullmatch(step.name):
        yield "has a name that pods cannot have: use lower-case letters, digits and inner hyphens"
    if len(last) > MAX_NAME_LENGTH:
        yield f"needs the pod name {last}, of over {MAX_NAME_LENGTH} characters: rename the job"
    if not pod.get("containers"):
        yield "has no containers"
    for container in (each for each in step.all_containers if not each.get("image")):
        yield f"has no image for the container {container.get('name')}"
    wanted = NODE if step.ancestor == TRAINER else step.ancestor
    if wanted in (NODE, *INITIALIZERS.values()) and step.container(wanted) is None:
        yield f"is labelled as the {step.ancestor}, and so needs a container named {wanted}"
    if pod.get("restartPolicy") == "Always":
        yield "has the restartPolicy Always, with which it would never end"
    if step.spec.completion_mode == "NonIndexed" and step.size > 1:
        yield "has several pods, so the completionMode NonIndexed is not supported"
    for name in sorted({*step.ready, *step.complete} - earlier):
        yield f"depends on {name}, which is not among the steps before it"


def reference_problems(
    job: TrainJob, policy: MLPolicy, template: JobSetTemplate, steps: Sequence[Step]
) -> Iterator[str]:
    """Yield what names a step or a container that is not there, or needs JobSet itself."""
    spec, by_name = template.spec or JobSetSpec(), {step.name: step for step in steps}
    counted = (spec.success_policy and spec.success_policy.target_replicated_jobs) or by_name
    rules = (spec.failure_policy and spec.failure_policy.rules) or ()
    injection = policy.torch and policy.torch.env_injection
    named = {
        "successPolicy": counted,
        "failurePolicy": [name for rule in rules for name in rule.target_replicated_jobs or ()],
        "coordinator": [spec.coordinator.replicated_job] if spec.coordinator else (),
        "mlPolicy.mpi": (LAUNCHER, NODE) if policy.mpi else (),
        "envInjection": [target.job_name for target in (injection and injection.targets) or ()],
    }
    for field, names in named.items():
        for name in (each for each in names if each not in by_name):
            yield f"{field} needs a step named {name}, which the runtime lacks"
    if not any(by_name[name].size for name in counted if name in by_name):
        yield "no step that could complete the job has any pods"
    for target in (injection and injection.targets) or ():
        step = by_name.get(target.job_name)
        present = {each.get("name") for each in step.all_containers} if step else set()
        for name in sorted({*target.container_names} - present):
            yield f"envInjection names the container {name}, which {target.job_name} lacks"
    for field, ancestor in INITIALIZERS.items():
        is_given = getattr(job.spec.initializer, field, None)
        if is_given and all(step.ancestor != ancestor for step in steps):
            yield f"spec.initializer.{field} is set, but the runtime has no {ancestor} step"
    for metadata in (template.metadata, *(step.source.template.metadata for step in steps)):
        for name in (metadata or {}).get("annotations") or ():
            if name.startswith(_ALPHA):
                yield f"the annotation {name} is not supported"


def warnings(
    job: TrainJob, template: JobSetTemplate, steps: Sequence[Step], trainer: Step | None
) -> Iterator[Event]:
    """Yield a Warning for each setting that has no effect, or another than it has under Trainer."""
    if job.spec.trainer and trainer is None:
        yield _warning(
            "TrainerIgnored", "spec.trainer has no effect: no step is labelled as trainer"
        )
    for step in steps:
        idle = {
            "ttlSecondsAfterFinished": step.spec.ttl_seconds_after_finished,
            "podReplacementPolicy": step.spec.pod_replacement_policy,
        }
        for field in (name for name, value in idle.items() if value is not None):
            yield _warning("FieldIgnored", f"{field} of the step {step.name} has no effect")
    network = template.spec and template.spec.network
    if network and network.publish_not_ready_addresses is False:
        yield _warning("FieldIgnored", "publishNotReadyAddresses is always true")
    if restarting_policy(template) and any(step.spec.backoff_limit != 0 for step in steps):
        message = "Every failure restarts all steps: their own backoffLimit adds no tries"
        yield _warning("FewerTries", message)


def kueue_warnings(job: TrainJob, node: Json) -> Iterator[Event]:
    """Warn if Kueue misses resources of the runtime's container, before the job's are merged in."""
    given = (job.spec.trainer or Trainer()).resources_per_node or {}
    missed = sorted(_resource_names(node.get("resources") or {}) - _resource_names(given))
    if given and missed and KUEUE_QUEUE in job.metadata.labels:
        message = (
            f"Kueue counts only resourcesPerNode: repeat the runtime's {', '.join(missed)} there"
        )
        yield _warning("NotCountedByKueue", message)


def _resource_names(resources: Json) -> set[str]:
    return {name for part in ("requests", "limits") for name in resources.get(part) or ()}


def _warning(reason: str, message: str) -> Event:
    return Event(reason, message, warning=True)
