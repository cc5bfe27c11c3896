"""Works out a TrainJob's run policy, and turns JobSet's failure handling into failure rules."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pydantic

from trainop.jobs.model.labels import RUN_POLICY, VOLCANO_QUEUE
from trainop.jobs.model.run_policy import effective_policy
from trainop.kinds.trainjob.steps import Step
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
    if text is None:
        return None, []
    try:
        policy = RuntimeRunPolicy.model_validate_json(text, strict=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        problem = (
            f"{field}: {first['msg']}" if field else 'must be JSON such as {"backoffLimit": 3}'
        )
        return None, [f"the annotation {RUN_POLICY}: {problem}"]
    unknown = [f"{field}: unknown field" for field in _dropped(json.loads(text), policy.to_wire())]
    problems = unknown or run_policy_violations(policy)
    return None if problems else policy, [f"the annotation {RUN_POLICY}: {p}" for p in problems]


def _dropped(given: Any, kept: Any, path: str = "") -> Iterator[str]:
    """Yield the fields of `given` that decoding has not kept."""
    if isinstance(given, list):
        for index, pair in enumerate(zip(given, kept, strict=True)):
            yield from _dropped(*pair, f"{path}[{index}]")
    for name, value in given.items() if isinstance(given, Mapping) else ():
        field = f"{path}.{name}".lstrip(".")
        if name in kept:
            yield from _dropped(value, kept[name], field)
        elif value is not None:
            yield field[:100]
