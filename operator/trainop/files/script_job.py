"""Builds the PyTorchJob of a script, and the ConfigMap in which its code travels."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any

from kubeloop import parse_quantity
from trainop.errors import UserError
from trainop.files import manifests
from trainop.files.code import Code, gather
from trainop.files.limits import MIB
from trainop.files.reading import printable
from trainop.files.script import Script
from trainop.jobs.model.labels import CODE_OF, KUEUE_QUEUE, WORK_FOLDER

_CODE_FOLDER = "/trainop/code"
# A ConfigMap is read-only, and most scripts write beside themselves. Its own entries are hidden.
_COPY = 'cp -RL "$1"/* "$2"'


def build(script: Script) -> tuple[manifests.Manifests, Code]:
    """Read the code, and return the validated documents with it. Raises `UserError`."""
    if problems := list(script.problems()):
        raise UserError("\nerror: ".join(map(printable, problems)))
    code = gather(Path(script.path), None if script.code is None else Path(script.code))
    name = script.job_name()
    config_map, volume = _code_documents(name, code)
    documents = [config_map, _job(script, name, code, volume)]
    try:
        return manifests.check([(str(script.path), documents)]), code
    except UserError as error:
        raise UserError(str(error).replace(f"{script.path}: document 2: metadata.", "--")) from None


def _code_documents(job: str, code: Code) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ConfigMap, and the volume source that gives each of its keys a path."""
    content: dict[str, dict[str, str]] = {}
    items: list[dict[str, Any]] = []
    for number, (path, file) in enumerate(code.files.items()):
        key = f"{number}-{re.sub(r'[^A-Za-z0-9._-]', '_', Path(path).name)[-100:]}"
        text = file.content.decode(errors="surrogateescape")
        if re.sub("[\n\t]", "", text).isprintable():
            content.setdefault("data", {})[key] = text
        else:
            content.setdefault("binaryData", {})[key] = base64.b64encode(file.content).decode()
        items.append({"key": key, "path": path, **({"mode": 0o755} if file.is_executable else {})})
    name = f"{job}-code-{hashlib.sha256(repr((content, items)).encode()).hexdigest()[:8]}"
    metadata = {"name": name, "labels": {CODE_OF: job}}
    header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True}
    return header | content, {"name": name, "items": items}


def _job(script: Script, name: str, code: Code, code_volume: dict[str, Any]) -> dict[str, Any]:
    def role(replicas: int) -> dict[str, Any]:
        template = {"spec": _pod_spec(script, code, code_volume)}
        if script.labels:
            template = {"metadata": {"labels": dict(script.labels)}, **template}
        return {"replicas": replicas, "restartPolicy": "OnFailure", "template": template}

    labels = {**script.labels, **({KUEUE_QUEUE: script.queue} if script.queue else {})}
    failure_policy = _present(restartScope="Gang", restartStrategy=script.in_place and "InPlace")
    spec = {
        "nprocPerNode": str(script.nproc_per_node or script.gpus or 1),
        "runPolicy": {
            "backoffLimit": script.restarts,
            **_present(activeDeadlineSeconds=script.deadline, failurePolicy=failure_policy),
        },
        "pytorchReplicaSpecs": _present(
            Master=role(1), Worker=script.nodes > 1 and role(script.nodes - 1)
        ),
    }
    metadata = {"name": name, **_present(labels=labels)}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": metadata,
        "spec": spec,
    }


def _pod_spec(script: Script, code: Code, code_volume: dict[str, Any]) -> dict[str, Any]:
    claims = {claim: f"claim-{n}" for n, claim in enumerate(dict.fromkeys(script.claims.values()))}
    gpus = {script.gpu_resource: script.gpus} if script.gpus else {}
    copy = {
        "name": "copy-code",
        "image": script.image,
        "command": ["sh", "-c", _COPY, "copy-code", _CODE_FOLDER, WORK_FOLDER],
        **_resources(script, {}),
        "volumeMounts": [_mount("code", _CODE_FOLDER), _mount("work", WORK_FOLDER)],
    }
    main = {
        "name": "pytorch",
        "image": script.image,
        "workingDir": WORK_FOLDER,
        # Without `--`, torchrun would take an option of the script's for a prefix of its own.
        "command": ["torchrun", "--", _argument(f"{WORK_FOLDER}/{code.script}")],
        **_present(
            args=[_argument(each) for each in script.arguments],
            env=[{"name": name, "value": _literal(value)} for name, value in script.env.items()],
            envFrom=[{"secretRef": {"name": name}} for name in script.secrets],
        ),
        **_resources(script, gpus),
        "volumeMounts": [
            _mount("work", WORK_FOLDER),
            _mount("shm", "/dev/shm"),
            *(_mount(claims[claim], path) for path, claim in script.claims.items()),
        ],
    }
    # What is in /dev/shm counts as the container's memory. A runtime's own has only 64 MiB.
    half = script.memory and f"{int(parse_quantity(script.memory)) // 2 // MIB}Mi"
    volumes = [
        {"name": "code", "configMap": code_volume},
        {"name": "work", "emptyDir": {}},
        {"name": "shm", "emptyDir": _present(medium="Memory", sizeLimit=half)},
        *({"name": n, "persistentVolumeClaim": {"claimName": c}} for c, n in claims.items()),
    ]
    return {"initContainers": [copy], "containers": [main], "volumes": volumes}


def _resources(script: Script, gpus: dict[str, int]) -> dict[str, Any]:
    """Request what was asked for, and limit all but the CPU, since throttling stalls a gang."""
    requests = _present(cpu=script.cpu, memory=script.memory)
    limits = _present(memory=script.memory) | gpus
    return _present(resources=_present(requests=requests, limits=limits))


def _mount(name: str, path: str) -> dict[str, str]:
    return {"name": name, "mountPath": path}


def _literal(text: str) -> str:
    """Escape text, so that the kubelet does not expand `$(NAME)` or shorten `$$` in it."""
    return text.replace("$", "$$")


def _argument(text: str) -> str:
    """Escape text twice, since torchrun then expands `$local_rank` and `$$` in its turn."""
    return _literal(_literal(text))


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
