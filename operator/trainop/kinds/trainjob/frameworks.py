"""The variables of the torch, jax and xgboost policies."""

from trainop.jobs import Environment
from trainop.kinds.trainjob.patches import Json
from trainop.kinds.trainjob.steps import cpus, gpus
from trainop_api.trainer.job import Trainer
from trainop_api.trainer.runtime import MLPolicy, TorchPolicy

PORT = 29500
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
INDEX = {"fieldRef": {"fieldPath": f"metadata.annotations['{COMPLETION_INDEX}']"}}


def variables(policy: MLPolicy, trainer: Trainer, node: Json, size: int, head: str) -> Environment:
    """Return the variables of the trainer's container `node`, whose first pod is at `head`."""
    if policy.torch:
        return {
            "PET_NNODES": str(size),
            "PET_NPROC_PER_NODE": processes_per_node(policy.torch, trainer, node),
            "PET_NODE_RANK": INDEX,
            "PET_MASTER_ADDR": head,
            "PET_MASTER_PORT": str(PORT),
        }
    if policy.jax:
        return {
            "JAX_NUM_PROCESSES": str(size),
            "JAX_PROCESS_ID": INDEX,
            "JAX_COORDINATOR_ADDRESS": f"{head}:{PORT}",
        }
    if policy.xgboost:
        return {
            "DMLC_TRACKER_URI": head,
            "DMLC_TRACKER_PORT": str(PORT),
            "DMLC_TASK_ID": INDEX,
            "DMLC_NUM_WORKER": str(size * max(gpus(node), 1)),
        }
    return {}


def processes_per_node(policy: TorchPolicy, trainer: Trainer, node: Json) -> str:
    """Return torchrun's count. With no GPU, its `auto` would count every core of the machine."""
    asked = str(trainer.num_proc_per_node or policy.num_proc_per_node or "auto")
    if asked == "cpu" or (asked == "auto" and not gpus(node)):
        return str(max(cpus(node), 1))
    return asked
