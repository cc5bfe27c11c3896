import pytest

from trainop.local.addresses import Addresses

PORTS = {
    ("j-master-0", 23456): 100,
    ("j-worker-0", 23456): 200,
    ("j-worker-1", 23456): 201,
    ("j-worker-0", 29400): 300,
}


def rewritten(env=None, command=("true",), pod="j-worker-1"):
    addresses = Addresses(pod, {23456}, "j", "ns", ["master", "worker"], lambda *key: PORTS[key])
    entries = [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in (env or {}).items()
    ]
    container = addresses.rewrite({"env": entries, "command": command})
    return {each["name"]: each.get("value") for each in container["env"]}, container["command"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("j-master-0", "127.0.0.1"),
        ("j-master-0.j", "127.0.0.1"),
        ("j-worker-0.j.ns.svc:29400", "127.0.0.1:300"),
        ("tcp://j-master-0:23456/", "tcp://127.0.0.1:100/"),
        ("j-worker-0.ns.svc.cluster.local:29400", "127.0.0.1:300"),
        (
            '{"worker":["j-worker-0.ns.svc:23456","j-worker-1.ns.svc:23456"]}',
            '{"worker":["127.0.0.1:200","127.0.0.1:201"]}',
        ),
        ("0.0.0.0:23456", "0.0.0.0:201"),
    ],
)
def test_an_address_of_the_job_becomes_a_local_one(value, expected):
    assert rewritten({"X": value})[0] == {"X": expected}


@pytest.mark.parametrize(
    "value",
    [
        "/out/j-master-0",
        "j-master-0.pt",
        "j-run-1",
        "other-j-master-0",
        "j-master-0.elsewhere.svc:23456",
        "localhost:5432",
        "--seed 23456",
        "--db-port=5432",
    ],
)
def test_other_text_is_left_alone(value):
    assert rewritten({"X": value}, [value]) == ({"X": value}, [value])


@pytest.mark.parametrize(
    ("address", "port"),
    [("MASTER_ADDR", "MASTER_PORT"), ("COORDINATOR_ADDRESS", "COORDINATOR_PORT")],
)
def test_a_port_belongs_to_the_address_of_the_same_name(address, port):
    env, _ = rewritten({port: "23456", address: "j-master-0", "OWN_PORT": "23456"})
    assert env == {port: "100", address: "127.0.0.1", "OWN_PORT": "201"}


def test_a_port_shared_by_a_list_of_addresses_is_the_pods_own():
    env, _ = rewritten({"WORKER_ADDRS": "j-worker-0,j-worker-1", "WORKER_PORT": "23456"})
    assert env == {"WORKER_ADDRS": "127.0.0.1,127.0.0.1", "WORKER_PORT": "201"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["--master_port", "23456"], ["--master_port", "100"]),
        (["run --master-port=23456 x"], ["run --master-port=100 x"]),
        (["--to=${MASTER_ADDR}:23456"], ["--to=127.0.0.1:100"]),
        (["--to=$$MASTER_ADDR:23456"], ["--to=127.0.0.1:100"]),
        (["--to=$(MASTER_ADDR):23456"], ["--to=127.0.0.1:100"]),
        (["--ps-host=j-worker-0", "--ps-port=29400"], ["--ps-host=127.0.0.1", "--ps-port=300"]),
    ],
)
def test_arguments_are_rewritten_like_variables(command, expected):
    assert rewritten({"MASTER_ADDR": "j-master-0"}, command)[1] == expected


def test_a_reference_that_a_kubelet_would_not_expand_is_no_address():
    env = {"EARLY": "$(ADDR):23456", "ADDR": "j-master-0", "ESCAPED": "$$(ADDR):23456"}
    command = ["$$(ADDR):23456", "$(addr):23456"]
    assert rewritten(env, command) == (env | {"ADDR": "127.0.0.1"}, command)


def test_a_leader_that_names_itself_by_its_ip_agrees_with_its_peers():
    own_ip = {"IP": {"fieldRef": {"fieldPath": "status.podIP"}}}
    leader, _ = rewritten(own_ip | {"PADDLE_MASTER": "$(IP):23456"}, pod="j-worker-0")
    peer, _ = rewritten({"PADDLE_MASTER": "j-worker-0:23456"})
    assert leader["PADDLE_MASTER"] == peer["PADDLE_MASTER"] == "127.0.0.1:200"


@pytest.mark.parametrize(("pod", "is_host"), [("j-worker-0", 1), ("j-worker-1", 0)])
def test_only_the_named_pod_hosts_the_rendezvous(pod, is_host):
    given = {
        "PET_RDZV_ENDPOINT": "j-worker-0:29400",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_CONF": "timeout=9",
    }
    env, _ = rewritten(given, pod=pod)
    assert env["PET_RDZV_ENDPOINT"] == "127.0.0.1:300"
    assert env["PET_RDZV_CONF"] == f"timeout=9,is_host={is_host}"
