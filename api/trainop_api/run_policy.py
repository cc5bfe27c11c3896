"""The limits and clean-up of a job, whatever its kind."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import WithJsonSchema

from kubeloop import Int32, Int64, Keywords, Marker, Model, Quantity, Rule, Violation, violations
from trainop_api.failure_policy import FailurePolicy
from trainop_api.rules import NOT_NEGATIVE, one_of, unless_stored

MANAGED_BY_OPERATOR = "kubeflow.org/training-operator"
MANAGED_BY_MULTIKUEUE = "kueue.x-k8s.io/multikueue"


def is_gang_cel(policy: str) -> str:
    """Return CEL for whether the run policy in expression `policy` restarts all pods together."""
    return f"({policy}.?failurePolicy.?restartScope.orValue('') == 'Gang')"


def is_in_place_cel(policy: str) -> str:
    """Return CEL for whether the run policy in expression `policy` restarts a gang in place."""
    return f"({policy}.?failurePolicy.?restartStrategy.orValue('') == 'InPlace')"


def has_rules_cel(policy: str) -> str:
    """Return CEL for whether the run policy in expression `policy` has any failure rule."""
    return f"(size({policy}.?failurePolicy.?rules.orValue([])) > 0)"


def not_in_place_if_elastic(
    field: str, cel: str, is_elastic: Callable[[Any], object]
) -> list[Rule]:
    """On a job's spec: refuse `InPlace` if `field` makes the job elastic.

    `cel` tells whether it does, with `{}` for the spec.
    """

    def check(spec: dict[str, Any]) -> bool:
        strategy = spec["runPolicy"].get("failurePolicy", {}).get("restartStrategy")
        return strategy != "InPlace" or not is_elastic(spec)

    return unless_stored(
        lambda spec: f"!({cel.format(spec)}) || !{is_in_place_cel(f'{spec}.runPolicy')}",
        f"InPlace needs a fixed set of ranks: remove it or {field}",
        check,
        field=".runPolicy.failurePolicy.restartStrategy",
    )


class SchedulingPolicy(Model):
    """The settings of the job's PodGroup, for a gang scheduler."""

    min_available: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How many pods must fit before any is scheduled. By default all of them."""

    queue: Annotated[
        str | None,
        Rule("self == oldSelf", "spec.runPolicy.schedulingPolicy.queue is immutable", on="update"),
    ] = None
    """The Volcano queue, by default the one named default. It cannot change to another."""

    min_resources: Mapping[str, Quantity] | None = None
    """The resources that must be free before any pod is scheduled. By default what the first
    minAvailable pods request."""

    priority_class: str | None = None
    """The PriorityClass of the Volcano PodGroup. It is not copied to the pods."""

    schedule_timeout_seconds: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How long scheduler-plugins waits for the whole gang."""


class RunPolicy(Model):
    """The limits and clean-up of a job."""

    clean_pod_policy: Annotated[str | None, one_of("None", "Running", "All")] = None
    """Which pods are deleted when the job finishes: None, Running or All. If unset, none is
    deleted, but the live pods of a failed job are stopped."""

    ttl_seconds_after_finished: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """The job is deleted this long after it finishes. By default it is kept."""

    active_deadline_seconds: Annotated[Int64 | None, NOT_NEGATIVE] = None
    """The job fails this long after it started or was last resumed. By default, no limit."""

    backoff_limit: Annotated[Int32 | None, NOT_NEGATIVE] = None
    """How many restarts are allowed before the job fails. By default, no limit."""

    suspend: Annotated[bool, Keywords(default=False)] = False
    """While true, the job has no pods. Setting it to false starts them from the current
    templates."""

    managed_by: Annotated[str | None, one_of(MANAGED_BY_OPERATOR, MANAGED_BY_MULTIKUEUE)] = None
    """Who runs the job: kubeflow.org/training-operator (the default) or
    kueue.x-k8s.io/multikueue. It cannot be added, changed or removed later."""

    scheduling_policy: SchedulingPolicy | None = None
    """The settings of the job's PodGroup. They apply only with gang scheduling on."""

    failure_policy: FailurePolicy | None = None
    """What restarts after a failure, and when the job counts as stuck."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            *unless_stored(
                lambda it: (
                    f"!has({it}.failurePolicy) || !has({it}.managedBy) || "
                    f"{it}.managedBy != '{MANAGED_BY_MULTIKUEUE}'"
                ),
                "MultiKueue would drop it from its copy of the job: remove it or managedBy",
                lambda policy: (
                    "failurePolicy" not in policy
                    or policy.get("managedBy") != MANAGED_BY_MULTIKUEUE
                ),
                field=".failurePolicy",
            ),
            Rule(
                "has(self.managedBy) == has(oldSelf.managedBy) && "
                "(!has(self.managedBy) || self.managedBy == oldSelf.managedBy)",
                "field is immutable: create the job again to change it",
                on="update",
                field=".managedBy",
            ),
            Rule(
                "(!has(self.failurePolicy) && !has(oldSelf.failurePolicy)) || "
                "self.suspend || oldSelf.suspend || "
                f"({is_gang_cel('self')} == {is_gang_cel('oldSelf')} && "
                f"({has_rules_cel('self')} ? {has_rules_cel('oldSelf')} && "
                "self.failurePolicy.rules == oldSelf.failurePolicy.rules"
                f" : !{has_rules_cel('oldSelf')}))",
                "restartScope and rules can change only while the job is suspended: "
                "set runPolicy.suspend first",
                on="update",
                field=".failurePolicy",
            ),
            Rule(
                "self.suspend || oldSelf.suspend || "
                f"{is_in_place_cel('self')} == {is_in_place_cel('oldSelf')}",
                "restartStrategy can change only while the job is suspended: "
                "set runPolicy.suspend first",
                on="update",
                field=".failurePolicy",
            ),
        ]


# The operator validates defaults before it saves them, so status writes need no schema for them.
_OPAQUE = WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})


class RunPolicyDefaults(Model):
    """An administrator's values for the fields of runPolicy that a job leaves unset."""

    clean_pod_policy: str | None = None
    """As in spec.runPolicy."""

    ttl_seconds_after_finished: Int32 | None = None
    """As in spec.runPolicy."""

    active_deadline_seconds: Int64 | None = None
    """As in spec.runPolicy."""

    backoff_limit: Int32 | None = None
    """As in spec.runPolicy."""

    scheduling_policy: Annotated[SchedulingPolicy, _OPAQUE] | None = None
    """As in spec.runPolicy."""

    failure_policy: Annotated[FailurePolicy, _OPAQUE] | None = None
    """As in spec.runPolicy."""


def run_policy_violations(policy: RunPolicy | RunPolicyDefaults) -> list[Violation]:
    """Return the rules that this policy breaks. Field paths are relative to the policy."""
    return violations(RunPolicy.model_validate(policy.to_wire()))
