import pytest

from trainop.local import refusals
from trainop.local.container import back_off

SCRATCH = {"volumes": [{"name": "v", "emptyDir": {}}]}
CPU_LIMIT = {"path": "cpu", "resourceFieldRef": {"resource": "limits.cpu"}}


def pod(container=None, **spec):
    return {"containers": [{"name": "c", "command": ["train"], **(container or {})}], **spec}


def mounted(path):
    return {"volumeMounts": [{"name": "v", "mountPath": path}]}


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        (pod(volumes=[{"name": "v", "nfs": {}}]), "volumes[v]: nfs cannot"),
        (
            pod(volumes=[{"name": "v", "downwardAPI": {"items": [CPU_LIMIT]}}]),
            "volumes[v]: a resourceFieldRef cannot",
        ),
        (pod({"command": None, "args": ["x"]}), "containers[c].command: must be given"),
        (pod({"livenessProbe": {"exec": {}}}), "containers[c].livenessProbe"),
        (pod({"workingDir": "/no/such"}), "containers[c].workingDir: /no/such"),
        (
            pod({"resources": {"limits": {"nvidia.com/gpu": 1, "cpu": 1}}}),
            "containers[c].resources.limits[nvidia.com/gpu]",
        ),
        (
            pod({"env": [{"name": "N", "valueFrom": {"resourceFieldRef": {}}}]}),
            "containers[c].env[N]: a resourceFieldRef",
        ),
        (
            pod(mounted("/data") | {"args": ["/database", "/my/data"]}, **SCRATCH),
            "containers[c].volumeMounts[v]: nothing can be mounted at /data",
        ),
    ],
)
def test_what_cannot_be_provided_is_named(spec, start):
    [refusal] = refusals(spec)
    assert refusal.startswith(start)


@pytest.mark.parametrize(
    "spec",
    [
        pod(mounted("/dev/shm"), **SCRATCH),
        pod(mounted("/data") | {"args": ["--out=/data/run"]}, **SCRATCH),
        pod(mounted("/data") | {"workingDir": "/data"}, **SCRATCH),
        pod(mounted("/srv"), volumes=[{"name": "v", "hostPath": {"path": "/srv"}}]),
        pod({"resources": {"limits": {"nvidia.com/gpu": 0}}}),
    ],
)
def test_what_can_be_provided_is_accepted(spec):
    assert refusals(spec) == []


def test_restarts_back_off_as_a_kubelets_do():
    waits = [back_off(10, streak) for streak in (0, 1, 2, 3, 6, 10_000)]
    assert waits == [0, 10, 20, 40, 300, 300]
