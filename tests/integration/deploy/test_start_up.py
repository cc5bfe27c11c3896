import json
import os
import time

from kubeloop.envtest import Answer, eventually, reserved_port
from tests.support.jobs import exited, pytorch_job, role
from tests.support.local import output_of
from tests.support.operator import run_operator


async def test_no_cluster_gives_one_line(control_plane, tmp_path):
    homeless = {k: v for k, v in os.environ.items() if k != "KUBECONFIG"} | {"HOME": str(tmp_path)}
    [line] = (await output_of(code=1, env=homeless)).splitlines()
    assert "no cluster is configured" in line

    with reserved_port() as port:
        kubeconfig = control_plane.write_kubeconfig(server=f"https://127.0.0.1:{port}")
        [line] = (await output_of("-kubeconfig", kubeconfig, code=1)).splitlines()
    assert f"127.0.0.1:{port}" in line


async def test_no_permission_gives_one_line(control_plane, crds):
    async with run_operator(control_plane, rights=[], wait=False) as operator:
        error = await operator.sole_error()
    assert "is forbidden" in error
    assert "bind this account to a role" in error


async def test_training_operators_arguments_work(start_operator, cluster):
    operator = await start_operator(
        *("-enable-scheme", "pytorchjob", "--enable-scheme=MPIJob", "-controller-threads=3"),
        *("--kube-api-qps", "20", "--kube-api-burst=1", "-zap-devel", "--webhook-server-port=1"),
        "-pytorch-init-container-image=busybox:1.37",
    )
    submitted = time.monotonic()
    await cluster.submit(pytorch_job(workers=19))
    pods = await cluster.wait_pods(20)

    # 20 services and 20 pods. A busy machine can only add to this.
    assert time.monotonic() - submitted >= 39 / 20
    assert pods["j-worker-0"]["spec"]["initContainers"][0]["image"] == "busybox:1.37"
    assert (await operator.metrics()).value(
        "controller_runtime_max_concurrent_reconciles", controller="pytorchjob-controller"
    ) == 3
    for flag in ("--zap-devel", "--webhook-server-port"):
        assert f"Ignored {flag}" in operator.log


async def test_logs_are_json_and_name_the_job_but_no_secret(start_operator, cluster, proxy):
    operator = await start_operator("--zap-log-level=debug", proxy=proxy)
    proxy.inject(Answer(500), lambda request: request.resource == "pytorchjobs/status")
    secret = {"env": [{"name": "API_KEY", "value": "from-the-environment"}]}
    await cluster.launch(pytorch_job(roles={"Master": role(restart="Never", container=secret)}))
    await cluster.report("j-master-0", exited(1, message="from-the-pods-log"))
    await eventually(lambda: "PyTorchJob is Failed" in operator.log)
    assert await operator.stop() == 0

    records = [json.loads(line) for line in operator.log.splitlines()]
    about_job = [record for record in records if record.get("key") == f"{cluster.namespace}/j"]
    assert {record["level"] for record in about_job} >= {"info", "error"}
    assert {record["controller"] for record in about_job} == {"pytorchjob-controller"}
    for text in (operator.token.rpartition(".")[2], "from-the-environment", "from-the-pods-log"):
        assert text not in operator.log
