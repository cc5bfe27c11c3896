"""Gives a TrainJob's pods what JobSet and the Job controller would, for tools that select on it."""

from trainop.jobs import Replica, ResolvedJob
from trainop.jobs.model.labels import ATTEMPT
from trainop.jobs.render.variables import env_entries
from trainop.kinds.trainjob.frameworks import COMPLETION_INDEX, INDEX
from trainop.kinds.trainjob.merge import Merged
from trainop.kinds.trainjob.patches import Json, with_set
from trainop_api.rules import MAX_NAME_LENGTH

_JOBSET = "jobset.sigs.k8s.io"


def add_identity(job: ResolvedJob, merged: Merged, replica: Replica, pod: Json) -> None:
    """Add the labels and annotations by which the SDK, Kueue and Katib know a pod."""
    labels, step = pod["metadata"]["labels"], replica.role.name
    groups = {name: each.source.group_name or "default" for name, each in merged.steps.items()}
    in_group = [name for name, group in groups.items() if group == groups[step]]
    attempt = job.stored.status.attempt
    facts = {
        "jobset-name": job.name,
        "replicatedjob-name": step,
        "replicatedjob-replicas": 1,
        "job-index": 0,
        "job-global-index": [*groups].index(step),
        "global-replicas": len(groups),
        "group-name": groups[step],
        "group-replicas": len(in_group),
        "job-group-index": in_group.index(step),
        "restart-attempt": labels.get(ATTEMPT) or (attempt and attempt.number) or 0,
    }
    if first := merged.jobset.coordinator:
        facts["coordinator"] = job.host(first.replicated_job, first.pod_index or 0)
    both = {f"{_JOBSET}/{name}": str(value) for name, value in facts.items()}
    both[COMPLETION_INDEX] = str(replica.index)
    pod["metadata"]["annotations"] |= both
    labels |= {name: value for name, value in both.items() if len(value) <= MAX_NAME_LENGTH}
    labels["job-name"] = labels["batch.kubernetes.io/job-name"] = f"{job.name}-{step}-0"


def add_variables(merged: Merged, replica: Replica, pod: Json) -> None:
    """Give every container its index, and the targets of `envInjection` the policy's variables."""
    torch = merged.ml_policy.torch
    targets = (torch and torch.env_injection and torch.env_injection.targets) or ()
    chosen = {n for t in targets if t.job_name == replica.role.name for n in t.container_names}
    index = env_entries({"JOB_COMPLETION_INDEX": INDEX})

    def completed(container: Json) -> Json:
        added = env_entries(merged.variables) if container.get("name") in chosen else []
        own = with_set(container.get("env"), added)
        has_index = any(each.get("name") == index[0]["name"] for each in own)
        return {**container, "env": own if has_index else [*index, *own]}

    for field in ("initContainers", "containers"):
        if field in pod["spec"]:
            pod["spec"][field] = [completed(each) for each in pod["spec"][field]]
