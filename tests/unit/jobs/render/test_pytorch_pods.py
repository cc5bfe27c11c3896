"""What a PyTorchJob's pods and services hold."""

import copy
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.jobs import pytorch_job, role
from tests.support.pods import pods, resolved_job
from trainop.jobs import Settings, build_service
from trainop.jobs.render.events import child_events, spec_warnings
from trainop.kinds.master_wait import MasterWait, TemplateError, substitute

LABEL = "training.kubeflow.org/"


def env(pod, container=0):
    return [f"{e['name']}={e['value']}" for e in pod["spec"]["containers"][container]["env"]]


def group(size, rank, port=23456):
    return (
        f"PYTHONUNBUFFERED=1 MASTER_PORT={port} PET_MASTER_PORT={port} MASTER_ADDR=j-master-0 "
        f"PET_MASTER_ADDR=j-master-0 WORLD_SIZE={size} RANK={rank} PET_NODE_RANK={rank}"
    )


def elastic(**policy):
    return {"master": False, "spec": {"elasticPolicy": policy}}


AUTO = "PET_NPROC_PER_NODE=auto"
C10D = "PET_RDZV_ENDPOINT=j-worker-0:23456 PET_RDZV_BACKEND=c10d"
OWN_PORT = {"ports": [{"name": "pytorchjob-port", "containerPort": 5000}]}
EVERYTHING = elastic(
    maxReplicas=5,
    rdzvBackend="etcd",
    rdzvHost="etcd",
    rdzvPort=2379,
    rdzvId="run",
    rdzvConf=[{"key": "a", "value": "1"}, {"key": "b", "value": "2"}],
    standalone=True,
    nProcPerNode=8,
    maxRestarts=0,
)


@pytest.mark.parametrize(
    ("options", "pod", "expected"),
    [
        ({"workers": 0}, "j-master-0", f"{group(1, 0)} {AUTO} PET_NNODES=1"),
        ({}, "j-worker-1", f"{group(3, 2)} {AUTO} PET_NNODES=3"),
        (
            {"spec": {"nprocPerNode": "4"}},
            "j-worker-1",
            f"{group(12, 2)} PET_NPROC_PER_NODE=4 PET_NNODES=3",
        ),
        (
            {"roles": {"Master": role(container=OWN_PORT), "Worker": role(None)}},
            "j-worker-0",
            f"{group(2, 1, 5000)} {AUTO} PET_NNODES=2",
        ),
        (
            {"master": False, "workers": 3},
            "j-worker-2",
            "PYTHONUNBUFFERED=1 PET_MASTER_PORT=23456 PET_MASTER_ADDR=j-worker-0 PET_NODE_RANK=2 "
            f"{AUTO} PET_NNODES=3",
        ),
        (
            elastic(minReplicas=1, maxReplicas=3, rdzvConf=[]),
            "j-worker-1",
            f"PYTHONUNBUFFERED=1 {AUTO} {C10D} PET_NNODES=1:3",
        ),
        (
            {"spec": {"elasticPolicy": {}}},
            "j-worker-0",
            f"{group(3, 1)} {AUTO} {C10D} PET_NNODES=3:3 PET_RDZV_CONF=is_host=1",
        ),
        (
            EVERYTHING,
            "j-worker-0",
            "PYTHONUNBUFFERED=1 PET_RDZV_ENDPOINT=etcd:2379 PET_RDZV_BACKEND=etcd PET_NNODES=5:5 "
            "PET_MAX_RESTARTS=0 PET_NPROC_PER_NODE=8 PET_RDZV_ID=run PET_RDZV_CONF=a=1,b=2 "
            "PET_STANDALONE=1",
        ),
    ],
)
def test_the_variables_and_their_order(options, pod, expected):
    assert env(pods(pytorch_job(**options))[pod]) == expected.split()


def test_the_operators_variables_come_last_in_every_container_and_a_clash_warns():
    master = role(container={"env": [{"name": "MASTER_PORT", "value": "1"}]})
    master["template"]["spec"]["containers"].append({"name": "side", "image": "s"})
    manifest = pytorch_job(roles={"Master": master})
    untouched = copy.deepcopy(manifest)

    pod = pods(manifest)["j-master-0"]

    assert env(pod) == ["MASTER_PORT=1", *env(pod, 1)]
    assert "MASTER_PORT=23456" in env(pod, 1)
    (warning,) = spec_warnings(resolved_job(manifest))
    assert (warning.reason, warning.message[-11:]) == ("EnvironmentOverridden", "MASTER_PORT")
    assert manifest == untouched


def test_a_job_without_a_master_keeps_the_users_own_rendezvous():
    own = {"env": [{"name": "PET_MASTER_ADDR", "value": "elsewhere"}]}

    pod = pods(pytorch_job(roles={"Worker": role(2, container=own)}))["j-worker-1"]

    assert [each for each in env(pod) if "ADDR" in each] == ["PET_MASTER_ADDR=elsewhere"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (elastic(nProcPerNode=2), "DeprecatedField"),
        (elastic(minReplicas=3, maxReplicas=4), "ReplicasOutsideBounds"),
        ({"roles": {"Master": role(restartPolicy="Always")}}, "SetPodTemplateRestartPolicy"),
        ({"cleanPodPolicy": "none"}, "InvalidSpec"),
    ],
)
def test_warnings_about_the_spec(options, reason):
    assert [e.reason for e in spec_warnings(resolved_job(pytorch_job(**options)))] == [reason]


@pytest.mark.parametrize(("master", "leader"), [(True, "j-master-0"), (False, "j-worker-0")])
def test_labels(master, leader):
    built = pods(pytorch_job(master=master))

    assert [n for n, p in built.items() if LABEL + "job-role" in p["metadata"]["labels"]] == [
        leader
    ]
    labels = {
        LABEL + "operator-name": "pytorchjob-controller",
        LABEL + "job-name": "j",
        LABEL + "replica-type": "worker",
        LABEL + "replica-index": "1",
    }
    assert built["j-worker-1"]["metadata"]["labels"] == labels
    job = resolved_job(pytorch_job(master=master))
    service = build_service(job, job.replica(job.roles["Worker"], 1))
    assert service["metadata"]["labels"] == service["spec"]["selector"] == labels
    assert service["spec"]["clusterIP"] == "None"
    assert service["spec"]["ports"] == [
        {"name": "pytorchjob-port", "port": 23456, "protocol": "TCP"}
    ]


def test_a_role_stored_in_another_case_is_read_as_the_known_one():
    job = resolved_job(pytorch_job(roles={"worker": role(2), "MASTER": role()}))

    assert list(job.roles) == ["Master", "Worker"]


@pytest.mark.parametrize(
    ("spec", "policy"),
    [
        ({}, None),
        ({"hostNetwork": True}, "ClusterFirstWithHostNet"),
        ({"hostNetwork": True, "dnsPolicy": "Default"}, "Default"),
    ],
)
def test_a_pod_on_the_hosts_network_can_resolve_its_peers(spec, policy):
    pod = pods(pytorch_job(roles={"Master": role(**spec)}))["j-master-0"]

    assert pod["spec"].get("dnsPolicy") == policy


@pytest.mark.parametrize(
    ("own", "failure_logs", "policy"),
    [(None, True, "FallbackToLogsOnError"), ("File", True, "File"), (None, False, None)],
)
def test_the_log_becomes_the_termination_message_unless_told_not_to(own, failure_logs, policy):
    master = role(container={"terminationMessagePolicy": own} if own else {})

    built = pods(pytorch_job(roles={"Master": master}), settings=Settings(None, failure_logs))

    assert built["j-master-0"]["spec"]["containers"][0].get("terminationMessagePolicy") == policy


def init_names(manifest, wait=None):
    built = pods(manifest, wait)
    return {n: [c["name"] for c in p["spec"].get("initContainers", ())] for n, p in built.items()}


def test_only_workers_with_a_master_wait_and_after_their_own_init_containers():
    worker = role(initContainers=[{"name": "fetch", "image": "f"}])
    roles = {"Master": role(), "Worker": worker}
    off = {"trainop/wait-for-master": "false"}

    assert init_names(pytorch_job(roles=roles)) == {
        "j-master-0": [],
        "j-worker-0": ["fetch", "init-pytorch"],
    }
    assert init_names(pytorch_job(roles={"Worker": worker})) == {"j-worker-0": ["fetch"]}
    assert init_names(pytorch_job(roles=roles, annotations=off))["j-worker-0"] == ["fetch"]
    assert init_names(pytorch_job(roles=roles), MasterWait(template=""))["j-worker-0"] == ["fetch"]


@pytest.mark.parametrize(("getent", "nslookup", "code"), [(0, 1, 0), (127, 0, 0), (2, 1, 1)])
def test_the_wait_ends_when_either_tool_resolves_the_name(tmp_path, getent, nslookup, code):
    for tool, result in {"getent": getent, "nslookup": nslookup, "sleep": 0}.items():
        (tmp_path / tool).write_text(f"#!/bin/sh\nexit {result}\n")
        (tmp_path / tool).chmod(0o755)
    (init,) = MasterWait(max_tries=3).containers("j-master-0", {})
    command = [part.replace("/dev/termination-log", "message") for part in init["command"]]

    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    ran = subprocess.run(command, env=path, cwd=tmp_path, capture_output=True, text=True)

    assert (ran.returncode, ran.stdout.count("waiting for master")) == (code, 3 * code)
    if code:
        assert "j-master-0" in (tmp_path / "message").read_text()


def test_an_administrators_template_replaces_the_container():
    template = """{{/* two of them */ -}}
- {name: a, image: "{{ .InitContainerImage }}", args: ["{{.MasterAddr}}", "{{.MaxTries}}"]}
- {name: b, image: b}
"""
    wait = MasterWait("mirror/alpine", 7, template)

    assert wait.containers("j-master-0", {}) == [
        {"name": "a", "image": "mirror/alpine", "args": ["j-master-0", "7"]},
        {"name": "b", "image": "b"},
    ]


@pytest.mark.parametrize(
    ("template", "cause"),
    [("{{.Other}}", "not supported"), ("{{.Max", "never closed"), ("a: b", "list"), ("[", "YAML")],
)
def test_a_bad_template_says_what_is_wrong(template, cause):
    with pytest.raises(TemplateError, match=cause):
        MasterWait(template=template)


PIECES = [
    "{{",
    "}}",
    "{{- ",
    " -}}",
    ".MasterAddr",
    ".MaxTries",
    "/*",
    "*/",
    "- name: ",
    "\n",
    "!!",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join))
def test_any_template_gives_containers_or_a_clear_error(template):
    try:
        containers = MasterWait(template=template).containers("m", {})
    except TemplateError:
        return
    assert all(isinstance(each, dict) for each in containers)


@given(st.text(), st.text(st.characters(exclude_characters="{")))
def test_a_value_is_never_read_as_a_template(value, text):
    assert substitute(f"{text}{{{{.A}}}}{text}", {".A": value}) == text + value + text


def test_events_about_many_pods_are_summed_up():
    events = child_events("Create", "Pod", [f"p{i}" for i in range(100)])

    assert [event.message for event in events] == [
        "Created pod: p0",
        "Created pod: p1",
        "Created pod: p2, p3, p4 and 95 more",
    ]
