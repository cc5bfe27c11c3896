import json
import subprocess
import sys

import psutil
import pytest

from kubeloop import Client, ConfigError, Forbidden
from kubeloop.envtest import ControlPlane, EnvtestError, eventually, find_binaries
from kubeloop.envtest.binaries import ETCD_VERSION, KUBERNETES_VERSION
from tests.support.controllers import running_controllers
from tests.support.processes import survivors

MANAGER = "kube-controller-manager"
POD = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}


async def test_a_service_account_has_only_the_permissions_bound_to_it(control_plane, namespace):
    kubeconfig = await control_plane.service_account_kubeconfig("reader", namespace)
    async with Client.connect(kubeconfig) as reader:
        pods = f"/api/v1/namespaces/{namespace}/pods"
        with pytest.raises(Forbidden):
            await reader.request("GET", pods)

        await control_plane.kubectl(
            "create", "role", "r", "--verb=list", "--resource=pods", "-n", namespace
        )
        account = f"--serviceaccount={namespace}:reader"
        await control_plane.kubectl(
            "create", "rolebinding", "r", "--role=r", account, "-n", namespace
        )

        async def may_list():
            try:
                return await reader.request("GET", pods)
            except Forbidden:
                return None

        assert json.loads(await eventually(may_list))["kind"] == "PodList"


async def test_an_installed_crd_is_served_at_once(control_plane, client, namespace):
    schema = {"openAPIV3Schema": {"type": "object"}}
    await control_plane.install_crds(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "probes.envtest.example.com"},
            "spec": {
                "group": "envtest.example.com",
                "scope": "Namespaced",
                "names": {"kind": "Probe", "plural": "probes"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    probe = await client.discover("envtest.example.com/v1", "Probe")
    assert (await client.create(probe, {"metadata": {"name": "a"}}, namespace)).metadata.uid


async def test_a_failing_kubectl_raises_with_its_output(control_plane):
    with pytest.raises(EnvtestError, match='pods "absent" not found'):
        await control_plane.kubectl("get", "pod", "absent")


async def test_a_second_plane_schedules_survives_a_restart_and_leaves_nothing(control_plane):
    before = set(psutil.Process().children(recursive=True))
    async with ControlPlane(scheduler=True) as second:
        assert second.url != control_plane.url
        node = {"metadata": {"name": "n"}, "status": {"allocatable": {"pods": "1"}}}
        await second.client.request("POST", "/api/v1/nodes", body=node)
        await second.client.request("POST", "/api/v1/namespaces/default/pods", body=POD)

        async def node_of_pod():
            pod = await second.client.request("GET", "/api/v1/namespaces/default/pods/p")
            return json.loads(pod)["spec"].get("nodeName")

        assert await eventually(node_of_pod, 60) == "n"
        await second.restart_api_server()
        assert await node_of_pod() == "n"

        started = set(psutil.Process().children(recursive=True)) - before
        connections = [c for process in started for c in process.net_connections()]
        assert {c.laddr.ip for c in connections if c.status == "LISTEN"} == {"127.0.0.1"}
    assert not survivors(started)
    assert not second.folder.exists()


async def test_a_server_that_cannot_start_is_reported_with_its_log():
    with pytest.raises(EnvtestError, match=r"(?s)kube-apiserver ended.*unknown flag: --nonsense"):
        async with ControlPlane(api_server_flags=["--nonsense"]):
            pass


async def test_kubebuilder_assets_are_used_and_checked(control_plane, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").symlink_to(control_plane.binaries.etcd)
    with pytest.raises(EnvtestError, match="lacks kube-apiserver, kubectl"):
        await find_binaries()

    (tmp_path / "kube-apiserver").symlink_to(control_plane.binaries.api_server)
    (tmp_path / "kubectl").symlink_to(control_plane.binaries.kubectl)
    assert (await find_binaries()).etcd == tmp_path / "etcd"


async def test_a_cache_without_the_controller_manager_gets_it_only_when_it_is_needed(
    control_plane, tmp_path, monkeypatch
):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    folder = tmp_path / f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}"
    folder.mkdir()
    for name in ("etcd", "kube-apiserver", "kubectl"):
        (folder / name).symlink_to(control_plane.binaries.folder / name)
    downloads = []

    async def solve(*_, **__):
        return []

    async def install(_records, prefix, **_):
        downloads.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        for name in ("etcd", "kubectl", "kube-apiserver", "kube-scheduler", MANAGER):
            (prefix / "bin" / name).touch(mode=0o755)

    monkeypatch.setattr("rattler.solve", solve)
    monkeypatch.setattr("rattler.install", install)

    assert ((await find_binaries()).folder, downloads) == (folder, [])
    for _ in range(2):
        assert (await find_binaries(controller_manager=True)).controller_manager.exists()
    assert len(downloads) == 1


async def test_an_unknown_controller_is_reported_by_name(control_plane):
    with pytest.raises(EnvtestError, match=rf"(?s){MANAGER} ended.*nonsense.*not in the list"):
        async with running_controllers(control_plane, "nonsense"):
            pass


async def test_a_test_finds_no_cluster_by_default():
    with pytest.raises(ConfigError):
        async with Client.connect():
            pass


def test_the_plugin_loads_no_heavy_library():
    script = "import sys, kubeloop.envtest.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"aiohttp", "cryptography", "kubernetes_asyncio", "pydantic"} & set(loaded)
