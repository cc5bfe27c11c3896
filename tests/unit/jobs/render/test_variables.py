"""The variables that a container ends up with, once the kubelet has expanded them."""

import re

import pytest

from tests.support.jobs import pytorch_job, role
from tests.support.pods import pods, resolved_job
from trainop.jobs import Settings, build_pod, resolve_job
from trainop.jobs.render.events import spec_warnings
from trainop.kinds.paddle import Paddle
from trainop.kinds.tensorflow import TensorFlow


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def expanded(container):
    seen = {}
    for each in container.get("env", ()):
        value = each.get("value", "10.0.0.7")
        seen[each["name"]] = re.sub(r"\$\((\w+)\)", lambda ref: seen.get(ref[1], ref[0]), value)
    return seen


def worker(container=None, index=1, *, master=True, spec=None, annotations=None, **pod_spec):
    roles = {"Master": role()} if master else {}
    roles["Worker"] = role(2, container=container, **pod_spec)
    manifest = pytorch_job(roles=roles, spec=spec, annotations=annotations)
    return pods(manifest)[f"j-worker-{index}"]["spec"]


def main(*arguments, **options):
    return expanded(worker(*arguments, **options)["containers"][0])


def other_kind(kind, key, roles):
    job = resolve_job(
        kind, kind.model.model_validate({"metadata": {"name": "j"}, "spec": {key: roles}})
    )
    return build_pod(job, next(job.replicas()), Settings())["spec"]


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"NODE_RANK": "$(RANK)"}, {"NODE_RANK": "2"}),
        ({"A": "$(MASTER_ADDR):$(MASTER_PORT)", "B": "$(A)"}, {"B": "j-master-0:23456"}),
        ({"RANK": "9", "A": "$(RANK)"}, {"RANK": "2", "A": "2"}),
        ({"A": "$(RANK)", "RANK": "9"}, {"RANK": "2", "A": "2"}),
        ({"RANK": "1$(RANK)"}, {"RANK": "2"}),
        ({"A": "$(PYTHONUNBUFFERED)$(OTHER)"}, {"A": "1$(OTHER)"}),
        ({"PYTHONUNBUFFERED": "0"}, {"PYTHONUNBUFFERED": "0"}),
    ],
)
def test_references_to_ours_expand_and_ours_win_but_for_conveniences(own, expected):
    assert main(env(**own)).items() >= expected.items()


def test_a_convenience_that_the_template_sets_is_no_clash():
    roles = {"Master": role(container=env(PYTHONUNBUFFERED="0"))}

    assert list(spec_warnings(resolved_job(pytorch_job(roles=roles)))) == []


def test_the_specs_values_can_still_refer_to_the_templates_variables():
    own = env(STORE="etcd", COPY="$(PET_RDZV_ENDPOINT)", RUN="7")
    spec = {"elasticPolicy": {"rdzvHost": "$(STORE)", "rdzvId": "$(RUN)"}}

    seen = main(own, spec=spec)

    assert (seen["COPY"], seen["PET_RDZV_ID"]) == ("etcd:23456", "7")


def test_one_of_ours_that_moves_takes_along_what_it_refers_to():
    own = {"name": "paddle"} | env(A="$(PADDLE_MASTER)")

    spec = other_kind(Paddle(), "paddleReplicaSpecs", {"Worker": role(container=own)})

    assert expanded(spec["containers"][0])["A"] == "10.0.0.7:36543"


def test_the_templates_init_containers_get_them_and_keep_their_own():
    fetch = {"name": "fetch", "image": "f"} | env(SHARD="part-$(RANK)", WORLD_SIZE="1")

    theirs, ours = worker(initContainers=[fetch])["initContainers"]

    expected = {"SHARD": "part-2", "MASTER_ADDR": "j-master-0", "WORLD_SIZE": "1"}
    assert expanded(theirs).items() >= expected.items()
    assert "env" not in ours


def test_a_kind_that_keeps_them_from_sidecars_keeps_them_from_native_sidecars_too():
    inits = [{"name": "board", "restartPolicy": "Always"}, {"name": "fetch"}]
    roles = {"Worker": role(2, container={"name": "tensorflow"}, initContainers=inits)}

    spec = other_kind(TensorFlow(), "tfReplicaSpecs", roles)

    assert [list(expanded(each)) for each in spec["initContainers"]] == [[], ["TF_CONFIG"]]


@pytest.mark.parametrize(
    ("container", "annotation", "meets"),
    [
        ({"command": ["torchrun", "train.py"]}, None, True),
        ({"command": ["torchrun", "--nnodes=12", "train.py"]}, None, True),
        ({"command": ["torchrun", "--nnodes=1", "train.py"]}, None, False),
        ({"command": ["torchrun"], "args": ["--nnodes", "1:1", "train.py"]}, None, False),
        ({"args": ["-m", "torch.distributed.run", "--standalone", "train.py"]}, None, False),
        ({"command": ["sh", "-c", "cd x; torchrun \\\n --nnodes='1' train.py"]}, None, False),
        ({"command": ["torchrun", "--nnodes=$(N)"], **env(N="1")}, None, False),
        ({"command": ["sh", "-c", "torchrun --nnodes ${N} t.py"], **env(N="1")}, None, False),
        ({"command": ["bash", "run.sh"]}, "false", False),
        ({"command": ["wrapper", "--standalone"]}, "true", True),
    ],
)
def test_workers_with_no_master_meet_unless_they_are_independent(container, annotation, meets):
    annotations = annotation and {"trainop/meet-at-worker-0": annotation}

    seen = main(container, master=False, annotations=annotations)

    ours = {"PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NODE_RANK"}
    assert seen.keys() & ours == (ours if meets else set())


@pytest.mark.parametrize(
    ("policy", "own", "index", "options"),
    [
        ({}, {}, 0, "is_host=1"),
        ({}, {}, 1, None),
        ({"rdzvConf": [{"key": "a", "value": "1"}]}, {}, 0, "a=1,is_host=1"),
        ({"rdzvConf": [{"key": "is_host", "value": "0"}]}, {}, 0, "is_host=0"),
        ({}, {"PET_RDZV_CONF": "a=1"}, 0, "a=1"),
        ({"rdzvHost": "store"}, {}, 0, None),
        ({"rdzvBackend": "etcd"}, {}, 0, None),
    ],
)
def test_worker_0_is_told_that_it_hosts_the_rendezvous(policy, own, index, options):
    seen = main(env(**own), index, master=False, spec={"elasticPolicy": policy})

    assert seen.get("PET_RDZV_CONF") == options


@pytest.mark.parametrize(
    ("pod_spec", "own", "address"),
    [
        ({}, {}, None),
        ({"hostNetwork": True}, {}, "10.0.0.7"),
        ({"hostname": "fixed"}, {}, "10.0.0.7"),
        ({"hostNetwork": True}, {"PET_LOCAL_ADDR": "ib0.local"}, "ib0.local"),
    ],
)
def test_an_elastic_pod_whose_host_name_does_not_resolve_hands_out_its_ip(pod_spec, own, address):
    seen = main(env(**own), spec={"elasticPolicy": {}}, **pod_spec)

    assert seen.get("PET_LOCAL_ADDR") == address
