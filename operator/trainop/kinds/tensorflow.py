"""TFJob: each task finds its peers in the variable `TF_CONFIG`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from kubeloop import Event
from trainop.jobs import (
    Elasticity,
    Environment,
    Kind,
    Replica,
    ResolvedJob,
    Role,
    Tally,
)
from trainop_api import TFJob

Resolved = ResolvedJob[TFJob]

_CHIEFS = ("Chief", "Master")


class TensorFlow(Kind[TFJob]):
    model = TFJob
    framework = "tensorflow"
    roles = (*_CHIEFS, "Worker", "PS", "Evaluator")
    container = "tensorflow"
    port = ("tfjob-port", 2222)
    env_in_sidecars = False

    def __init__(self, cluster_domain: str = "") -> None:
        self._domain = f"svc.{cluster_domain}" if cluster_domain else "svc"

    def env(self, job: Resolved, replica: Replica) -> Environment:
        if sum(role.replicas for role in job.roles.values() if role.name in self.roles) == 1:
            return {}
        task = {"type": replica.role.label, "index": replica.index}
        config: dict[str, Any]
        if job.stored.spec.enable_dynamic_worker:
            config = {"cluster": self._sparse_cluster(job, replica), "task": task}
        else:
            cluster = {role.label: self._addresses(job, role) for role in job.roles.values()}
            config = {"cluster": dict(sorted(cluster.items())), "task": task}
            config["environment"] = "cloud"
        return {"TF_CONFIG": json.dumps(config, separators=(",", ":"))}

    def is_leader(self, job: Resolved, replica: Replica) -> bool:
        return replica.role is _deciding_role(job) and (
            replica.role.name in _CHIEFS or replica.index == 0
        )

    def is_running(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        return _deciding_role(job) is not None and super().is_running(job, tally)

    def has_succeeded(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        if (role := _deciding_role(job)) is None:
            return False
        if role.name in _CHIEFS or job.stored.spec.success_policy == "AllWorkers":
            return tally[role.name].done
        return 0 in tally[role.name].succeeded

    def tolerates(self, job: Resolved, role: Role, failed: int) -> bool:
        return role.name == "Worker" and bool(job.stored.spec.enable_dynamic_worker)

    def elasticity(self, job: Resolved) -> Elasticity | None:
        # Dynamic workers may be resized by hand, but give an autoscaler no range to move in.
        if not job.stored.spec.enable_dynamic_worker or "Worker" not in job.roles:
            return None
        workers = job.roles["Worker"].replicas
        return Elasticity("Worker", workers, workers, job.size - workers + min(workers, 1))

    def warnings(self, job: Resolved) -> Iterator[Event]:
        if unknown := [name for name in job.roles if name not in self.roles]:
            message = f"{', '.join(unknown)}: TensorFlow knows only {', '.join(self.roles)}"
            yield Event("UnknownRole", message, warning=True)

    def message(self, job: Resolved, condition: str, failed: str = "") -> str:
        if condition == "Restarting":
            return f"job {job.name} is restarting because {failed} replica(s) failed."
        state = {"Running": "is running", "Succeeded": "successfully completed"}.get(
            condition, f"has failed because {failed} replica(s) failed"
        )
        return f"TFJob {job.namespace}/{job.name} {state}."

    def describe_failed(self, condition: str, role: str, count: int) -> str:
        return role if condition == "Restarting" else f"{count} {role}"

    def _address(self, job: Resolved, role: Role, index: int) -> str:
        return f"{job.host(role.name, index)}.{job.namespace}.{self._domain}:{role.port}"

    def _addresses(self, job: Resolved, role: Role) -> list[str]:
        return [self._address(job, role, index) for index in range(role.replicas)]

    def _sparse_cluster(self, job: Resolved, replica: Replica) -> dict[str, Any]:
        own = self._address(job, replica.role, replica.index)
        if replica.role.name != "Worker":
            return {"worker": {}, "ps": [own] if replica.role.name == "PS" else []}
        servers = self._addresses(job, job.roles["PS"]) if "PS" in job.roles else None
        return {"worker": {str(replica.index): own}, "ps": servers}


def _deciding_role(job: Resolved) -> Role | None:
    """Return the role whose success is the job's: the chief, or else the workers."""
    role = job.leading_role
    return role if role and role.name in (*_CHIEFS, "Worker") else None
