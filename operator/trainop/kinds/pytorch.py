"""PyTorchJob: an optional Master and its Workers, in a fixed or an elastic process group."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kubeloop import Event
from trainop.jobs import Blueprint, Elasticity, Environment, Kind, Replica, Tally
from trainop.kinds.master_wait import CONTAINER, MasterWait
from trainop_api import ElasticPolicy, PyTorchJob

WAIT_FOR_MASTER = "trainop/wait-for-master"

Job = Blueprint[PyTorchJob]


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

    def env(self, job: Job, replica: Replica) -> Environment:
        spec = job.stored.spec
        elastic = spec.elastic_policy
        env = {"PYTHONUNBUFFERED": "1"}
        if "Master" in job.roles:
            env |= _group_env(job, replica)
        elif elastic is None:
            env |= _leaderless_env(job, replica)
        if spec.nproc_per_node is not None:
            env["PET_NPROC_PER_NODE"] = spec.nproc_per_node
        elif elastic is None or elastic.n_proc_per_node is None:
            env["PET_NPROC_PER_NODE"] = "auto"
        return env | (
            {"PET_NNODES": str(job.size)} if elastic is None else _elastic_env(job, elastic)
        )

    def init_containers(self, job: Job, replica: Replica) -> Sequence[dict[str, Any]]:
        if "Master" not in job.roles or replica.role.name != "Worker":
            return ()
        on_template = (replica.role.template.get("metadata") or {}).get("annotations") or {}
        annotations = {**job.stored.metadata.annotations, **on_template}
        if annotations.get(WAIT_FOR_MASTER, "").lower() == "false":
            return ()
        return self._master_wait.containers(job.host("Master", 0), replica.role.pod_spec)

    def has_succeeded(self, job: Job, tally: Mapping[str, Tally]) -> bool:
        if job.elasticity and "Master" not in job.roles:
            return bool(tally["Worker"].succeeded)
        return super().has_succeeded(job, tally)

    def elasticity(self, job: Job) -> Elasticity | None:
        elastic = job.stored.spec.elastic_policy
        if elastic is None or "Worker" not in job.roles:
            return None
        workers = job.roles["Worker"].replicas
        least, most = _bounds(elastic, workers)
        quorum = _bounds(elastic, job.size)[0]
        return Elasticity("Worker", least, most, quorum, elastic.metrics, others=job.size - workers)

    def obstacle(self, job: Job) -> str | None:
        if job.stored.spec.elastic_policy is not None and "Worker" not in job.roles:
            return "a job with an elasticPolicy needs a Worker role"
        return None

    def warnings(self, job: Job) -> Iterator[Event]:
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


def _group_env(job: Job, replica: Replica) -> dict[str, str]:
    address, port = job.host("Master", 0), str(job.roles["Master"].port)
    rank = str(replica.index + (replica.role.name != "Master"))
    processes = 1
    with suppress(ValueError):
        processes = int(job.stored.spec.nproc_per_node or "")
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


def _leaderless_env(job: Job, replica: Replica) -> dict[str, str]:
    """Let `torchrun` meet at worker 0. RANK and WORLD_SIZE would bind independent workers."""
    env = {
        "PET_MASTER_PORT": str(replica.role.port),
        "PET_MASTER_ADDR": job.host(replica.role.name, 0),
        "PET_NODE_RANK": str(replica.index),
    }
    own = replica.role.variables
    return {name: value for name, value in env.items() if name not in own}


def _elastic_env(job: Job, elastic: ElasticPolicy) -> dict[str, str]:
    host = elastic.rdzv_host or job.host("Worker", 0)
    port = job.roles["Worker"].port if elastic.rdzv_port is None else elastic.rdzv_port
    conf = ",".join(f"{each.key or ''}={each.value or ''}" for each in elastic.rdzv_conf or ())
    env = {
        "PET_RDZV_ENDPOINT": f"{host}:{port}",
        "PET_RDZV_BACKEND": elastic.rdzv_backend or "c10d",
        "PET_NNODES": "{}:{}".format(*_bounds(elastic, job.size)),
        "PET_MAX_RESTARTS": elastic.max_restarts,
        "PET_NPROC_PER_NODE": elastic.n_proc_per_node,
        "PET_RDZV_ID": elastic.rdzv_id,
        "PET_RDZV_CONF": conf or None,
        "PET_STANDALONE": "1" if elastic.standalone else None,
    }
    return {name: str(value) for name, value in env.items() if value is not None}
