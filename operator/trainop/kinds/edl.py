"""TrainingJob: PaddlePaddle EDL's parameter servers and elastic trainers."""

from collections.abc import Iterator, Mapping

from kubeloop import Event
from trainop.jobs import Elasticity, Kind, ResolvedJob, Role, Tally
from trainop.kinds import edl_pods
from trainop_api import JobStatus, ReplicaSpec, ReplicaStatus, TrainingJob, TrainingJobStatus

Resolved = ResolvedJob[TrainingJob]


class EDL(Kind[TrainingJob]):
    model = TrainingJob
    framework = "edl"
    roles = ("Master", "PServer", "Trainer")
    container = "trainer"
    has_services = False  # its images find each other through the API server, by label
    on_by_default = False

    def replica_specs(self, job: TrainingJob) -> Mapping[str, ReplicaSpec]:
        return edl_pods.replica_specs(job)

    def is_running(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        return tally["Trainer"].active > 0

    def has_succeeded(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        trainers = tally["Trainer"]
        return 0 < len(trainers.succeeded) >= trainers.wanted - trainers.abandoned

    def tolerates(self, job: Resolved, role: Role, failed: int) -> bool:
        return bool(job.stored.spec.fault_tolerant) and failed < role.replicas

    def elasticity(self, job: Resolved) -> Elasticity | None:
        trainer = job.stored.spec.trainer
        least, most = trainer.min_instance or 0, trainer.max_instance or 0
        if least >= most:
            return None
        quorum = job.size - job.roles["Trainer"].replicas + least
        return Elasticity("Trainer", least, most, quorum, autoscale=True)

    def obstacle(self, job: Resolved) -> str | None:
        if job.elasticity and not job.stored.spec.fault_tolerant:
            return "trainer.max-instance is above min-instance, which needs fault_tolerant"
        return None

    def parting_events(self, job: Resolved) -> Iterator[Event]:
        cleaned = job.policy.clean_pod_policy in ("All", "Running")
        yield Event("Terminated", "All pods cleaned" if cleaned else "All pods kept")

    def present(self, job: Resolved, status: JobStatus) -> JobStatus:
        phase, reason = _phase(job, status)
        return TrainingJobStatus(**{**dict(status), "phase": phase, "reason": reason})


def _phase(job: Resolved, status: JobStatus) -> tuple[str, str | None]:
    counts = status.replica_statuses or {}
    if status.ending and status.ending.type == "Succeeded":
        return "succeeded", "all trainer instances have done"
    if status.ending:
        return "failed", _why_failed(job, status, status.ending.message)
    if status.holds("Suspended"):
        return "creating", "the job is suspended"
    if all(_is_up(role, counts.get(name, ReplicaStatus())) for name, role in job.roles.items()):
        return "running", "all pods are running"
    before = job.stored.status
    resized = before.wanted_replicas != status.wanted_replicas
    if before.phase == "scaling" or (before.phase == "running" and resized):
        return "scaling", "need scale"
    return ("running", before.reason) if before.phase == "running" else ("creating", None)


def _why_failed(job: Resolved, status: JobStatus, message: str | None) -> str | None:
    failed = (status.replica_statuses or {}).get("Trainer", ReplicaStatus()).failed or 0
    if job.stored.spec.fault_tolerant:
        every = 0 < job.roles["Trainer"].replicas <= failed
        return "all trainer instances have failed" if every else message
    if failed and (last := status.last_failure):
        return f"the trainer {last.pod} has failed" + (f" on {last.node}" if last.node else "")
    return message


def _is_up(role: Role, counts: ReplicaStatus) -> bool:
    ended = (counts.succeeded or 0) + (counts.failed or 0) if role.name == "Trainer" else 0
    return (counts.active or 0) + ended >= role.replicas
