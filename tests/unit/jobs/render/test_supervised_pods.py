"""What a pod gains when its job restarts in place."""

import copy

import pytest

from tests.support.in_place_world import in_place_job
from tests.support.pods import pods, resolved_job
from trainop.jobs.model.labels import JOINED, ORDER, REPORT_PORT
from trainop.jobs.render.events import spec_warnings


def template(manifest):
    return manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]


def test_the_command_and_its_arguments_follow_the_launcher_and_the_job_is_not_edited():
    manifest = in_place_job(container={"args": ["--rank=$(RANK)"]})
    before = copy.deepcopy(manifest)
    [main] = pods(manifest)["j-worker-0"]["spec"]["containers"]

    shell, _, script, _, *command = main["command"]
    assert (shell, command, main["args"]) == ("sh", ["python", "train.py"], ["--rank=$(RANK)"])
    assert "$(" not in script
    assert "$$" not in script
    assert manifest == before


def test_the_report_port_avoids_those_that_the_pod_declares():
    manifest = in_place_job(container={"ports": [{"containerPort": 19473}]})
    assert pods(manifest)["j-worker-0"]["metadata"]["annotations"][REPORT_PORT] == "19474"


def test_pods_on_the_hosts_network_get_different_ports():
    manifest = in_place_job(workers=8)
    template(manifest)["spec"]["hostNetwork"] = True
    assert (
        len({pod["metadata"]["annotations"][REPORT_PORT] for pod in pods(manifest).values()}) == 9
    )


def test_annotations_that_were_copied_from_a_pod_are_dropped():
    manifest = in_place_job(policy={"restartStrategy": "Recreate"})
    template(manifest)["metadata"] = {"annotations": {ORDER: "{}", JOINED: "true"}}
    assert not {ORDER, JOINED} & pods(manifest)["j-worker-0"]["metadata"]["annotations"].keys()


@pytest.mark.parametrize(
    ("command", "strategy", "why"),
    [
        ("/opt/conda/bin/python3.11", "InPlace", None),
        ("torchrun", "InPlace", "on Master, Worker, whose command does not begin with python"),
        ("python", "Recreate", "without restartStrategy: InPlace"),
    ],
)
def test_preloading_that_cannot_work_is_warned_of(command, strategy, why):
    policy = {"restartStrategy": strategy, "preloadModules": ["torch"]}
    job = resolved_job(in_place_job(container={"command": [command]}, policy=policy))
    expected = [f"preloadModules has no effect {why}"] if why else []
    assert [event.message for event in spec_warnings(job)] == expected
