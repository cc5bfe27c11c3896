"""Merges a TrainJob with its runtime. The result has all that the kind tells the engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kubeloop import Event, violations
from trainop.jobs import Environment, RoleTraits
from trainop.kinds.memo import once_for_each_object
from trainop.kinds.mpi.ssh import open_mpi_variables
from trainop.kinds.trainjob import checks, frameworks, run_policy, torchtune
from trainop.kinds.trainjob.patches import Json, patched, with_set
from trainop.kinds.trainjob.steps import (
    INITIALIZERS,
    LAUNCHER,
    NODE,
    TRAINER,
    Step,
    gpus,
    override_command,
    override_initializer,
    override_node,
)
from trainop_api import RunPolicy, TrainJob
from trainop_api.trainer.job import Trainer
from trainop_api.trainer.jobset import JobSetSpec, JobSetTemplate
from trainop_api.trainer.runtime import MLPolicy, MPIPolicy, TrainingRuntimeSpec


@dataclass
class Merged:
    """A job and its runtime as one."""

    policy: RunPolicy
    ml_policy: MLPolicy = field(default_factory=MLPolicy)
    jobset: JobSetSpec = field(default_factory=JobSetSpec)
    steps: dict[str, Step] = field(default_factory=dict)
    """In the runtime's order."""
    trainer: Step | None = None
    variables: Environment = field(default_factory=dict)
    """What the policy gives to the trainer's container."""
    slots: int = 1
    traits: dict[str, RoleTraits] = field(default_factory=dict)
    claims: list[tuple[Json, bool]] = field(default_factory=list)
    """Each PersistentVolumeClaim, and whether it is deleted with the job."""
    problems: list[str] = field(default_factory=list)
    """Why the job cannot run."""
    warnings: list[Event] = field(default_factory=list)


@once_for_each_object
def merged_job(job: TrainJob) -> Merged:
    """Return the job merged with the runtime in its status. Until that is there it has no steps."""
    return merge(job, job.status.runtime) if job.status.runtime else Merged(job.run_policy)


def merge(job: TrainJob, runtime: TrainingRuntimeSpec) -> Merged:
    """Apply the job's patches, then its size, its overrides and the runtime's policy.

    A job with problems is merged as far as it can be, so that an edit does not lose its steps.
    """
    template, problems = patched(job, runtime.template or JobSetTemplate())
    jobset = template.spec or JobSetSpec()
    steps = list(_steps(jobset))
    trainer = next((step for step in steps if step.ancestor == TRAINER), None)
    policy, of_policy = run_policy.run_policy(job, runtime, template, steps, trainer)
    merged = Merged(policy, runtime.ml_policy or MLPolicy(), jobset, {s.name: s for s in steps})
    merged.trainer = trainer
    merged.problems += [f"spec.{each}" for each in violations(job.spec)]
    merged.problems += [f"the runtime's {each}" for each in violations(runtime)]
    merged.problems += [*problems, *of_policy]
    merged.warnings += checks.warnings(job, template, steps, trainer)
    merged.warnings += checks.kueue_warnings(job, (trainer and trainer.container(NODE)) or {})

    _apply_trainer(job, merged)
    for name, ancestor in INITIALIZERS.items():
        source: Any = getattr(job.spec.initializer, name, None)
        containers = (step.container(ancestor) for step in steps if step.ancestor == ancestor)
        for container in filter(None, containers) if source else ():
            override_initializer(container, source)
    merged.claims = list(_claims(job, jobset, steps))
    merged.traits = {step.name: _traits(merged, step, template) for step in steps}
    merged.problems += checks.reference_problems(job, merged.ml_policy, template, steps)
    merged.problems += checks.step_problems(job, steps)
    return merged


def _steps(jobset: JobSetSpec) -> Iterator[Step]:
    in_order = jobset.startup_policy and jobset.startup_policy.startup_policy_order == "InOrder"
    before = None
    for source in jobset.replicated_jobs or ():
        yield Step.of(source, before if in_order else None)
        before = source.name


def _apply_trainer(job: TrainJob, merged: Merged) -> None:
    given, step, policy = job.spec.trainer or Trainer(), merged.trainer, merged.ml_policy
    node = step.container(NODE) if step else None
    of_runtime = list(node.get("command") or ()) if node else []
    if step and node:
        step.size = given.num_nodes or policy.num_nodes or 1
        override_command(node, given)
        override_node(node, given)
    reserved = set()
    if policy.mpi:
        _apply_mpi(merged, policy.mpi, given)
        reserved = set(open_mpi_variables(1))
    elif step and node:
        head = f"{job.metadata.name}-{step.name}-0-0.{job.metadata.name}"
        merged.variables = frameworks.variables(policy, given, node, step.size, head)
        reserved = set() if policy.jax else set(merged.variables)
        if policy.torch and given.command == torchtune.COMMAND:
            _apply_torchtune(job, merged, node, of_runtime)
        _make_room(node, merged.variables)
    for name in sorted(reserved & {each.get("name") for each in given.env or ()}):
        merged.problems.append(
            f"spec.trainer.env may not set {name}, which the runtime's policy does"
        )


def _make_room(node: Json, variables: Environment) -> None:
    """Declare the policy's port, and drop the container's own values of its variables."""
    if not variables:
        return
    if own := [each for each in node.pop("env", ()) if each.get("name") not in variables]:
        node["env"] = own
    if all(each.get("containerPort") != frameworks.PORT for each in node.get("ports", ())):
        node["ports"] = [*node.get("ports", ()), {"containerPort": frameworks.PORT}]


def _apply_torchtune(job: TrainJob, merged: Merged, node: Json, of_runtime: Sequence[str]) -> None:
    variables = dict(merged.variables)
    endpoint = f"{variables.pop('PET_MASTER_ADDR')}:{variables.pop('PET_MASTER_PORT')}"
    merged.variables = variables
    try:
        node["command"] = torchtune.command(
            job.spec.runtime_ref.name if job.spec.runtime_ref else "",
            of_runtime,
            node.get("args") or (),
            nodes=merged.trainer.size if merged.trainer else 1,
            one_process=variables["PET_NPROC_PER_NODE"] == "1" or gpus(node) == 1,
            endpoint=endpoint,
        )
    except torchtune.NoRecipe as error:
        merged.problems.append(str(error))


def _apply_mpi(merged: Merged, policy: MPIPolicy, given: Trainer) -> None:
    launcher, workers = merged.steps.get(LAUNCHER), merged.steps.get(NODE)
    if launcher is None or workers is None:
        return
    if merged.trainer is launcher and (merged.ml_policy.num_nodes or 1) > 1:
        merged.problems.append(
            "mlPolicy.numNodes above 1 is not supported with mpi on a launcher that is the "
            "trainer step, since Kueue would count that many launchers: set the job's numNodes"
        )
    launcher.size = 1
    if given.num_nodes or merged.trainer is workers or workers.spec.parallelism is None:
        nodes = given.num_nodes or merged.ml_policy.num_nodes or 1
        workers.size = nodes - bool(policy.run_launcher_as_node)
    node = workers.container(NODE)
    if node and policy.run_launcher_as_node:
        override_node(node, given)
    if node and workers.size and given.image not in (None, node.get("image")):
        message = (
            f"trainer.image applies to the launcher alone: the workers run {node.get('image')}"
        )
        merged.warnings.append(Event("WorkersKeepImage", message, warning=True))
    asked = given.num_proc_per_node if isinstance(given.num_proc_per_node, int) else None
    default = policy.num_proc_per_node or 1
    of_trainer = (merged.trainer or workers).container(NODE) or {}
    merged.slots = asked or (default if default > 1 else max(gpus(of_trainer), 1))


def _claims(
    job: TrainJob, jobset: JobSetSpec, steps: Sequence[Step]
) -> Iterator[tuple[Json, bool]]:
    """Yield the job's claims, and give each step a volume for those that it mounts."""
    for policy in jobset.volume_claim_policies or ():
        retained = policy.retention_policy and policy.retention_policy.when_deleted == "Retain"
        for template in policy.templates or ():
            metadata = template.get("metadata") or {}
            volume = metadata.get("name", "")
            name = f"{volume}-{job.metadata.name}"
            kept = {key: metadata[key] for key in ("labels", "annotations") if key in metadata}
            yield {"metadata": {**kept, "name": name}, "spec": template.get("spec")}, not retained
            for step in steps:
                mounts = (m for each in step.all_containers for m in each.get("volumeMounts") or ())
                if any(mount.get("name") == volume for mount in mounts):
                    claimed = [{"name": volume, "persistentVolumeClaim": {"claimName": name}}]
                    step.pod["spec"]["volumes"] = with_set(
                        claimed, step.pod["spec"].get("volumes", ())
                    )


def _traits(merged: Merged, step: Step, template: JobSetTemplate) -> RoleTraits:
    steps, is_mpi = merged.steps, merged.ml_policy.mpi is not None
    main = (merged.trainer or [*steps.values()][-1]).name
    is_auxiliary = step.name in _before(steps, main) or main in _before(steps, step.name)
    needs = {*step.ready, NODE} if is_mpi and step.name == LAUNCHER else set(step.ready)
    return RoleTraits(
        is_daemon=is_mpi and step.name == NODE,
        stops_at_success=True,
        always_retried=True,
        needs=tuple(sorted(needs)),
        created_when_ready=bool(step.ready),
        after=step.complete,
        runs_once=is_auxiliary or any(step.name in each.complete for each in steps.values()),
        is_auxiliary=is_auxiliary,
        rules=run_policy.failure_rules(step, template),
    )


def _before(steps: Mapping[str, Step], name: str) -> set[str]:
    """Return the steps that must be complete before this one can start, directly or not."""
    waited_for, complete = {name}, set()
    for step in reversed([*steps.values()]):  # A step depends only on earlier ones.
        if step.name in waited_for:
            waited_for |= {*step.ready, *step.complete}
            complete |= {*step.complete}
    return complete
