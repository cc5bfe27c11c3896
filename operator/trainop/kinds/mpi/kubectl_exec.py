"""What an MPIJob gets in order to launch through `kubectl exec`, as under Training Operator."""

import shlex
from collections.abc import Collection

from trainop.jobs import Replica
from trainop.kinds.mpi import spec
from trainop.kinds.mpi.hosts import HOSTFILE_PATH
from trainop.kinds.mpi.spec import LAUNCHER, WORKER, Resolved
from trainop.kinds.mpi.volumes import CONFIG_FOLDER, CONFIG_VOLUME, Json, mount

DELIVERY_CONTAINER = "kubectl-delivery"
KUBECTL_VOLUME = "mpi-job-kubectl"
AGENT = "kubexec.sh"

_AGENT_PATH = f"{CONFIG_FOLDER}/{AGENT}"
_KUBECTL_FOLDER = "/opt/kube"
_RBAC = "rbac.authorization.k8s.io"

_VARIABLES = {
    "OMPI_MCA_plm_rsh_agent": _AGENT_PATH,
    "OMPI_MCA_orte_default_hostfile": HOSTFILE_PATH,
}
_UNLESS_DECLARED = {
    "I_MPI_HYDRA_BOOTSTRAP": "rsh",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC": _AGENT_PATH,
    "PRTE_MCA_plm_ssh_agent": _AGENT_PATH,
    "PRTE_MCA_prte_default_hostfile": HOSTFILE_PATH,
}


def launcher_variables(declared: Collection[str]) -> dict[str, str]:
    """Return the variables that have MPI call the agent."""
    return _VARIABLES | {k: v for k, v in _UNLESS_DECLARED.items() if k not in declared}


def agent_script(job: Resolved) -> str:
    """Return the script that MPI calls in place of ssh, with a pod's name and a command."""
    container = job.stored.spec.main_container
    option = f" {shlex.quote(f'--container={container}')}" if container else ""
    run = f'exec {_KUBECTL_FOLDER}/kubectl exec "$pod"{option} -- /bin/sh -c "$*"'
    return f"#!/bin/sh\npod=$1\nshift\n{run}\n"


def delivery_container(job: Resolved, image: str) -> Json:
    """Return the init container that copies kubectl into the launcher."""
    resources = {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}
    return {
        "name": DELIVERY_CONTAINER,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "env": [
            {"name": "TARGET_DIR", "value": _KUBECTL_FOLDER},
            {"name": "NAMESPACE", "value": job.namespace},
        ],
        "resources": {"requests": dict(resources), "limits": resources},
        "volumeMounts": [
            {"name": KUBECTL_VOLUME, "mountPath": _KUBECTL_FOLDER},
            {"name": CONFIG_VOLUME, "mountPath": CONFIG_FOLDER},
        ],
    }


def complete_pod(job: Resolved, replica: Replica, pod: Json) -> None:
    """Give the launcher its account and room for kubectl, and a worker something to wait in."""
    main = pod["spec"]["containers"][0]
    if replica.role.name == LAUNCHER:
        pod["spec"]["serviceAccountName"] = own_account(job) or replica.name
        mount(pod, replica.role, KUBECTL_VOLUME, _KUBECTL_FOLDER, {"emptyDir": {}})
    elif not main.get("command"):
        main["command"], main["args"] = ["sleep"], ["365d"]


def own_account(job: Resolved) -> str | None:
    """Return the ServiceAccount that the launcher's template names, if it names one."""
    name: str | None = job.roles[LAUNCHER].pod_spec.get("serviceAccountName")
    return name or None


def access(job: Resolved) -> tuple[Json, Json, Json]:
    """Return the launcher's ServiceAccount, Role and RoleBinding, without their owner."""
    name = job.pod_name(LAUNCHER, 0)
    account = own_account(job) or name
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}]
    # A rule with no names would allow every pod of the namespace.
    if workers := [job.pod_name(WORKER, index) for index in range(spec.worker_count(job))]:
        exec_into = {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}
        rules.append({**exec_into, "resourceNames": workers})
    metadata = {"name": name, "labels": {"app": job.name}}
    binding = {
        "metadata": metadata,
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": job.namespace}],
    }
    return (
        {"metadata": {**metadata, "name": account}},
        {"metadata": metadata, "rules": rules},
        binding,
    )
