"""What the operator caches by the thousand must not lengthen the garbage collector's pauses."""

import gc
import subprocess
import sys

import pytest
import yaml

from kubeloop._cache.gc import exempt
from kubeloop._client import codec
from tests.bench.autoscaler_speed import make_scene
from tests.support import jobs
from tools.generate import ROOT
from trainop.jobs.model.objects import Pod
from trainop.kinds import all_kinds

MODELS = {kind.model.resource_type.kind: kind.model for kind in all_kinds()}


def is_skipped(objects):
    exempt(objects)
    return objects and not any(map(gc.is_tracked, objects))


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/samples/*.yaml")), ids=lambda p: p.stem)
def test_a_job(path):
    job = list(yaml.safe_load_all(path.read_text()))[-1]
    field = "lifecycle" if job["kind"] == "TrainJob" else "conditions"
    job["status"] = {field: [{"type": "Running", "status": "True"}]}
    assert is_skipped([codec.decode(MODELS[job["kind"]], codec.encode(job))])


def test_a_pod():
    assert is_skipped([codec.decode(Pod, codec.encode({"status": jobs.exited(1)}))])


def test_the_autoscalers_pods_and_nodes():
    _, pods, nodes = make_scene(10, 5, crowded=True)
    assert is_skipped(pods)
    assert is_skipped(nodes)


def test_a_cached_pod_has_only_the_annotations_that_are_read():
    read = {"trainop/order": "1", "mpi.trainop/hostfile": "", "scheduling.k8s.io/group-name": "g"}
    pod = {"metadata": {"name": "p", "annotations": read | {"example.com/notes": "x" * 250_000}}}
    decoded = codec.decode(Pod, codec.encode(pod))
    assert (decoded.metadata.name, decoded.metadata.annotations) == ("p", read)
    assert is_skipped([decoded])


def test_the_kinds_that_are_not_served_are_not_imported():
    program = (
        "import sys, trainop.cli.manager, trainop.kinds; trainop.kinds.select_kinds([]); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "trainop_api.pytorch" in modules
    assert not {"trainop_api.mpi", "trainop_api.trainer", "trainop_api.edl"} & set(modules)
