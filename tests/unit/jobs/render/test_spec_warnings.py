"""Specs that are accepted, but would hang or be ignored in silence."""

import pytest

from tests.support.jobs import pytorch_job, role
from tests.support.pods import resolved_job
from trainop.jobs import resolve_job
from trainop.jobs.render.events import spec_warnings
from trainop.kinds.tensorflow import TensorFlow
from trainop_api import TFJob

TORCHRUN = {"command": ["torchrun", "train.py"]}
PYTHON = {"command": ["/usr/bin/python3.11", "train.py"]}
ONE_CPU = {"resources": {"limits": {"cpu": 1}}}
ONE_GPU = {"resources": {"limits": {"cpu": 1, "amd.com/gpu": 1}}}


def warnings(container=None, processes=None, metadata=None, **options):
    roles = {name: role(container=container, metadata=metadata) for name in ("Master", "Worker")}
    spec = {"nprocPerNode": processes}
    return list(spec_warnings(resolved_job(pytorch_job(roles=roles, spec=spec, **options))))


@pytest.mark.parametrize(
    ("container", "processes", "reason"),
    [
        (TORCHRUN | ONE_CPU, None, "ProcessForEachCore"),
        (TORCHRUN | ONE_GPU, "cpu", "ProcessForEachCore"),
        (ONE_CPU, "auto", "ProcessForEachCore"),
        ({"args": ["-m", "torch.distributed.run", "t.py"]} | ONE_CPU, None, "ProcessForEachCore"),
        (TORCHRUN | ONE_GPU, None, None),
        (TORCHRUN | ONE_CPU, "1", None),
        (TORCHRUN, None, None),
        (PYTHON | ONE_CPU, "auto", None),
        (ONE_CPU, None, None),
        ({"command": ["torchrun", "--nproc_per_node=2", "t.py"]} | ONE_CPU, None, None),
        (PYTHON, "2", "NoLauncher"),
        ({"command": ["bash", "-c", "cd /code && python -u train.py"]}, "8", "NoLauncher"),
        ({"command": ["python", "launch_training.py"]}, "2", "NoLauncher"),
        (PYTHON, "1", None),
        (TORCHRUN, "2", None),
        ({"command": ["python", "-m", "torch.distributed.run", "t.py"]}, "2", None),
        ({"command": ["python", "-m", "accelerate.commands.launch", "t.py"]}, "2", None),
        ({"command": ["bash", "run.sh"]}, "2", None),
    ],
)
def test_a_number_of_processes_that_does_not_suit_the_pod(container, processes, reason):
    found = warnings(container, processes)

    assert [each.reason for each in found] == ([reason] if reason else [])
    assert all(each.warning and "spec.nprocPerNode" in each.message for each in found)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("trainop/shared-servce", "true", "did you mean trainop/shared-service?"),
        ("trainop.io/autoscale", "true", "did you mean trainop/autoscale?"),
        ("trainops/gang-scheduling", "false", "did you mean trainop/gang-scheduling?"),
        ("trainop/zzz", "", "the known ones are"),
        ("trainop/wait-for-master", "no", "neither true nor false"),
        ("trainop/sidecar-grace-seconds", "10s", "not a whole number"),
    ],
)
def test_an_annotation_that_has_no_effect(name, value, said):
    [warning] = warnings(annotations={name: value})

    assert name in warning.message and said in warning.message


def test_an_annotation_on_the_templates_that_belongs_on_the_job():
    [warning] = warnings(metadata={"annotations": {"trainop/shared-service": "true"}})

    assert "move it to the job's metadata" in warning.message


def test_right_annotations_and_those_of_others_pass():
    own = {"trainop/wait-for-master": "False", "training.kubeflow.org/x": "", "a.io/autoscale": ""}

    assert warnings(annotations=own, metadata={"annotations": own}) == []


@pytest.mark.parametrize(("workers", "reasons"), [(1000, []), (10_000, ["VariableTooLarge"])])
def test_a_list_of_peers_that_linux_would_not_pass_to_a_process(workers, reasons):
    spec = {"tfReplicaSpecs": {"Worker": role(workers, container={"name": "tensorflow"})}}
    job = TFJob.model_validate({"metadata": {"name": "j", "namespace": "ns"}, "spec": spec})
    assert [each.reason for each in spec_warnings(resolve_job(TensorFlow(), job))] == reasons
