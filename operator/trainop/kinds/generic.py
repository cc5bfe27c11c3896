"""GenericJob: any roles and no framework."""

from collections.abc import Mapping

from trainop.jobs import Environment, Kind, Replica, ResolvedJob, Role, Tally
from trainop_api import GenericJob, SuccessPolicy

Resolved = ResolvedJob[GenericJob]

MAX_LISTED_HOSTS = 64
"""A larger role gets no `HOSTS` variable, only its `PATTERN`, so that pods stay small."""


class Generic(Kind[GenericJob]):
    model = GenericJob
    framework = "generic"
    container = "kubeflow"

    def env(self, job: Resolved, replica: Replica) -> Environment:
        before = sum(r.replicas for r in job.roles.values() if r.label < replica.role.label)
        env = {
            "TRAINOP_JOB": job.name,
            "TRAINOP_ROLE": replica.role.label,
            "TRAINOP_INDEX": str(replica.index),
            "TRAINOP_RANK": str(before + replica.index),
            "TRAINOP_WORLD_SIZE": str(job.size),
            "TRAINOP_ROLES": ",".join(role.label for role in job.roles.values()),
        }
        for role in job.roles.values():
            prefix = f"TRAINOP_{role.label.upper().replace('-', '_')}"
            env |= {f"{prefix}_{name}": value for name, value in _role_variables(job, role).items()}
        return env

    def is_running(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        return any(role.active for role in tally.values())

    def has_succeeded(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        policy = job.stored.spec.success_policy or SuccessPolicy()
        done = [
            role.done
            for name, role in tally.items()
            if role.wanted and (name in policy.roles or not policy.roles)
        ]
        return any(done) and (policy.operator != "All" or all(done))


def _role_variables(job: Resolved, role: Role) -> dict[str, str]:
    pattern = f"{job.name}-{role.label}-%d{job.host_suffix}"
    variables = {"REPLICAS": str(role.replicas), "PATTERN": pattern}
    if role.replicas:
        variables["HOST"] = job.host(role.name, 0)
    if role.replicas <= MAX_LISTED_HOSTS:
        variables["HOSTS"] = ",".join(job.host(role.name, i) for i in range(role.replicas))
    for container in role.pod_spec.get("containers", ()):
        if container.get("name") == role.container and container.get("ports"):
            variables["PORT"] = str(container["ports"][0]["containerPort"])
    return variables
