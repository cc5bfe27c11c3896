"""What every kind of job has: roles of replicas, a run policy and a status."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, cast

from pydantic import Field
from pydantic.alias_generators import to_camel

from kubeloop import (
    Category,
    Column,
    Int32,
    Keywords,
    Marker,
    Model,
    Resource,
    Rule,
    Scale,
    SchemaOf,
)
from trainop_api.rules import (
    MAX_CONTAINERS,
    MAX_NAME_LENGTH,
    MAX_REPLICAS,
    MAX_ROLES,
    between,
    one_of,
    unless_stored,
)
from trainop_api.run_policy import RunPolicy, has_rules_cel, is_gang_cel
from trainop_api.status import JobStatus

_DNS_LABEL = "^[a-z]([-a-z0-9]*[a-z0-9])?$"

_HARMLESS_RESTART_POLICIES = {"containers": ["Never"], "initContainers": ["Never", "Always"]}

Metric = Annotated[dict[str, Any], SchemaOf("V2MetricSpec")]

# The API server estimates the cost of a CEL rule from the largest value that the schema allows, so
# the lists and maps below need a bound in `Keywords`. Each such bound is above the real limit. That
# limit is a `Rule`, which gives a clearer message and does not block jobs that are already stored.
PodTemplate = Annotated[
    dict[str, Any],
    SchemaOf("V1PodTemplateSpec"),
    Keywords(maxItems=2 * MAX_CONTAINERS, at="spec.containers"),
    Keywords(maxItems=2 * MAX_CONTAINERS, at="spec.initContainers"),
    Rule(
        f"size(self) >= 1 && size(self) <= {MAX_CONTAINERS}",
        f"must have from 1 to {MAX_CONTAINERS} containers",
        lambda containers: 1 <= len(containers) <= MAX_CONTAINERS,
        at="spec.containers",
    ),
    Rule(
        "self.all(c, has(c.image) && c.image != '')",
        "each container must have an image",
        lambda containers: all(container.get("image") for container in containers),
        at="spec.containers",
    ),
]


class ReplicaSpec(Model):
    """One role of a job: a number of pods made from one template."""

    replicas: Annotated[Int32 | None, between(0, MAX_REPLICAS)] = None
    """How many pods the role has. The default is 1."""

    restart_policy: Annotated[
        str | None, one_of("Always", "OnFailure", "Never", "ExitCode", "")
    ] = None
    """Always, OnFailure, Never or ExitCode, which restarts on codes of 128 and above. The default
    depends on the kind."""

    template: PodTemplate = Field(default_factory=dict)
    """The pod template, as in a Deployment. An edit applies to pods created after it, and replaces
    those that could not start."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            Rule(
                "self.?template.?spec.hasValue()",
                "must be given, with at least one container",
                lambda role: "containers" in role["template"].get("spec", {}),
                on="create",
                field=".template.spec",
            )
        ]


ReplicaSpecs = Annotated[
    Mapping[str, ReplicaSpec],
    Keywords(maxProperties=MAX_ROLES + 8),
    Rule(
        f"size(self) >= 1 && size(self) <= {MAX_ROLES}",
        f"must have from 1 to {MAX_ROLES} roles",
        lambda specs: 1 <= len(specs) <= MAX_ROLES,
        on="create",
    ),
]
"""A job's roles by name. Narrow it with the rules in `trainop_api.rules`."""


class JobSpec(Model):
    """The base of a kind's spec, which adds one `ReplicaSpecs` field named `..._replica_specs`."""

    run_policy: Annotated[RunPolicy, Keywords(default={})] = RunPolicy()
    """The limits and clean-up of the job."""

    @classmethod
    @functools.cache
    def replica_field(cls) -> str:
        """Return the attribute that holds the roles, or "" if the kind derives them."""
        return next((name for name in cls.model_fields if name.endswith("replica_specs")), "")

    @classmethod
    def replica_key(cls) -> str:
        """Return the wire name of `replica_field`."""
        return to_camel(cls.replica_field())

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        if not (key := cls.replica_key()):
            return []
        return [
            Keywords(required=[key]),
            *_no_restart_policy_always(key),
            *_no_self_restarting_containers(key),
            _rules_name_existing_containers(key),
        ]


class Job(Resource):
    """The base of every kind of job. A kind overrides `spec`."""

    unnumbered_roles: ClassVar[tuple[str, ...]] = ()
    """Roles of one replica, whose pod has no index in its name."""

    spec: JobSpec = JobSpec()

    status: JobStatus = JobStatus()
    """What the operator last saw of the job."""

    @property
    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        """The job's roles as they are stored, with no defaults filled in."""
        specs: Mapping[str, ReplicaSpec] = getattr(self.spec, self.spec.replica_field())
        return specs

    @property
    def run_policy(self) -> RunPolicy:
        """The job's own run policy, without an administrator's defaults."""
        return self.spec.run_policy

    @classmethod
    def replica_key(cls) -> str:
        """Return the name of the roles' field under `spec`, or "" if the kind derives them."""
        return cast("type[JobSpec]", cls.model_fields["spec"].annotation).replica_key()

    @classmethod
    def versions(cls) -> "tuple[type[Job], ...]":
        """Return a model for each version that the CRD serves, the stored one first."""
        return (cls,)

    @classmethod
    def suspension(cls, suspend: bool) -> dict[str, Any]:
        """Return the merge patch of the spec that suspends or resumes a job."""
        return {"runPolicy": {"suspend": suspend}}

    @classmethod
    def scale_role(cls, role: str) -> Scale:
        """Return the marker that lets `kubectl scale` and autoscalers resize one role."""
        status = f".status.replicaStatuses.{role}"
        return Scale(
            f".spec.{cls.replica_key()}.{role}.replicas", f"{status}.active", f"{status}.selector"
        )

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        key = cls.replica_key()
        return [
            Category("training"),
            Column("State", ".status.conditions[-1:].type"),
            Column("Age", ".metadata.creationTimestamp", "date"),
            Column("Ready", ".status.ready"),
            Column("Restarts", ".status.restarts", "integer"),
            Column("Reason", ".status.currentReason"),
            Column("Accelerators", ".status.accelerators.holding"),
            Rule(
                f"self.metadata.name.matches('{_DNS_LABEL}')",
                "must start with a letter, end with a letter or digit, and hold only lower-case "
                "letters, digits and hyphens, since services are named after it",
                lambda job: re.fullmatch(_DNS_LABEL, job["metadata"]["name"]),
                on="create",
                field=".metadata.name",
            ),
            *([_has_spec(key), _names_fit(key, cls.unnumbered_roles)] if key else []),
        ]


def name_fits(job: Mapping[str, Any], role: str, replicas: int) -> bool:
    """Return whether the name of a role's last pod is short enough for its service."""
    return len(f"{job['metadata']['name']}-{role}-{max(replicas - 1, 0)}") <= MAX_NAME_LENGTH


def name_fits_cel(role: str, replicas: str) -> str:
    """Return `name_fits` in CEL, given expressions for the role's name and size."""
    index = f"string({replicas} > 0 ? {replicas} - 1 : 0)"
    return f"size(self.metadata.name) + size({role}) + size({index}) <= {MAX_NAME_LENGTH - 2}"


def self_restarting_containers(pod_spec: Mapping[str, Any]) -> list[str]:
    """Return the containers that the kubelet would restart even in a pod whose policy is Never.

    Those have their own `restartPolicy` or `restartPolicyRules`. Sidecars (init containers with
    `restartPolicy: Always`) are left out.
    """
    return [
        container.get("name", "")
        for field, harmless in _HARMLESS_RESTART_POLICIES.items()
        for container in pod_spec.get(field) or ()
        if container.get("restartPolicy", "Never") not in harmless
        or container.get("restartPolicyRules")
    ]


def _has_spec(key: str) -> Rule:
    # This needs no Python check: there a missing spec has no roles, which another rule reports.
    return Rule("has(self.spec)", f"must be given, with {key}", on="create", field=".spec")


def _names_fit(key: str, unnumbered: tuple[str, ...]) -> Rule:
    def check(job: Mapping[str, Any], role: str, replicas: int) -> bool:
        if role in unnumbered:
            return len(f"{job['metadata']['name']}-{role}") <= MAX_NAME_LENGTH
        return name_fits(job, role, replicas)

    fits = name_fits_cel("role", f"self.spec.{key}[role].?replicas.orValue(1)")
    if unnumbered:
        alone = f"size(self.metadata.name) + size(role) < {MAX_NAME_LENGTH}"
        fits = f"role in {list(unnumbered)} ? {alone} : {fits}"
    return Rule(
        f"!has(self.spec) || self.spec.{key}.all(role, {fits})",
        f"<name>-<role>-<last index> may have at most {MAX_NAME_LENGTH} characters: "
        "shorten the name",
        lambda job: all(
            check(job, role, spec.get("replicas", 1)) for role, spec in job["spec"][key].items()
        ),
        on="create",
        field=".metadata.name",
    )


def _no_restart_policy_always(key: str) -> list[Rule]:
    return _with_gang_or_rules(
        key,
        lambda role: f"{role}.?restartPolicy.orValue('') != 'Always'",
        lambda role: role.get("restartPolicy") != "Always",
        "restartPolicy Always prevents: use OnFailure",
    )


def _no_self_restarting_containers(key: str) -> list[Rule]:
    def cel(role: str) -> str:
        spec = f"{role}.template.spec"
        lists = (
            f"(!has({spec}.{field}) || {spec}.{field}.all(c, "
            f"c.?restartPolicy.orValue('Never') in {harmless} && "
            "size(c.?restartPolicyRules.orValue([])) == 0))"
            for field, harmless in _HARMLESS_RESTART_POLICIES.items()
        )
        return f"!{role}.?template.?spec.hasValue() || ({' && '.join(lists)})"

    return _with_gang_or_rules(
        key,
        cel,
        lambda role: not self_restarting_containers(role["template"].get("spec", {})),
        "a container's own restartPolicy or restartPolicyRules prevent: remove them",
    )


def _with_gang_or_rules(
    key: str, role_cel: Callable[[str], str], role_check: Callable[[Any], bool], problem: str
) -> list[Rule]:
    """Return rules that check every role of a job that has `restartScope: Gang` or failure rules.

    Both need the operator to see each exit, so the kubelet must not restart containers itself.
    """

    def check(spec: dict[str, Any]) -> bool:
        policy = spec["runPolicy"].get("failurePolicy", {})
        applies = policy.get("restartScope") == "Gang" or policy.get("rules")
        return not applies or all(map(role_check, spec[key].values()))

    def cel(spec: str) -> str:
        policy, specs = f"{spec}.runPolicy", f"{spec}.{key}"
        return (
            f"!has({policy}.failurePolicy) || !({is_gang_cel(policy)} || {has_rules_cel(policy)}) "
            f"|| {specs}.all(role, {role_cel(f'{specs}[role]')})"
        )

    message = (
        f"restartScope Gang and rules need a pod to end when a container exits, which {problem}"
    )
    return unless_stored(cel, message, check, field=".runPolicy.failurePolicy")


def _rules_name_existing_containers(key: str) -> Rule:
    lists = ("containers", "initContainers")

    def check(spec: dict[str, Any]) -> bool:
        rules = spec["runPolicy"].get("failurePolicy", {}).get("rules", ())
        named = {rule.get("onExitCodes", {}).get("containerName") for rule in rules} - {None}
        pods = [role["template"].get("spec", {}) for role in spec[key].values()]
        return named <= {c.get("name") for pod in pods for at in lists for c in pod.get(at, ())}

    declared = " || ".join(
        f"has(role.template) && has(role.template.spec) && has(role.template.spec.{at}) && "
        f"role.template.spec.{at}.exists(c, c.name == rule.onExitCodes.containerName)"
        for at in lists
    ).replace("role.", f"self.{key}[role].")
    return Rule(
        f"!{has_rules_cel('self.runPolicy')} || "
        "self.runPolicy.failurePolicy.rules.all(rule, "
        f"!rule.?onExitCodes.?containerName.hasValue() || self.{key}.exists(role, {declared}))",
        "a containerName is in no role's template: correct it, or leave it out to match any",
        check,
        on="create",
        field=".runPolicy.failurePolicy.rules",
    )
