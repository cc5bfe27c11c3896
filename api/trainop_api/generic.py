"""GenericJob."""

from typing import Annotated

from pydantic import Field

from kubeloop import Keywords, Marker, Model, Rule, ShortName
from trainop_api.job import Job, JobSpec, ReplicaSpecs
from trainop_api.rules import ANY_ROLES, MAX_NAME_LENGTH, MAX_ROLES, one_of


class SuccessPolicy(Model):
    """Which roles must succeed for the job to succeed. A role has when all its pods have."""

    operator: Annotated[str, one_of("All", "Any")] = "Any"
    """Any (the default) requires one of the roles, and All for every one."""

    roles: Annotated[
        tuple[str, ...], Keywords(maxItems=MAX_ROLES), Keywords(maxLength=MAX_NAME_LENGTH, at="*")
    ] = ()
    """The roles that count. By default all of them."""


class GenericJobSpec(JobSpec):
    """What to run, and with how many pods."""

    replica_specs: Annotated[ReplicaSpecs, *ANY_ROLES] = Field(default_factory=dict)
    """The roles, under any names. A role's main container is the one named kubeflow, or else the
    first."""

    success_policy: SuccessPolicy | None = None
    """Which roles end the job. By default it succeeds when all pods of any one role have."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [
            *super().crd_markers(),
            Rule(
                "!self.?successPolicy.?roles.hasValue() || "
                "self.successPolicy.roles.all(role, role in self.replicaSpecs)",
                "each must be a role of replicaSpecs, in the same letter case",
                lambda spec: all(
                    role in spec["replicaSpecs"]
                    for role in spec.get("successPolicy", {}).get("roles", ())
                ),
                on="create",
                field=".successPolicy.roles",
            ),
        ]


class GenericJob(Job, group="kubeflow.org", version="v1", plural="genericjobs"):
    """Groups of pods with stable names and one lifecycle, tied to no framework."""

    spec: GenericJobSpec = GenericJobSpec()
    """What to run, and with how many pods."""

    @classmethod
    def crd_markers(cls) -> list[Marker]:
        return [*super().crd_markers(), ShortName("gj")]
