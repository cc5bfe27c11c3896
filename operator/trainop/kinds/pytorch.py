"""PyTorchJob: an optional Master and its Workers, in a fixed or an elastic process group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kubeloop import Event
from trainop.jobs import Elasticity, Environment, Kind, Replica, ResolvedJob, Tally
from trainop.jobs.model.labels import MEET_AT_WORKER_0, WAIT_FOR_MASTER
from trainop.kinds.master_wait import CONTAINER, MasterWait
from trainop.kinds.pytorch_warnings import process_warnings, processes_per_node
from trainop.kinds.torch_command import TorchCommand
from trainop_api import ElasticPolicy, PyTorchJob

Resolved = ResolvedJob[PyTorchJob]


class PyTorch(Kind[PyTorchJob]):
    model = PyTorchJob
    framework = "pytorch"
    roles = ("Master", "Worker")
    container = "pytorch"
    port = ("pytorchjob-port", 23456)
    restart_policy = "OnFailure"
    waits_for_leader = CONTAINER

    def __init__(self, master_wait: MasterWait | None = None) -> None:
        self._master_wait = master_wait or MasterWait()

    def on_openshift(self) -> "PyTorch":
        """Return this kind for a cluster that gives each pod its user ID."""
        return PyTorch(replace(self._master_wait, cluster_assigns_uids=True))

    def env(self, job: Resolved, replica: Replica) -> Environment:
        spec = job.stored.spec
        elastic = spec.elastic_policy
        env = {"PYTHONUNBUFFERED": "1"}
        if "Master" in job.roles:
            env |= _group_env(job, replica)
        elif elastic is None:
            env |= _masterless_env(job, replica)
        if spec.nproc_per_node is not None:
            env["PET_NPROC_PER_NODE"] = spec.nproc_per_node
        elif elastic is None or elastic.n_proc_per_node is None:
            env["PET_NPROC_PER_NODE"] = "auto"
        if elastic is None:
            return env | {"PET_NNODES": str(job.size)}
        return {**env, **_elastic_env(job, replica, elastic), **_local_address(job, replica)}

    def init_containers(self, job: Resolved, replica: Replica) -> Sequence[dict[str, Any]]:
        if "Master" not in job.roles or replica.role.name != "Worker":
            return ()
        role = replica.role
        annotations = {**job.stored.metadata.annotations, **role.annotations}
        if annotations.get(WAIT_FOR_MASTER, "").lower() == "false":
            return ()
        return self._master_wait.containers(
            job.host("Master", 0), role.pod_spec, role.main_container
        )

    def has_succeeded(self, job: Resolved, tally: Mapping[str, Tally]) -> bool:
        if job.elasticity and "Master" not in job.roles:
            return bool(tally["Worker"].succeeded)
        return super().has_succeeded(job, tally)

    def elasticity(self, job: Resolved) -> Elasticity | None:
        elastic = job.stored.spec.elastic_policy
        if elastic is None or "Worker" not in job.roles:
            return None
        workers = job.roles["Worker"].replicas
        least, most = _bounds(elastic, workers)
        quorum = _bounds(elastic, job.size)[0]
        stated = elastic.min_replicas is not None or elastic.max_replicas is not None
        others = job.size - workers if stated else 0
        return Elasticity("Worker", least, most, quorum, elastic.metrics, others=others)

    def obstacle(self, job: Resolved) -> str | None:
        if job.stored.spec.elastic_policy is not None and "Worker" not in job.roles:
            return "a job with an elasticPolicy needs a Worker role"
        return None

    def warnings(self, job: Resolved) -> Iterator[Event]:
        yield from process_warnings(job)
        elastic = job.stored.spec.elastic_policy
        if elastic is None:
            return
        if elastic.n_proc_per_node is not None:
            message = "spec.elasticPolicy.nProcPerNode is deprecated, use spec.nprocPerNode instead"
            yield Event("DeprecatedField", message, warning=True)
        least, most = _bounds(elastic, job.size)
        if not least <= job.size <= most:
            message = (
                f"elasticPolicy admits {least} to {most} nodes, a Master included, "
                f"but the job has {job.size}"
            )
            yield Event("ReplicasOutsideBounds", message, warning=True)


def _bounds(elastic: ElasticPolicy, default: int) -> tuple[int, int]:
    given = [each for each in (elastic.min_replicas, elastic.max_replicas) if each is not None]
    return (given[0], given[-1]) if given else (default, default)


def _group_env(job: Resolved, replica: Replica) -> dict[str, str]:
    address, port = job.host("Master", 0), str(job.roles["Master"].port)
    rank = str(replica.index + (replica.role.name != "Master"))
    processes = processes_per_node(job) or 1
    # WORLD_SIZE counts processes while RANK counts pods. Existing scripts rely on both.
    return {
        "MASTER_PORT": port,
        "PET_MASTER_PORT": port,
        "MASTER_ADDR": address,
        "PET_MASTER_ADDR": address,
        "WORLD_SIZE": str(job.size * processes),
        "RANK": rank,
        "PET_NODE_RANK": rank,
    }


def _masterless_env(job: Resolved, replica: Replica) -> dict[str, str]:
    """Return variables that point `torchrun` at worker 0, unless the workers are independent.

    RANK and WORLD_SIZE are left out, since a plain script would then try to join a process group.
    """
    meet = job.stored.metadata.annotations.get(MEET_AT_WORKER_0, "").lower()
    single_node = TorchCommand.of(replica.role.main_container).is_single_node
    if meet == "false" or (single_node and meet != "true"):
        return {}
    env = {
        "PET_MASTER_PORT": str(replica.role.port),
        "PET_MASTER_ADDR": job.host(replica.role.name, 0),
        "PET_NODE_RANK": str(replica.index),
    }
    own = replica.role.variables
    return {name: value for name, value in env.items() if name not in own}


def _local_address(job: Resolved, replica: Replica) -> Environment:
    """Make torchrun advertise the pod's IP, if peers cannot resolve its host name."""
    spec = replica.role.pod_spec
    renamed = spec.get("hostNetwork") or (spec.get("hostname") and not job.shares_service)
    if not renamed or "PET_LOCAL_ADDR" in replica.role.variables:
        return {}
    return {"PET_LOCAL_ADDR": {"fieldRef": {"fieldPath": "status.podIP"}}}


def _rendezvous_options(replica: Replica, elastic: ElasticPolicy) -> str:
    """Return the value of `PET_RDZV_CONF`, with `is_host=1` added for worker 0.

    Without it, torchrun asks DNS whether it is the host, and the name may not resolve yet.
    """
    options = [(each.key or "", each.value or "") for each in elastic.rdzv_conf or ()]
    is_host = (
        (replica.role.name, replica.index) == ("Worker", 0)
        and not (elastic.rdzv_host or elastic.standalone)
        and (elastic.rdzv_backend or "c10d") == "c10d"
        and "is_host" not in dict(options)
        and (options or "PET_RDZV_CONF" not in replica.role.variables)
    )
    return ",".join(f"{k}={v}" for k, v in [*options, *([("is_host", "1")] if is_host else ())])


def _elastic_env(job: Resolved, replica: Replica, elastic: ElasticPolicy) -> dict[str, str]:
    host = elastic.rdzv_host or job.host("Worker", 0)
    port = job.roles["Worker"].port if elastic.rdzv_port is None else elastic.rdzv_port
    env = {
        "PET_RDZV_ENDPOINT": f"{host}:{port}",
        "PET_RDZV_BACKEND": elastic.rdzv_backend or "c10d",
        "PET_NNODES": "{}:{}".format(*_bounds(elastic, job.size)),
        "PET_MAX_RESTARTS": elastic.max_restarts,
        "PET_NPROC_PER_NODE": elastic.n_proc_per_node,
        "PET_RDZV_ID": elastic.rdzv_id,
        "PET_RDZV_CONF": _rendezvous_options(replica, elastic) or None,
        "PET_STANDALONE": "1" if elastic.standalone else None,
    }
    return {name: str(value) for name, value in env.items() if value is not None}
