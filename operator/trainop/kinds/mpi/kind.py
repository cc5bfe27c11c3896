"""MPIJob as a kind of the engine."""

from collections.abc import Iterator, Mapping, Sequence

from kubeloop import Event
from trainop.jobs import Elasticity, Environment, Replica, RoleTraits, Tally
from trainop.jobs.model.kind import Services
from trainop.jobs.model.labels import JOB_ROLE, REPLICA_INDEX, VOLCANO_QUEUE
from trainop.kinds.init_container import KUBECTL_IMAGE
from trainop.kinds.mpi import hosts, kubectl_exec, spec, ssh, wait
from trainop.kinds.mpi.launch import Launch, Launching, launch_of
from trainop.kinds.mpi.spec import LAUNCHER, WORKER, Resolved, uses_ssh
from trainop.kinds.mpi.volumes import CONFIG_VOLUME, Json, mount_files
from trainop_api import (
    MANAGED_BY_MPI_OPERATOR,
    JobStatus,
    MPIJob,
    ReplicaSpec,
    RunPolicyDefaults,
    SchedulingPolicy,
    Waiting,
    WaitingReason,
)
from trainop_api.rules import MAX_REPLICAS

KEY_VOLUME = "ssh-auth"

_SSH_BACKOFF_LIMIT = 6  # that of the batch Job in which mpi-operator runs a launcher
_NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}


class MPI(Launching[MPIJob]):
    model = MPIJob
    framework = "mpi"
    roles = (LAUNCHER, WORKER)
    container = ""  # so the first one
    env_in_sidecars = False
    on_by_default = False

    def __init__(self, cluster_domain: str = "", kubectl_image: str = KUBECTL_IMAGE) -> None:
        self.cluster_domain, self._kubectl_image = cluster_domain, kubectl_image

    def replica_specs(self, job: MPIJob) -> Mapping[str, ReplicaSpec]:
        specs = dict(job.replica_specs)
        if uses_ssh(job) and LAUNCHER in specs and not specs[LAUNCHER].restart_policy:
            specs[LAUNCHER] = specs[LAUNCHER].model_copy(update={"restart_policy": "OnFailure"})
        if WORKER in specs and specs[WORKER].replicas is None:
            specs[WORKER] = specs[WORKER].model_copy(update={"replicas": 0})
        return specs

    def default_run_policy(self, job: MPIJob) -> RunPolicyDefaults | None:
        if not uses_ssh(job):
            return None
        templates = (job.replica_specs[r].template for r in self.roles if r in job.replica_specs)
        classes = ((each.get("spec") or {}).get("priorityClassName") for each in templates)
        gang = SchedulingPolicy(
            queue=job.metadata.annotations.get(VOLCANO_QUEUE),
            priority_class=next(filter(None, classes), None),
        )
        return RunPolicyDefaults(backoff_limit=_SSH_BACKOFF_LIMIT, scheduling_policy=gang)

    def traits(self, job: MPIJob, role: str) -> RoleTraits:
        if role != LAUNCHER:
            return RoleTraits(
                is_daemon=True,
                stops_at_success=True,
                always_retried=uses_ssh(job) or spec.is_elastic(job),
            )
        return RoleTraits(
            keeps_log=True,
            always_retried=uses_ssh(job),
            needs=(WORKER,),
            created_when_ready=job.spec.launcher_creation_policy == "WaitForWorkersReady",
        )

    def services(self, job: MPIJob) -> Services:
        return "Shared" if uses_ssh(job) else "None"

    def is_ours(self, job: MPIJob) -> bool:
        return super().is_ours(job) or job.run_policy.managed_by == MANAGED_BY_MPI_OPERATOR

    def operator_name(self, job: Resolved) -> str:
        return "mpi-operator" if uses_ssh(job.stored) else self.controller_name

    def describe_launch(self, job: Resolved) -> Launch:
        stored, over_ssh = job.stored, uses_ssh(job.stored)
        domain = ".".join(filter(None, (job.name, job.namespace, "svc", self.cluster_domain)))
        return Launch.of(
            job,
            LAUNCHER,
            WORKER,
            host_roles=(LAUNCHER, WORKER) if spec.launcher_is_host(stored) else (WORKER,),
            slots=stored.spec.slots_per_worker or 1,
            dns_suffix=f".{domain}" if over_ssh else "",
            volume=CONFIG_VOLUME,
            key_volume=KEY_VOLUME,
            secret=ssh.secret_name(job, "ssh") if over_ssh else None,
            implementation=(stored.spec.mpi_implementation if over_ssh else None) or "OpenMPI",
            waits_by_default=not spec.is_elastic(stored),
        )

    def _launch(self, job: Resolved) -> Launch:
        return launch_of(job) or self.describe_launch(job)

    def env(self, job: Resolved, replica: Replica) -> Environment:
        env = {"K_MPI_JOB_ROLE": replica.role.label} if uses_ssh(job.stored) else {}
        if replica.role.name != LAUNCHER:
            return env
        launch, declared = self._launch(job), replica.role.variables
        if launch.over_ssh:
            env |= ssh.launcher_variables(launch, declared)
        else:
            env |= kubectl_exec.launcher_variables(declared)
        return env if launch.launcher_is_host else env | _NO_GPUS

    def init_containers(self, job: Resolved, replica: Replica) -> Sequence[Json]:
        if replica.role.name != LAUNCHER:
            return ()
        launch = self._launch(job)
        containers = [wait.container(launch, replica.role)] if launch.waits else []
        if not launch.over_ssh:
            containers.append(kubectl_exec.delivery_container(job, self._kubectl_image))
        return containers

    def complete_pod(self, job: Resolved, replica: Replica, pod: Json) -> None:
        launch = self._launch(job)
        files = hosts.files(launch, {}) if replica.role.name == LAUNCHER else {}
        if launch.over_ssh:
            _as_under_mpi_operator(job, replica, pod)
            ssh.add_search_domain(job, pod, self.cluster_domain)
            ssh.redirect_secret(launch, pod, f"{job.name}-ssh")
            ssh.mount_keys(launch, pod, replica.role, job.stored.spec.ssh_auth_mount_path)
        else:
            kubectl_exec.complete_pod(job, replica, pod)
            # Open MPI's daemon on a worker does not start unless it finds the agent too.
            files[kubectl_exec.AGENT] = kubectl_exec.agent_script(job)
        if files:
            mount_files(pod, replica.role, launch.volume, files)

    def is_running(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        """Over SSH the workers must run too, since Kueue takes this for "all pods are ready"."""
        roles = tally.values() if uses_ssh(job.stored) else ()
        all_came_up = all(each.active + len(each.succeeded) >= each.wanted for each in roles)
        return all_came_up and super().is_running(job, tally)

    def has_succeeded(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        return LAUNCHER in tally and tally[LAUNCHER].done

    def elasticity(self, job: Resolved) -> Elasticity | None:
        if WORKER in job.roles and spec.is_elastic(job.stored):
            return Elasticity(WORKER, least=1, most=MAX_REPLICAS, quorum=job.size)
        return None

    def obstacle(self, job: Resolved) -> str | None:
        if LAUNCHER not in job.roles or job.roles[LAUNCHER].replicas != 1:
            return "an MPIJob needs a Launcher role with one replica"
        if unknown := sorted(job.roles.keys() - set(self.roles)):
            return f"the role {unknown[0]} is neither Launcher nor Worker"
        return job.roles[LAUNCHER].obstacle

    def blocker(self, job: Resolved) -> Waiting | None:
        if spec.was_started_by_mpi_operator(job.stored):
            message = (
                f"mpi-operator started this job, and its launcher belongs to the batch Job "
                f"{job.pod_name(LAUNCHER, 0)}. Let that finish, or delete it and then suspend and "
                "resume this job to start it again"
            )
            return Waiting(reason=WaitingReason.NAME_TAKEN, message=message)
        problem = next(self._launch(job).problems(job), None) if job.roles else None
        return Waiting(reason=WaitingReason.INVALID_SPEC, message=problem) if problem else None

    def warnings(self, job: Resolved) -> Iterator[Event]:
        stored = job.stored
        if (kept := spec.transport(stored)) != stored.spec.transport:
            message = f"spec.transport has changed, but the job keeps {kept}: create it again"
            yield Event("TransportKept", message, warning=True)
        if WORKER in stored.replica_specs and stored.replica_specs[WORKER].replicas is None:
            message = "The Worker role sets no replicas, so the job has no workers"
            yield Event("NoWorkers", message, warning=True)
        volumes = (v for role in job.roles.values() for v in role.pod_spec.get("volumes") or ())
        if any((v.get("configMap") or {}).get("name") == f"{job.name}-config" for v in volumes):
            message = (
                f"The ConfigMap {job.name}-config is not created: the launcher has the hostfile "
                "in the volume mpi-job-config, which any of its containers can mount"
            )
            yield Event("NoConfigMap", message, warning=True)

    def message(self, job: Resolved, condition: str, failed: str = "") -> str:
        if failed or uses_ssh(job.stored):
            return super().message(job, condition, failed)
        state = "running" if condition == "Running" else "successfully completed"
        return f"{self.name} {job.name} is {state}."

    def present(self, job: Resolved, status: JobStatus) -> JobStatus:
        if spec.was_started_by_mpi_operator(job.stored) and not status.holds("Suspended"):
            return status
        return status.model_copy(update={"transport": spec.transport(job.stored)})


def _as_under_mpi_operator(job: Resolved, replica: Replica, pod: Json) -> None:
    """Give a pod the labels that Kueue selects on, and a worker with no command sshd."""
    labels, main = pod["metadata"]["labels"], pod["spec"]["containers"][0]
    labels[JOB_ROLE] = replica.role.label
    if replica.role.name == LAUNCHER:  # Selectors for its batch Job keep working.
        labels["job-name"] = labels["batch.kubernetes.io/job-name"] = replica.name
        return
    labels[REPLICA_INDEX] = str(replica.index + spec.launcher_is_host(job.stored))
    if not (main.get("command") or main.get("args")):
        main["command"] = ["/usr/sbin/sshd", "-De"]
