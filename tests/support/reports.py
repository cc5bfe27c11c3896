"""Jobs, pods and events to report on, and a report as a terminal shows it."""

import io
from datetime import UTC, datetime, timedelta

from rich.console import Console

from tests.support.local import shell_job
from trainop.jobs import resolve_job
from trainop.jobs.model.labels import REPLICA_TYPE
from trainop.jobs.model.objects import Pod
from trainop.kinds.pytorch import PyTorch
from trainop.views import screen
from trainop.views.fit import one_screen
from trainop.views.timeline import StoredEvent
from trainop_api import PyTorchJob

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
RUNNING = {"running": {}}


def job(workers=2, state="Running", **status):
    document = shell_job("true", "j", workers)
    document["metadata"] |= {"namespace": "ns", "uid": "uid"}
    condition = {"type": state, "status": "True", "reason": state, "lastTransitionTime": NOW}
    document["status"] = {"conditions": [condition] if state else [], **status}
    return resolve_job(PyTorch(), PyTorchJob.model_validate(document))


def pod(name, state=RUNNING, phase="Running", owner="uid", node="gpu-1", init=None):
    reference = {"apiVersion": "v1", "kind": "PyTorchJob", "name": "j", "controller": True}
    metadata = {
        "name": f"j-{name}",
        "namespace": "ns",
        "uid": name,
        "labels": {REPLICA_TYPE: name.partition("-")[0]},
        "ownerReferences": [reference | {"uid": owner}],
    }
    status = {"phase": phase, "containerStatuses": [{"name": "pytorch", "state": state}]}
    status["initContainerStatuses"] = [{"name": "init", "state": init}] if init else []
    return Pod.model_validate({"metadata": metadata, "spec": {"nodeName": node}, "status": status})


def exited(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason}}


def events(*reasons_and_messages):
    return [
        StoredEvent.model_validate(
            {
                "metadata": {"resourceVersion": str(95 + number)},
                "reason": reason,
                "message": message,
                "lastTimestamp": NOW - timedelta(minutes=1),
            }
        )
        for number, (reason, message) in enumerate(reasons_and_messages)
    ]


def incident(number, minutes_ago, category="Exception", *, recovered=True, **fields):
    """Return an entry of the history. If the job recovered, that took half a minute."""
    time = NOW - timedelta(minutes=minutes_ago)
    return {
        "number": number,
        "attempt": number - 1,
        "failedAt": time,
        "recoveredAt": time + timedelta(seconds=30) if recovered else None,
        "pod": "j-worker-0",
        "node": "gpu-1",
        "category": category,
        "message": f"KeyError: {number}",
        **fields,
    }


def drawn(described, *, fit=False, width=80, height=24):
    console = Console(file=io.StringIO(), width=width, height=height)
    fitted = one_screen(described, NOW, console)
    console.print(fitted if fit else screen.description(described, NOW))
    return console.file.getvalue()
