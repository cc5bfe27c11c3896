import pytest

from trainop.local import notes, refusals
from trainop.local.container import back_off

SCRATCH = {"volumes": [{"name": "v", "emptyDir": {}}]}
CPU_LIMIT = {"path": "cpu", "resourceFieldRef": {"resource": "limits.cpu"}}


def pod(container=None, **spec):
    return {"containers": [{"name": "c", "command": ["train"], **(container or {})}], **spec}


def mounted(path):
    return {"volumeMounts": [{"name": "v", "mountPath": path}]}


def using(path, named=True, **source):
    return pod(mounted(path) | {"args": [path] * named}, volumes=[{"name": "v", **source}])


SIDECAR = {"name": "s", "command": ["proxy"], "restartPolicy": "Always", "startupProbe": {"a": 1}}


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        (using("/data", nfs={}), "containers[c].volumeMounts[v]: nfs cannot"),
        (
            using("/data", downwardAPI={"items": [CPU_LIMIT]}),
            "containers[c].volumeMounts[v]: a resourceFieldRef cannot",
        ),
        (
            using("/data", persistentVolumeClaim={"claimName": "../../home"}),
            "containers[c].volumeMounts[v]: '../../home' is not the name of a claim",
        ),
        (
            using("/etc", named=False, configMap={"name": "settings"}),
            "containers[c].volumeMounts[v]: the program would use this machine's own /etc",
        ),
        (pod({"command": None, "args": ["x"]}), "containers[c].command: must be given"),
        (pod(initContainers=[SIDECAR]), "initContainers[s].startupProbe"),
        (
            pod({"env": [{"name": "N", "valueFrom": {"resourceFieldRef": {}}}]}),
            "containers[c].env[N]: a resourceFieldRef",
        ),
    ],
)
def test_what_could_change_the_result_in_silence_is_refused(spec, start):
    [refusal] = refusals(spec)
    assert refusal.startswith(start)


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        (pod({"livenessProbe": {"exec": {}}}), "containers[c].livenessProbe"),
        (pod({"workingDir": "/no/such"}), "containers[c].workingDir: /no/such"),
        (
            pod({"resources": {"limits": {"nvidia.com/gpu": 1, "cpu": 1}}}),
            "containers[c].resources[nvidia.com/gpu]",
        ),
        (
            pod(mounted("/data") | {"args": ["/database", "/my/data"]}, **SCRATCH),
            "containers[c].volumeMounts[v]: nothing is mounted at /data",
        ),
        (using("/no/such", named=False, nfs={}), "containers[c].volumeMounts[v]: nothing is"),
    ],
)
def test_what_a_program_can_do_without_is_a_note(spec, start):
    [note] = notes(spec)
    assert (note[: len(start)], refusals(spec)) == (start, [])


@pytest.mark.parametrize(
    "spec",
    [
        pod(mounted("/dev/shm"), **SCRATCH),
        using("/data", persistentVolumeClaim={"claimName": "data"}),
        pod(mounted("/data") | {"args": ["--out=/data/run"]}, **SCRATCH),
        pod(mounted("/data") | {"workingDir": "/data"}, **SCRATCH),
        pod(mounted("/srv"), volumes=[{"name": "v", "hostPath": {"path": "/srv"}}]),
        pod({"resources": {"limits": {"nvidia.com/gpu": 0}}}),
    ],
)
def test_what_can_be_provided_is_accepted(spec):
    assert refusals(spec) == notes(spec) == []


def test_restarts_back_off_as_a_kubelets_do():
    waits = [back_off(10, streak) for streak in (0, 1, 2, 3, 6, 10_000)]
    assert waits == [0, 10, 20, 40, 300, 300]
