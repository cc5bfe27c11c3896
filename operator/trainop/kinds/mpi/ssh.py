"""What a launcher and its workers get in order to reach each other over SSH."""

from collections.abc import Collection, Mapping

from trainop.jobs import ResolvedJob, Role
from trainop.jobs.model.labels import SSH_SECRET
from trainop.kinds.mpi.hosts import HOSTFILE_PATH
from trainop.kinds.mpi.launch import Launch
from trainop.kinds.mpi.volumes import Json, mount

PRIVATE_KEY, PUBLIC_KEY = "ssh-privatekey", "ssh-publickey"
ROOTS_FOLDER = "/root/.ssh"

_KEY_FILES = {"id_rsa": PRIVATE_KEY, "id_rsa.pub": PUBLIC_KEY, "authorized_keys": PUBLIC_KEY}
_RETRYING = "-o ConnectionAttempts=10"


def secret_name(job: ResolvedJob, suffix: str) -> str:
    """Return the name of the Secret with the job's keys.

    The operator cannot read Secrets. So its own has a part of the job's UID in its name, which
    tells it from that of a deleted job that the garbage collector is about to remove.
    """
    start_of_uid = job.stored.metadata.uid[:8] or "xxxxxxxx"
    return job.annotations.get(SSH_SECRET, f"{job.name}-{suffix}-{start_of_uid}")


def open_mpi_variables(slots: int) -> dict[str, str]:
    """Return the variables that Open MPI reads up to version 4."""
    return {
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_default_hostfile": HOSTFILE_PATH,
        "OMPI_MCA_plm_rsh_args": _RETRYING,
        "OMPI_MCA_orte_set_default_slots": str(slots),
    }


def launcher_variables(launch: Launch, declared: Collection[str]) -> dict[str, str]:
    """Return the variables that point the job's MPI at the hostfile.

    Those of Open MPI 5 give way to the `declared` ones, since no other operator sets them.
    """
    if launch.implementation == "Intel":
        return {
            "I_MPI_HYDRA_HOST_FILE": HOSTFILE_PATH,
            "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": _RETRYING,
            "I_MPI_PERHOST": str(launch.slots),
        }
    if launch.implementation == "MPICH":
        return {"HYDRA_HOST_FILE": HOSTFILE_PATH, "HYDRA_LAUNCH_EXTRA_ARGS": _RETRYING}
    newer = {
        "PRTE_MCA_prte_default_hostfile": HOSTFILE_PATH,
        "PRTE_MCA_prte_set_default_slots": str(launch.slots),
        "PRTE_MCA_plm_ssh_args": _RETRYING,
        # With full names, mpirun does not find itself in the hostfile.
        "PRTE_MCA_prte_keep_fqdn_hostnames": str(not launch.launcher_is_host).lower(),
    }
    return open_mpi_variables(launch.slots) | {k: v for k, v in newer.items() if k not in declared}


def add_search_domain(job: ResolvedJob, pod: Json, cluster_domain: str) -> None:
    """Let a pod reach its peers by their bare names, as MPI does."""
    dns = pod["spec"].get("dnsConfig") or {}
    ours = f"{job.name}.{job.namespace}.svc.{cluster_domain or 'cluster.local'}"
    searches = dict.fromkeys([*dns.get("searches", ()), ours])
    pod["spec"]["dnsConfig"] = {**dns, "searches": list(searches)}


def mount_keys(
    launch: Launch,
    pod: Json,
    role: Role,
    folder: str | None,
    modes: Mapping[str, int] | None = None,
) -> None:
    """Mount the job's keys. In root's folder only root may read them, as ssh demands."""
    folder, source = folder or ROOTS_FOLDER, {"secretName": launch.secret}
    items: list[Json] = [{"key": key, "path": path} for path, key in _KEY_FILES.items()]
    if folder == ROOTS_FOLDER:
        secret = {**source, "items": items, "defaultMode": 0o600}
    else:
        with_modes = [each | {"mode": modes[each["path"]]} for each in items] if modes else items
        secret = {**source, "items": with_modes}
    mount(pod, role, launch.key_volume, folder, {"secret": secret})


def redirect_secret(launch: Launch, pod: Json, old_name: str) -> None:
    """Point at the job's Secret any volume that names it as another operator did."""
    pod["spec"]["volumes"] = [
        {**volume, "secret": {**source, "secretName": launch.secret}}
        if (source := volume.get("secret")) and source.get("secretName") == old_name
        else volume
        for volume in pod["spec"].get("volumes") or ()
    ]
