"""The runtimes that we ship, under the names by which Trainer's SDK and examples ask for them."""

from collections.abc import Sequence

from trainop.kinds.trainjob.patches import Json
from trainop.kinds.trainjob.steps import ANCESTOR, INITIALIZERS, LAUNCHER, NODE, TRAINER
from trainop_api.trainer.fields import GROUP, VERSION

TRAINER_VERSION = "v2.3.0"
"""The release of Kubeflow Trainer whose API and images these follow."""

_TORCH_IMAGE = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"
_MPI_HOME, _MPI_USER = "/home/mpiuser", 1000
_CLAIM, _WORKSPACE = "initializer", "/workspace"
_LLAMA_TOKENIZER = [f"tokenizer.path={_WORKSPACE}/model/original/tokenizer.model"]
_QWEN_TOKENIZER = [
    f"tokenizer.path={_WORKSPACE}/model/vocab.json",
    f"tokenizer.merges_file={_WORKSPACE}/model/merges.txt",
]


def shipped() -> list[Json]:
    """Return the manifests of all the ClusterTrainingRuntimes."""
    gang = _one_step("torch", _TORCH_IMAGE, name="torch-distributed-gang")
    gang["spec"]["runPolicy"] = {"failurePolicy": {"restartScope": "Gang"}}
    return [
        _one_step("torch", _TORCH_IMAGE),
        gang,
        _one_step("jax", "nvcr.io/nvidia/jax:25.10-py3"),
        _one_step("xgboost", _image("xgboost-runtime")),
        _over_mpi("deepspeed"),
        _over_mpi("mlx"),
        _torchtune(
            "llama3.2-1b", "llama3_2/1B", "meta-llama/Llama-3.2-1B-Instruct", _LLAMA_TOKENIZER
        ),
        _torchtune(
            "llama3.2-3b", "llama3_2/3B", "meta-llama/Llama-3.2-3B-Instruct", _LLAMA_TOKENIZER
        ),
        _torchtune("qwen2.5-1.5b", "qwen2_5/1.5B", "Qwen/Qwen2.5-1.5B-Instruct", _QWEN_TOKENIZER),
    ]


def sdk_config_map() -> Json:
    """Return the ConfigMap in which the SDK looks for a version, and without which it warns."""
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "kubeflow-trainer-public", "namespace": "kubeflow-system"},
        "data": {"kubeflow_trainer_version": TRAINER_VERSION},
    }


def _image(name: str) -> str:
    return f"ghcr.io/kubeflow/trainer/{name}:{TRAINER_VERSION}"


def _runtime(name: str, framework: str, policy: Json, steps: list[Json], **jobset: object) -> Json:
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": "ClusterTrainingRuntime",
        "metadata": {"name": name, "labels": {f"{GROUP}/framework": framework}},
        "spec": {
            "mlPolicy": {"numNodes": 1, **policy},
            "template": {"spec": {**jobset, "replicatedJobs": steps}},
        },
    }


def _step(
    name: str, ancestor: str | None, container: Json, waits: Json | None = None, **pod: Json
) -> Json:
    labelled = {"metadata": {"labels": {ANCESTOR: ancestor}}} if ancestor else {}
    depends = [{"name": step, "status": status} for step, status in (waits or {}).items()]
    spec = {"template": {"spec": {**pod, "containers": [container]}}}
    return {
        "name": name,
        **({"dependsOn": depends} if depends else {}),
        "template": {**labelled, "spec": spec},
    }


def _one_step(framework: str, image: str, name: str = "") -> Json:
    steps = [_step(NODE, TRAINER, {"name": NODE, "image": image})]
    return _runtime(name or f"{framework}-distributed", framework, {framework: {}}, steps)


def _over_mpi(framework: str) -> Json:
    def node() -> Json:
        image = _image(f"{framework}-runtime")
        return {"name": NODE, "image": image, "securityContext": {"runAsUser": _MPI_USER}}

    sshd = {
        "command": ["/usr/sbin/sshd"],
        "args": ["-De", "-f", f"{_MPI_HOME}/.sshd_config"],
        "readinessProbe": {"tcpSocket": {"port": 2222}, "periodSeconds": 2},
    }
    steps = [
        _step(NODE, None, node() | sshd, securityContext={"fsGroup": _MPI_USER}),
        _step(LAUNCHER, TRAINER, node(), {NODE: "Ready"}, securityContext={"fsGroup": _MPI_USER}),
    ]
    policy = {"mpi": {"sshAuthMountPath": f"{_MPI_HOME}/.ssh", "runLauncherAsNode": True}}
    ends = {"operator": "All", "targetReplicatedJobs": [LAUNCHER]}
    return _runtime(f"{framework}-distributed", framework, policy, steps, successPolicy=ends)


def _torchtune(name: str, config: str, model: str, tokenizer: Sequence[str]) -> Json:
    def mounting(container: Json) -> Json:
        return container | {"volumeMounts": [{"name": _CLAIM, "mountPath": _WORKSPACE}]}

    def initializer(step: str, source: str) -> Json:
        env = [{"name": "STORAGE_URI", "value": f"hf://{source}"}]
        return _step(step, step, mounting({"name": step, "image": _image(step), "env": env}))

    tune = {
        "name": NODE,
        "image": _image("torchtune-trainer"),
        "command": [
            *("tune", "run", "--rdzv_endpoint=localhost:29500", "full_finetune_distributed"),
            *("--config", f"{config}_full", "dataset=torchtune.datasets.instruct_dataset"),
            *("dataset.source=parquet", f"dataset.data_dir={_WORKSPACE}/dataset/data"),
            f"output_dir={_WORKSPACE}/output",
            *tokenizer,
            f"checkpointer.checkpoint_dir={_WORKSPACE}/model",
        ],
        "resources": {"limits": {"nvidia.com/gpu": 2}},
    }
    steps = [
        initializer(INITIALIZERS["dataset"], "tatsu-lab/alpaca"),
        initializer(INITIALIZERS["model"], model),
        _step(NODE, TRAINER, mounting(tune), dict.fromkeys(INITIALIZERS.values(), "Complete")),
    ]
    room = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "20Gi"}}}
    claims = [{"templates": [{"metadata": {"name": _CLAIM}, "spec": room}]}]
    return _runtime(
        f"torchtune-{name}", "torchtune", {"torch": {}}, steps, volumeClaimPolicies=claims
    )
