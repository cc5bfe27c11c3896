"""Works out a TrainJob's run policy, and turns JobSet's failure handling into failure rules."""

import functools
from collections.abc import Sequence

import pydantic_core

import kubeloop
from trainop.jobs.model.labels import RUN_POLICY, VOLCANO_QUEUE
from trainop.jobs.model.run_policy import effective_policy
from trainop.kinds.trainjob.steps import Step
from trainop.shape import Schema, shape_errors
from trainop_api import (
    FailureCategory,
    FailurePolicy,
    FailureRule,
    RunPolicy,
    RunPolicyDefaults,
    SchedulingPolicy,
    TrainJob,
    run_policy_violations,
)
from trainop_api.trainer.jobset import JobSetFailurePolicy, JobSetTemplate
from trainop_api.trainer.runtime import RuntimeRunPolicy, TrainingRuntimeSpec

_ACTIONS = {"FailJobSet": "FailJob", "RestartJobSetAndIgnoreMaxRestarts": "Ignore"}


def restarting_policy(template: JobSetTemplate) -> JobSetFailurePolicy | None:
    """Return JobSet's failure policy, if it allows any restart."""
    policy = template.spec and template.spec.failure_policy
    free = policy and any(_ACTIONS.get(rule.action) == "Ignore" for rule in policy.rules or ())
    return policy if policy and (policy.max_restarts or free) else None


def run_policy(
    job: TrainJob,
    runtime: TrainingRuntimeSpec,
    template: JobSetTemplate,
    steps: Sequence[Step],
    trainer: Step | None,
) -> tuple[RunPolicy, list[str]]:
    """Return the policy, and what is wrong with it.

    Each field comes from the first to set it of: the job's spec, its annotation, the runtime's
    `runPolicy`, and the rest of the runtime.
    """
    annotated, problems = _annotated(job.metadata.annotations.get(RUN_POLICY))
    policy = job.run_policy
    for layer in (annotated, runtime.run_policy, _implied(runtime, template, steps, trainer)):
        policy = effective_policy(policy, layer)
    return policy, problems or [
        f"the run policy's {each}" for each in run_policy_violations(policy)
    ]


def failure_rules(step: Step, template: JobSetTemplate) -> tuple[FailureRule, ...]:
    """Return the rules for the pods of one step."""
    policy = restarting_policy(template)
    own = step.spec.pod_failure_policy.rules if step.spec.pod_failure_policy else ()
    actions = {"FailJob": "FailJob", "Count": "Count", "Ignore": "Ignore"}
    if policy:
        actions["FailJob"] = _action(policy, step, "PodFailurePolicy")
        actions["Count"] = _action(policy, step, "BackoffLimitExceeded")
    rules = [
        FailureRule.model_validate(rule.to_wire() | {"action": actions.get(rule.action, "Count")})
        for rule in own
    ]
    if actions["Count"] != "Count":
        every_failure = tuple(map(str, FailureCategory))
        rules.append(FailureRule(action=actions["Count"], on_categories=every_failure))
    return tuple(rules)


def _action(policy: JobSetFailurePolicy, step: Step, reason: str) -> str:
    for rule in policy.rules or ():
        reasons, steps = rule.on_job_failure_reasons, rule.target_replicated_jobs
        if reason in (reasons or [reason]) and step.name in (steps or [step.name]):
            return _ACTIONS.get(rule.action, "Count")
    return "Count"


def _implied(
    runtime: TrainingRuntimeSpec,
    template: JobSetTemplate,
    steps: Sequence[Step],
    trainer: Step | None,
) -> RunPolicyDefaults:
    together = restarting_policy(template)
    main = trainer or (steps[-1] if steps else None)
    limit = main.spec.backoff_limit if main else None
    return RunPolicyDefaults(
        backoff_limit=(together.max_restarts or 0) if together else limit,
        failure_policy=FailurePolicy(restart_scope="Gang") if together else None,
        active_deadline_seconds=steps[0].spec.active_deadline_seconds if len(steps) == 1 else None,
        scheduling_policy=_scheduling(runtime, template, steps),
    )


def _scheduling(
    runtime: TrainingRuntimeSpec, template: JobSetTemplate, steps: Sequence[Step]
) -> SchedulingPolicy | None:
    group = runtime.pod_group_policy
    if group and group.volcano:
        classes = (step.pod["spec"].get("priorityClassName") for step in reversed(steps))
        queue = ((template.metadata or {}).get("annotations") or {}).get(VOLCANO_QUEUE)
        return SchedulingPolicy(queue=queue, priority_class=next(filter(None, classes), None))
    if group and group.coscheduling:
        return SchedulingPolicy(
            schedule_timeout_seconds=group.coscheduling.schedule_timeout_seconds
        )
    return None


def _annotated(text: str | None) -> tuple[RunPolicyDefaults | None, list[str]]:
    """Return the annotation's policy, or else what is wrong with it."""
    if text is None:
        return None, []
    try:
        given = pydantic_core.from_json(text)
    except ValueError:
        given = None
    if problems := [f"the annotation {RUN_POLICY}: {each}" for each in _policy_problems(given)]:
        return None, problems
    return RuntimeRunPolicy.model_validate(given), []


def _policy_problems(given: object) -> Sequence[object]:
    """Return what the API server would reject, if this were a runtime's `runPolicy`."""
    if not isinstance(given, dict):
        return ['must be JSON such as {"backoffLimit": 3}']
    if misshapen := list(shape_errors(given, _policy_schema())):
        return misshapen
    return run_policy_violations(RuntimeRunPolicy.model_validate(given))


@functools.cache
def _policy_schema() -> Schema:
    return kubeloop.schema(RuntimeRunPolicy)
