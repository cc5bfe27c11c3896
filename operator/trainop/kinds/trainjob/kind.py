"""TrainJob as a kind of the engine: a step is a role, and the runtime is a reference."""

from collections.abc import Iterator, Mapping, Sequence

from kubeloop import Event, Key, Resource
from trainop.jobs import Environment, Replica, ResolvedJob, RoleTraits, Tally
from trainop.jobs.model.kind import PodGroupChoice, Reference, Services
from trainop.jobs.model.labels import KUEUE_QUEUE, WAIT_FOR_MASTER
from trainop.kinds import master_wait
from trainop.kinds.mpi import hosts, ssh, wait
from trainop.kinds.mpi.launch import Launch, Launching, launch_of
from trainop.kinds.mpi.volumes import mount_files
from trainop.kinds.trainjob import pods, runtimes, trainer_status
from trainop.kinds.trainjob.merge import merged_job
from trainop.kinds.trainjob.patches import Json
from trainop.kinds.trainjob.steps import LAUNCHER, NODE
from trainop_api import (
    ClusterTrainingRuntime,
    JobStatus,
    ReplicaSpec,
    RunPolicy,
    RunPolicyDefaults,
    TrainingRuntime,
    TrainJob,
    Waiting,
    WaitingReason,
)
from trainop_api.trainer.runtime import Runtime

Resolved = ResolvedJob[TrainJob]

HOSTFILE_VOLUME, KEY_VOLUME = "mpi-hostfile", "mpi-ssh-auth"

_BATCH_JOB_DEFAULTS = RunPolicyDefaults(backoff_limit=6)
_SHOWN_PROBLEMS = 3


class Train(Launching[TrainJob]):
    model = TrainJob
    framework = "trainjob"
    roles = (LAUNCHER, NODE)
    container = NODE
    references = (ClusterTrainingRuntime, TrainingRuntime)
    env_in_sidecars = env_in_init_containers = False
    on_by_default = False
    chooses_gang_scheduler = True
    waits_for_leader = master_wait.CONTAINER

    def __init__(self, cluster_domain: str = "") -> None:
        self.cluster_domain = cluster_domain

    def reference(self, job: TrainJob) -> Reference | None:
        """Keep a runtime that the job can run with. Kueue admits by the present one, though."""
        saved, named = job.status, job.spec.runtime_ref
        is_resumed = saved.holds("Suspended") and not job.spec.suspend
        if named is None or not (
            saved.runtime is None
            or (is_resumed and KUEUE_QUEUE in job.metadata.labels)
            or (saved.start_time is None and merged_job(job).problems)
        ):
            return None
        if named.kind == TrainingRuntime.resource_type.kind:
            return Reference(TrainingRuntime, Key(job.metadata.namespace, named.name))
        return Reference(ClusterTrainingRuntime, Key("", named.name))

    def with_reference(self, job: TrainJob, found: Resource) -> JobStatus:
        spec = found.spec if isinstance(found, Runtime) else None
        return job.status.model_copy(update={"runtime": spec})

    def shipped_objects(self) -> Sequence[Json]:
        return [*runtimes.shipped(), runtimes.sdk_config_map()]

    def replica_specs(self, job: TrainJob) -> Mapping[str, ReplicaSpec]:
        specs = {}
        for name, step in merged_job(job).steps.items():
            spec = dict(step.pod["spec"])
            restart = spec.pop("restartPolicy", None) or "OnFailure"
            specs[name] = ReplicaSpec.model_construct(
                replicas=step.size, restart_policy=restart, template={**step.pod, "spec": spec}
            )
        return specs

    def run_policy(self, job: TrainJob) -> RunPolicy:
        return merged_job(job).policy

    def is_ours(self, job: TrainJob) -> bool:
        return job.run_policy.managed_by is None

    def default_run_policy(self, job: TrainJob) -> RunPolicyDefaults:
        return _BATCH_JOB_DEFAULTS

    def traits(self, job: TrainJob, role: str) -> RoleTraits:
        return merged_job(job).traits.get(role, RoleTraits())

    def services(self, job: TrainJob) -> Services:
        return "Shared"

    def pod_name(self, job: str, role: str, index: int) -> str:
        return f"{job}-{role.lower()}-0-{index}"

    def pod_group(self, job: Resolved) -> PodGroupChoice | None:
        policy = job.stored.status.runtime and job.stored.status.runtime.pod_group_policy
        if policy and policy.volcano:
            return PodGroupChoice("volcano", policy.volcano.to_wire())
        return PodGroupChoice("scheduler-plugins", {}) if policy and policy.coscheduling else None

    def claims(self, job: Resolved) -> Sequence[tuple[Json, bool]]:
        return merged_job(job.stored).claims

    def pods_ttl_seconds(self, job: Resolved) -> int | None:
        return merged_job(job.stored).jobset.ttl_seconds_after_finished

    def describe_launch(self, job: Resolved) -> Launch | None:
        merged = merged_job(job.stored)
        policy = merged.ml_policy.mpi
        if policy is None or not all(job.roles.get(each) for each in (LAUNCHER, NODE)):
            return None
        with_slots = (LAUNCHER, NODE) if policy.run_launcher_as_node else (NODE,)
        return Launch.of(
            job,
            LAUNCHER,
            NODE,
            host_roles=[name for name in merged.steps if name in with_slots],
            slots=merged.slots,
            dns_suffix=job.host_suffix,
            volume=HOSTFILE_VOLUME,
            key_volume=KEY_VOLUME,
            secret=ssh.secret_name(job, KEY_VOLUME),
        )

    def env(self, job: Resolved, replica: Replica) -> Environment:
        merged = merged_job(job.stored)
        if replica.role.name == LAUNCHER and (launch := launch_of(job)):
            return ssh.launcher_variables(launch, replica.role.variables)
        is_trainer = merged.trainer is not None and merged.trainer.name == replica.role.name
        return merged.variables if is_trainer else {}

    def init_containers(self, job: Resolved, replica: Replica) -> Sequence[Json]:
        role = replica.role
        if role.name == LAUNCHER and (launch := launch_of(job)):
            return [wait.container(launch, role)] if launch.waits else []
        # A gang's new pods must not get the address of the old first pod from a DNS cache.
        head = self.env(job, replica).get("PET_MASTER_ADDR")
        follows = replica.index > 0 and role is job.leading_role and job.restarts_as_gang
        if not (follows and head) or job.annotations.get(WAIT_FOR_MASTER, "").lower() == "false":
            return []
        own_image = master_wait.MasterWait(role.main_container["image"], cluster_assigns_uids=True)
        return own_image.containers(str(head), role.pod_spec, role.main_container)

    def complete_pod(self, job: Resolved, replica: Replica, pod: Json) -> None:
        merged = merged_job(job.stored)
        pods.add_identity(job, merged, replica, pod)
        pods.add_variables(merged, replica, pod)
        policy = merged.ml_policy.mpi
        if policy and replica.role.name in (LAUNCHER, NODE) and (launch := launch_of(job)):
            ssh.add_search_domain(job, pod, self.cluster_domain)
            ssh.redirect_secret(launch, pod, f"{job.name}-{KEY_VOLUME}")
            # The key is readable by its group, since these images run under an fsGroup.
            modes = {"id_rsa": 0o640, "id_rsa.pub": 0o644, "authorized_keys": 0o644}
            ssh.mount_keys(launch, pod, replica.role, policy.ssh_auth_mount_path, modes)
            if replica.role.name == LAUNCHER:
                mount_files(pod, replica.role, launch.volume, hosts.files(launch, {}))

    def is_running(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        """Tell whether every step that does not wait for another to complete has come up."""
        done = {name for name, each in tally.items() if len(each.succeeded) == each.wanted}
        due = [
            tally[name] for name, role in job.roles.items() if done.issuperset(role.traits.after)
        ]
        all_came_up = all(each.active + len(each.succeeded) >= each.wanted for each in due)
        return all_came_up and any(each.active for each in due)

    def has_succeeded(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        policy = merged_job(job.stored).jobset.success_policy
        counted = (policy and policy.target_replicated_jobs) or tally
        done = [each.done for name, each in tally.items() if each.wanted and name in counted]
        return any(done) and (all(done) or (policy is not None and policy.operator == "Any"))

    def blocker(self, job: Resolved) -> Waiting | None:
        named = job.stored.spec.runtime_ref
        if job.stored.status.runtime is None:
            message = f"there is no {named.kind} named {named.name}" if named else "no runtimeRef"
            return Waiting(reason=WaitingReason.MISSING_REFERENCE, message=message)
        problems = merged_job(job.stored).problems[:_SHOWN_PROBLEMS]
        if not problems and (launch := launch_of(job)):
            problems = list(launch.problems(job))
        message = "; ".join(problems)
        return Waiting(reason=WaitingReason.INVALID_SPEC, message=message) if message else None

    def warnings(self, job: Resolved) -> Iterator[Event]:
        yield from merged_job(job.stored).warnings

    def present(self, job: Resolved, status: JobStatus) -> JobStatus:
        merged = merged_job(job.stored)
        derived = {
            "trainer_conditions": trainer_status.conditions(merged, status),
            "jobs_status": trainer_status.steps(job, merged, status),
        }
        return status.model_copy(update=derived)
