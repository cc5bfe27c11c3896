"""Builds job manifests, and the statuses that a kubelet would give their pods."""

from datetime import UTC, datetime


def role(replicas=1, restart=None, *, metadata=None, container=None, **pod_spec):
    """Return a ReplicaSpec. `container` adds to the main container, the rest to the pod's spec."""
    main = {"name": "pytorch", "image": "trainer:1", **(container or {})}
    template = {"spec": {"containers": [main], **pod_spec}}
    if metadata:
        template["metadata"] = metadata
    spec = {"replicas": replicas, "restartPolicy": restart, "template": template}
    return {key: value for key, value in spec.items() if value is not None}


def gpu_role(replicas=1, gpus=8, restart=None, resource="nvidia.com/gpu", **pod_spec):
    limits = {"resources": {"limits": {"cpu": "1", resource: str(gpus)}}}
    return role(replicas, restart, container=limits, **pod_spec)


def gpu_job(name="j", workers=1, restart=None, **options):
    """Return a PyTorchJob whose master and workers each ask for 8 GPUs."""
    roles = {"Master": gpu_role(restart=restart), "Worker": gpu_role(workers, restart=restart)}
    return pytorch_job(name, roles=roles, **options)


def pytorch_job(
    name="j",
    *,
    master=True,
    workers=2,
    restart=None,
    roles=None,
    spec=None,
    annotations=None,
    **policy,
):
    """Return a PyTorchJob. Further keywords, as spelt on the wire, are its `runPolicy`."""
    if roles is None:
        roles = {"Master": role(1, restart)} if master else {}
        roles |= {"Worker": role(workers, restart)} if workers else {}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": name, **({"annotations": annotations} if annotations else {})},
        "spec": {"pytorchReplicaSpecs": roles, "runPolicy": policy, **(spec or {})},
    }


def stamp(time=None):
    return f"{time or datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def container(name="pytorch", *, code=None, at=None, message=None, reason=None, restarts=0):
    """Return the status of a container that runs, or that has exited with `code`."""
    state = {"running": {"startedAt": stamp(at)}}
    if code is not None:
        reason = reason or ("Error" if code else "Completed")
        exit = {"exitCode": code, "reason": reason, "finishedAt": stamp(at)}
        state = {"terminated": exit | ({"message": message} if message else {})}
    status = {"name": name, "image": "trainer:1", "imageID": "", "ready": code is None}
    return status | {"state": state, "restartCount": restarts}


def running(*containers):
    return {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": list(containers) or [container()],
    }


def exited(code, name="pytorch", **details):
    return {
        "phase": "Failed" if code else "Succeeded",
        "conditions": [{"type": "Ready", "status": "False"}],
        "containerStatuses": [container(name, code=code, **details)],
    }


def restarted(times, code=1, **details):
    """Return the status of a pod whose container the kubelet has restarted in place."""
    crash = container(code=code, **details)["state"]
    return running(container(restarts=times) | {"lastState": crash})


def stuck(reason, message):
    """Return the status of a pod whose container cannot start."""
    waiting = {"state": {"waiting": {"reason": reason, "message": message}}, "ready": False}
    return {"phase": "Pending", "containerStatuses": [container() | waiting]}


def unschedulable(message="0/3 nodes are available: 3 Insufficient nvidia.com/gpu."):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return {"phase": "Pending", "conditions": [condition | {"message": message}]}


def init_failed(name, code=1, **details):
    init = container(name, code=code, **details)
    return {"phase": "Failed", "initContainerStatuses": [init]}


def states(status):
    """Return a job's conditions like `["Created", "Running=False", "Succeeded"]`."""
    return [
        each["type"] + ("" if each["status"] == "True" else f"={each['status']}")
        for each in status.get("lifecycle") or status.get("conditions", ())
    ]
