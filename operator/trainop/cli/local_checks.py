"""What `run` says about manifests before it starts: what it refuses, and what it does otherwise."""

from collections.abc import Iterator
from pathlib import Path

from trainop.files.manifests import Manifest, Manifests
from trainop.jobs import resolve_job
from trainop.local import mpi, notes, refusals
from trainop.local.launch import OWN_FOLDER_NOTE
from trainop_api import JobSpec, TrainJob

# These kinds only need to be stored. Any other needs a controller, which does not run here.
_PASSIVE_KINDS = (
    "Namespace",
    "ConfigMap",
    "Secret",
    "PersistentVolumeClaim",
    "ServiceAccount",
    "PriorityClass",
)


def problems(found: Manifests, *, keep: bool) -> Iterator[str]:
    """Yield a message for each part that cannot run on the local cluster."""
    for manifest in found.jobs:
        job = resolve_job(manifest.kind, manifest.job)
        title, key = f"{manifest.source}: {job.kind.name} {job.name}", manifest.job.replica_key()
        for role in (role for role in job.roles.values() if role.replicas):
            path = f"spec.{key}[{role.name}].template.spec" if key else role.name
            yield from (
                f"{title}: {path}.{refusal}" for refusal in refusals(mpi.checked_spec(role))
            )
        if job.blocker and not keep:
            yield f"{title}: {job.blocker.message}"
        policy = "spec.runPolicy" if isinstance(manifest.job.spec, JobSpec) else "spec"
        if not job.kind.is_ours(job.stored):
            yield f"{title}: {policy}.managedBy: that controller does not run here"
        if job.policy.suspend and not keep:
            yield f"{title}: {policy}.suspend: nothing would resume it, without --keep"
    named = {model.resource_type.kind for each in found.jobs for model in each.kind.references}
    for other in found.others:
        if other["kind"] not in (*_PASSIVE_KINDS, *named):
            yield (
                f"{other['kind']} {other['metadata'].get('name', '')}: cannot be provided; "
                f"beside jobs, a file may hold {', '.join(_PASSIVE_KINDS)}"
            )


def claims_of(manifest: Manifest) -> list[str]:
    roles = resolve_job(manifest.kind, manifest.job).roles.values()
    volumes = (each for role in roles for each in role.pod_spec.get("volumes") or ())
    return [
        each["persistentVolumeClaim"]["claimName"]
        for each in volumes
        if "persistentVolumeClaim" in each
    ]


def job_notes(manifest: Manifest, claims: Path) -> Iterator[str]:
    """Yield what is different here, once for all roles. The namespace's claims are in `claims`."""
    job = resolve_job(manifest.kind, manifest.job)
    found = [note for role in job.roles.values() if role.replicas for note in notes(role.pod_spec)]
    if any(role.traits.is_daemon and role.replicas for role in job.roles.values()):
        found.append(mpi.NOTE)
    if isinstance(job.stored, TrainJob):
        found.append(OWN_FOLDER_NOTE)
    for claim in claims_of(manifest):
        is_new = not (claims / claim).exists()
        kept = "which starts empty and is kept" if is_new else "kept from an earlier run"
        found.append(f"the claim {claim} is the folder {claims / claim}, {kept}")
    yield from (f"{job.kind.name} {job.name}: {note}" for note in dict.fromkeys(found))
