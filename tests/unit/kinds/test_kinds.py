"""What each kind puts in its pods, and who ends its jobs."""

import json

import pytest

from tests.support.rules import KINDS, edited, job
from trainop.jobs import Blueprint, Settings, Tally, build_pod, resolve_job
from trainop.kinds import select_kinds
from trainop_api import (
    GenericJob,
    JAXJob,
    PaddleJob,
    RunPolicyDefaults,
    TFJob,
    TrainingJob,
    XGBoostJob,
)

LEADER = "training.kubeflow.org/job-role"


def resolve(model, roles=None, changes=(), kind=None, **spec):
    document = edited(job(model, roles=roles, **spec), {"metadata.namespace": "n", **dict(changes)})
    return resolve_job(kind or KINDS[model], model.model_validate(document))


def pods(resolved):
    return {each.name[2:]: build_pod(resolved, each, Settings()) for each in resolved.replicas()}


def env(pod, container=0):
    entries = pod["spec"]["containers"][container].get("env", ())
    return [(each["name"], each.get("value", each.get("valueFrom"))) for each in entries]


def leaders(resolved):
    return [name for name, pod in pods(resolved).items() if LEADER in pod["metadata"]["labels"]]


def succeeds(resolved, abandoned=0, **succeeded):
    tally = {
        name: Tally(role.replicas, 0, set(succeeded.get(name, ())), abandoned)
        for name, role in resolved.roles.items()
    }
    return resolved.kind.has_succeeded(resolved, tally)


def port(model, role, name, number):
    ports = [{"name": name, "containerPort": number}]
    return {f"spec.{model.replica_key()}.{role}.template.spec.containers.0.ports": ports}


def test_tf_config_byte_for_byte():
    assert env(pods(resolve(TFJob, {"Worker": 1, "PS": 1}))["worker-0"]) == [
        (
            "TF_CONFIG",
            '{"cluster":{"ps":["j-ps-0.n.svc:2222"],"worker":["j-worker-0.n.svc:2222"]},'
            '"task":{"type":"worker","index":0},"environment":"cloud"}',
        )
    ]


def test_tf_config_has_each_roles_own_port_and_the_cluster_domain(monkeypatch):
    monkeypatch.setenv("CUSTOM_CLUSTER_DOMAIN", "corp.local")
    (kind,) = select_kinds(["tfjob"])
    roles = {"WORKER": 1, "evaluator": 1, "Chief": 1, "PS": 0}
    resolved = resolve(TFJob, roles, port(TFJob, "Chief", "tfjob-port", 1), kind)
    assert env(pods(resolved)["evaluator-0"])[0][1] == (
        '{"cluster":{"chief":["j-chief-0.n.svc.corp.local:1"],'
        '"evaluator":["j-evaluator-0.n.svc.corp.local:2222"],"ps":[],'
        '"worker":["j-worker-0.n.svc.corp.local:2222"]},'
        '"task":{"type":"evaluator","index":0},"environment":"cloud"}'
    )


@pytest.mark.parametrize(
    ("roles", "pod", "cluster"),
    [
        (
            {"Worker": 2, "PS": 2},
            "worker-1",
            '{"worker":{"1":"j-worker-1.n.svc:2222"},'
            '"ps":["j-ps-0.n.svc:2222","j-ps-1.n.svc:2222"]}',
        ),
        ({"Worker": 2}, "worker-1", '{"worker":{"1":"j-worker-1.n.svc:2222"},"ps":null}'),
        ({"Worker": 2, "PS": 2}, "ps-1", '{"worker":{},"ps":["j-ps-1.n.svc:2222"]}'),
        ({"Worker": 2, "Evaluator": 2}, "evaluator-1", '{"worker":{},"ps":[]}'),
    ],
)
def test_tf_config_with_dynamic_workers(roles, pod, cluster):
    task = f'{{"type":"{pod[:-2]}","index":1}}'
    built = pods(resolve(TFJob, roles, enableDynamicWorker=True))[pod]
    assert env(built) == [("TF_CONFIG", f'{{"cluster":{cluster},"task":{task}}}')]


def test_tf_config_skips_sidecars_and_a_job_of_one_replica():
    containers = [{"name": "side", "image": "i"}, {"name": "tensorflow", "image": "i"}]
    changes = {"spec.tfReplicaSpecs.Worker.template.spec.containers": containers}
    pod = pods(resolve(TFJob, {"Worker": 2}, changes))["worker-0"]
    assert (env(pod, 0), env(pod, 1)[0][0]) == ([], "TF_CONFIG")
    assert env(pods(resolve(TFJob, {"Worker": 1, "Other": 1}))["worker-0"]) == []


def test_who_ends_a_tf_job():
    workers = resolve(TFJob, {"Worker": 2, "PS": 1})
    assert succeeds(workers, Worker=[0])
    assert not succeeds(workers, Worker=[1], PS=[0])
    everyone = resolve(TFJob, {"Worker": 2}, successPolicy="AllWorkers")
    assert succeeds(everyone, Worker=[0, 1])
    assert not succeeds(everyone, Worker=[0])
    chief = resolve(TFJob, {"master": 2, "Worker": 1})
    assert succeeds(chief, Master=[0, 1])
    assert not succeeds(chief, Master=[0], Worker=[0])
    assert not succeeds(resolve(TFJob, {"Worker": 0, "PS": 1}), PS=[0])


@pytest.mark.parametrize(
    ("model", "roles", "expected"),
    [
        (TFJob, {"Chief": 2, "Worker": 1}, ["chief-0", "chief-1"]),
        (TFJob, {"PS": 1, "Worker": 2}, ["worker-0"]),
        (PaddleJob, {"Master": 2, "Worker": 1}, ["master-0", "master-1"]),
        (PaddleJob, {"Worker": 2}, ["worker-0"]),
        (XGBoostJob, {"Master": 1, "Worker": 1}, ["master-0"]),
        (JAXJob, {"Worker": 2}, ["worker-0"]),
    ],
)
def test_which_pods_are_labelled_master(model, roles, expected):
    assert leaders(resolve(model, roles)) == expected


def test_paddle_in_collective_mode():
    built = pods(resolve(PaddleJob, {"Worker": 2}))
    common = [("PYTHONUNBUFFERED", "1"), ("PADDLE_JOB_ID", "j"), ("PADDLE_NNODES", "2")]
    assert env(built["worker-0"]) == [
        *common,
        ("POD_IP_DUMMY", {"fieldRef": {"fieldPath": "status.podIP"}}),
        ("PADDLE_MASTER", "$(POD_IP_DUMMY):36543"),
    ]
    assert env(built["worker-1"]) == [*common, ("PADDLE_MASTER", "j-worker-0:36543")]
    assert built["worker-1"]["spec"]["restartPolicy"] == "OnFailure"


def test_paddle_with_parameter_servers():
    changes = port(PaddleJob, "Master", "master", 7)
    built = pods(resolve(PaddleJob, {"Master": 2, "Worker": 1}, changes))
    server, master = ("PADDLE_SERVER_NUM", "1"), ("PADDLE_MASTER", "j-master-0:7")
    assert env(built["master-0"])[4:] == [("PADDLE_MASTER", "$(POD_IP_DUMMY):7"), server]
    assert env(built["master-1"])[3:] == [master, server]
    assert env(built["worker-0"])[3:] == [master, ("PADDLE_TRAINER_NUM", "1")]


def test_xgboost_variables():
    resolved = resolve(XGBoostJob, changes=port(XGBoostJob, "Worker", "xgboostjob-port", 7))
    assert env(pods(resolved)["worker-1"]) == [
        ("MASTER_PORT", "9999"),
        ("MASTER_ADDR", "j-master-0"),
        ("WORLD_SIZE", "3"),
        ("RANK", "2"),
        ("PYTHONUNBUFFERED", "1"),
        ("WORKER_PORT", "7"),
        ("WORKER_ADDRS", "j-worker-0,j-worker-1"),
    ]
    alone = pods(resolve(XGBoostJob, {"Master": 1}))["master-0"]
    assert env(alone)[2:] == [("WORLD_SIZE", "1"), ("RANK", "0"), ("PYTHONUNBUFFERED", "1")]


def test_a_stored_xgboost_job_without_a_master_has_no_pods():
    assert pods(resolve(XGBoostJob, {"Worker": 1})) == {}


def test_jax_variables():
    assert env(pods(resolve(JAXJob))["worker-1"]) == [
        ("PYTHONUNBUFFERED", "1"),
        ("COORDINATOR_PORT", "6666"),
        ("COORDINATOR_ADDRESS", "j-worker-0"),
        ("NUM_PROCESSES", "2"),
        ("PROCESS_ID", "1"),
    ]


def test_generic_variables():
    resolved = resolve(
        GenericJob, {"learner": 2, "Data-Feed": 1}, port(GenericJob, "Data-Feed", "", 7)
    )
    pod = pods(resolved)["learner-1"]
    assert pod["spec"]["restartPolicy"] == "Never"
    assert dict(env(pod)) == {
        "TRAINOP_JOB": "j",
        "TRAINOP_ROLE": "learner",
        "TRAINOP_INDEX": "1",
        "TRAINOP_RANK": "2",
        "TRAINOP_WORLD_SIZE": "3",
        "TRAINOP_ROLES": "data-feed,learner",
        "TRAINOP_DATA_FEED_REPLICAS": "1",
        "TRAINOP_DATA_FEED_PATTERN": "j-data-feed-%d",
        "TRAINOP_DATA_FEED_HOST": "j-data-feed-0",
        "TRAINOP_DATA_FEED_HOSTS": "j-data-feed-0",
        "TRAINOP_DATA_FEED_PORT": "7",
        "TRAINOP_LEARNER_REPLICAS": "2",
        "TRAINOP_LEARNER_PATTERN": "j-learner-%d",
        "TRAINOP_LEARNER_HOST": "j-learner-0",
        "TRAINOP_LEARNER_HOSTS": "j-learner-0,j-learner-1",
    }


def test_a_generic_pod_does_not_grow_with_the_job():
    def size(replicas):
        resolved = resolve(GenericJob, {"a": replicas})
        return len(json.dumps(build_pod(resolved, next(resolved.replicas()), Settings())))

    assert size(10_000) < size(64)


@pytest.mark.parametrize(("names", "main"), [(["a", "b"], "a"), (["a", "kubeflow"], "kubeflow")])
def test_the_main_container_of_a_generic_role(names, main):
    containers = [{"name": name, "image": "i"} for name in names]
    changes = {"spec.replicaSpecs.Worker.template.spec.containers": containers}
    assert resolve(GenericJob, changes=changes).roles["Worker"].container == main


@pytest.mark.parametrize(
    ("policy", "succeeded", "expected"),
    [
        (None, {}, False),
        (None, {"a": [0]}, False),
        (None, {"b": [0]}, True),
        ({"operator": "All"}, {"a": [0, 1]}, False),
        ({"operator": "All"}, {"a": [0, 1], "b": [0]}, True),
        ({"operator": "All", "roles": ["a"]}, {"a": [0, 1]}, True),
        ({"operator": "Any", "roles": ["a"]}, {"b": [0]}, False),
        ({"operator": "All", "roles": ["empty"]}, {"b": [0]}, False),
    ],
)
def test_who_ends_a_generic_job(policy, succeeded, expected):
    resolved = resolve(GenericJob, {"a": 2, "b": 1, "empty": 0}, successPolicy=policy)
    assert succeeds(resolved, **succeeded) is expected


def test_a_plain_training_job_has_edls_defaults():
    trainer = {"spec.trainer.entrypoint": "train", "spec.trainer.workspace": "/w"}
    cpu = {"spec.trainer.resources.requests.cpu": "1500m"}
    built = pods(resolve(TrainingJob, changes=trainer | cpu))
    assert list(built) == ["pserver-0", "trainer-0", "trainer-1"]
    for name, label, verb, restart_policy in [
        ("pserver-0", "paddle-job-pserver", "start_pserver", "Always"),
        ("trainer-1", "paddle-job", "start_trainer", "Never"),
    ]:
        (container,) = built[name]["spec"]["containers"]
        assert built[name]["metadata"]["labels"][label] == "j"
        assert built[name]["spec"]["restartPolicy"] == restart_policy
        assert container["image"] == "paddlepaddle/paddlecloud-job"
        assert container["command"] == ["paddle_k8s", verb]
        assert container["ports"] == [
            {"name": "jobport-7164", "containerPort": 7164},
            {"name": "jobport-7165", "containerPort": 7165},
        ]
        assert dict(env(built[name])) == {
            "PADDLE_JOB_NAME": "j",
            "TRAINERS": "2",
            "PADDLE_INIT_NUM_GRADIENT_SERVERS": "2",
            "PSERVERS": "1",
            "ENTRY": "train",
            "TOPOLOGY": "train",
            "TRAINER_PACKAGE": "/w",
            "PADDLE_INIT_PORT": "7164",
            "PADDLE_INIT_PORTS_NUM": "1",
            "PADDLE_INIT_PORTS_NUM_FOR_SPARSE": "1",
            "PADDLE_INIT_NUM_PASSES": "1",
            "PADDLE_INIT_USE_GPU": "0",
            "PADDLE_INIT_TRAINER_COUNT": "2",
            "LD_LIBRARY_PATH": "/usr/local/cuda/lib64",
            "NAMESPACE": {"fieldRef": {"fieldPath": "metadata.namespace"}},
            "POD_IP": {"fieldRef": {"fieldPath": "status.podIP"}},
        }


def test_a_fault_tolerant_training_job_with_gpus_and_volumes():
    volumes, mounts = [{"name": "v", "emptyDir": {}}], [{"name": "v", "mountPath": "/v"}]
    gpus = {"limits": {"alpha.kubernetes.io/nvidia-gpu": 4}}
    changes = {"spec.trainer.resources": gpus, "spec.trainer.replicas": 3}
    spec = {"fault_tolerant": True, "host_network": True, "volumes": volumes}
    built = pods(resolve(TrainingJob, changes=changes, VolumeMounts=mounts, **spec))

    assert list(built) == ["master-0", "pserver-0", "trainer-0", "trainer-1", "trainer-2"]
    assert built["master-0"]["metadata"]["labels"]["paddle-job-master"] == "j"
    assert all(p["spec"]["hostNetwork"] and p["spec"]["volumes"] == volumes for p in built.values())
    by_name = {c["name"]: c for pod in built.values() for c in pod["spec"]["containers"]}
    assert {
        name: (c["command"][1], "env" in c, "volumeMounts" in c, c.get("imagePullPolicy"))
        for name, c in by_name.items()
    } == {
        "master": ("start_master", False, True, "Always"),
        "etcd": ("-name", True, False, "Always"),
        "pserver": ("start_new_pserver", True, False, None),
        "trainer": ("start_new_trainer", True, True, "Always"),
    }
    assert by_name["trainer"]["resources"] == {"limits": {"nvidia.com/gpu": 4}}
    variables = dict(env(built["trainer-2"]))
    wanted = {"TRAINERS": "2", "PADDLE_INIT_USE_GPU": "1", "PADDLE_INIT_TRAINER_COUNT": "4"}
    assert wanted.items() <= variables.items()


def test_who_ends_a_training_job():
    resolved = resolve(TrainingJob, fault_tolerant=True)
    assert succeeds(resolved, Trainer=[0, 1])
    assert succeeds(resolved, Trainer=[1], abandoned=1)
    assert not succeeds(resolved, Trainer=[1], PServer=[0], Master=[0])
    assert not succeeds(resolved, abandoned=2)


def test_a_training_job_tells_of_the_administrators_clean_up():
    plain = resolve(TrainingJob)
    cleaned = Blueprint(plain.kind, plain.stored, RunPolicyDefaults(clean_pod_policy="All"))
    said = [
        event.message
        for resolved in (plain, cleaned)
        for event in resolved.kind.parting_events(resolved)
    ]
    assert said == ["All pods kept", "All pods cleaned"]
