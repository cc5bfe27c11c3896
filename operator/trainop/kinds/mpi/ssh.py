"""What the pods of an MPIJob get in order to reach each other over SSH, as under mpi-operator."""

import re

from trainop.jobs import Replica
from trainop.jobs.model.labels import JOB_ROLE, REPLICA_INDEX, SSH_SECRET
from trainop.kinds.mpi import spec
from trainop.kinds.mpi.hosts import HOSTFILE_PATH
from trainop.kinds.mpi.spec import LAUNCHER, Resolved
from trainop.kinds.mpi.volumes import Json, mount

KEY_VOLUME = "ssh-auth"
PRIVATE_KEY, PUBLIC_KEY = "ssh-privatekey", "ssh-publickey"

_ROOTS_FOLDER = "/root/.ssh"
_KEY_FILES = {"id_rsa": PRIVATE_KEY, "id_rsa.pub": PUBLIC_KEY, "authorized_keys": PUBLIC_KEY}
_RETRYING = "-o ConnectionAttempts=10"
_SECRET_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def secret_name(job: Resolved) -> str:
    """Return the name of the Secret with the job's keys.

    The operator cannot read Secrets. So its own has a part of the job's UID in its name, which
    tells it from that of a deleted job that the garbage collector is about to remove.
    """
    start_of_uid = job.stored.metadata.uid[:8] or "xxxxxxxx"
    return job.annotations.get(SSH_SECRET, f"{job.name}-ssh-{start_of_uid}")


def secret_problem(job: Resolved) -> str | None:
    if _SECRET_NAME.fullmatch(name := secret_name(job)):
        return None
    return f"the annotation {SSH_SECRET} is {name[:100]!r}, which is not the name of a Secret"


def launcher_variables(job: Resolved) -> dict[str, str]:
    """Return the variables that point the job's MPI at the hostfile."""
    slots = str(spec.slots(job.stored))
    match spec.implementation(job.stored):
        case "Intel":
            return {
                "I_MPI_HYDRA_HOST_FILE": HOSTFILE_PATH,
                "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": _RETRYING,
                "I_MPI_PERHOST": slots,
            }
        case "MPICH":
            return {"HYDRA_HOST_FILE": HOSTFILE_PATH, "HYDRA_LAUNCH_EXTRA_ARGS": _RETRYING}
    return {
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_default_hostfile": HOSTFILE_PATH,
        "OMPI_MCA_plm_rsh_args": _RETRYING,
        "OMPI_MCA_orte_set_default_slots": slots,
    }


def launcher_defaults(job: Resolved) -> dict[str, str]:
    """Return the variables that the template may override: those that Open MPI 5 reads."""
    if spec.implementation(job.stored) != "OpenMPI":
        return {}
    return {
        "PRTE_MCA_prte_default_hostfile": HOSTFILE_PATH,
        "PRTE_MCA_prte_set_default_slots": str(spec.slots(job.stored)),
        "PRTE_MCA_plm_ssh_args": _RETRYING,
        # With full names, mpirun does not find itself in the hostfile.
        "PRTE_MCA_prte_keep_fqdn_hostnames": str(not spec.launcher_is_host(job.stored)).lower(),
    }


def complete_pod(job: Resolved, replica: Replica, pod: Json, domain: str) -> None:
    """Give a pod the keys, its peers' search domain, and the labels that Kueue selects on."""
    labels, pod_spec = pod["metadata"]["labels"], pod["spec"]
    labels[JOB_ROLE] = replica.role.label
    if replica.role.name == LAUNCHER:  # Selectors for mpi-operator's batch Job keep working.
        labels["job-name"] = labels["batch.kubernetes.io/job-name"] = replica.name
    else:
        labels[REPLICA_INDEX] = str(replica.index + spec.launcher_is_host(job.stored))
        if not ((main := pod_spec["containers"][0]).get("command") or main.get("args")):
            main["command"] = ["/usr/sbin/sshd", "-De"]

    dns = pod_spec.get("dnsConfig") or {}
    search = f"{job.name}.{job.namespace}.svc.{domain or 'cluster.local'}"
    pod_spec["dnsConfig"] = {
        **dns,
        "searches": [*dict.fromkeys([*dns.get("searches", ()), search])],
    }

    folder = job.stored.spec.ssh_auth_mount_path or _ROOTS_FOLDER
    items = [{"key": key, "path": path} for path, key in _KEY_FILES.items()]
    mode = {"defaultMode": 0o600} if folder == _ROOTS_FOLDER else {}
    pod_spec["volumes"] = [_with_our_secret(job, each) for each in pod_spec.get("volumes") or ()]
    mount(
        pod,
        KEY_VOLUME,
        folder,
        {"secret": {"secretName": secret_name(job), "items": items, **mode}},
    )


def _with_our_secret(job: Resolved, volume: Json) -> Json:
    """Redirect a volume of the template that names the Secret as mpi-operator did."""
    if (source := volume.get("secret")) and source.get("secretName") == f"{job.name}-ssh":
        return {**volume, "secret": {**source, "secretName": secret_name(job)}}
    return volume
