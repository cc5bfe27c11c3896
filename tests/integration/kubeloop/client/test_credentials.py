"""What kubectl cannot be the oracle for: rotation, a pod's settings, and having no server."""

import asyncio
import json
import os
import sys
import tempfile
import time
from datetime import UTC, datetime

import psutil
import pytest
import yaml

from kubeloop import Client, ConfigError, Forbidden, Unauthorized, Unreachable
from kubeloop._client import config_source
from kubeloop.envtest import ControlPlane, eventually
from kubeloop.envtest.certificates import Certificates
from tests.integration.kubeloop.client.oracle.cases import V1
from tests.integration.kubeloop.client.oracle.servers import Servers
from tests.support.widgets import ConfigMap, named


@pytest.fixture
async def servers(tmp_path):
    async with Servers(tmp_path, isolated=False) as started:
        yield started


@pytest.fixture
def write_config(servers, tmp_path):
    """Writes a kubeconfig for one of `servers`."""

    def write(user, server="dev", path=tmp_path / "config", **more):
        address, authority = servers.values[server], servers.values["ca-data"]
        cluster = {"server": f"https://{address}", "certificate-authority-data": authority}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
            "clusters": [{"name": "k", "cluster": cluster | more}],
            "users": [{"name": "u", "user": user}],
        }
        path.write_text(json.dumps(config))
        return path

    return write


@pytest.fixture
def seen(servers):
    """Makes a request, and returns one thing that the server saw of it."""

    async def probe(client, what):
        await client.create(ConfigMap, named("probe"))
        return servers.seen[what]

    return probe


class Plugin:
    """An exec plugin that prints what was last issued, and waits while there is nothing."""

    def __init__(self, folder):
        self.answer, self._runs = folder / "answer", folder / "runs"
        script = 'echo $$ >> "$1"; echo Enter ABCD >&2; until cat "$0" 2>&-; do sleep 0.05; done'
        arguments = ["-c", script, str(self.answer), str(self._runs)]
        self.user = {"exec": {"apiVersion": V1, "command": "sh", "args": arguments}}
        self._runs.touch()

    def issue(self, expires=None, **status):
        if expires:
            status["expirationTimestamp"] = datetime.fromtimestamp(expires, UTC).isoformat()
        draft = self.answer.with_suffix(".new")
        draft.write_text(json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status}))
        draft.replace(self.answer)

    def pids(self):
        return [int(pid) for pid in self._runs.read_text().split()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def enter_pod(tmp_path, monkeypatch):
    """Gives this process a service account's files and variables, for a server of the test's."""

    def enter(address, authority, token="mounted", namespace="mounted"):
        for name, text in {"token": token, "namespace": namespace, "ca.crt": authority}.items():
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(config_source, "SERVICE_ACCOUNT", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", address.split(":")[0])
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", address.split(":")[1])
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv("POD_NAMESPACE", raising=False)
        monkeypatch.delenv("KUBECONFIG")

    return enter


async def test_a_rotated_token_is_read_after_a_401(control_plane, namespace, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired")
    async with Client.connect(control_plane.write_kubeconfig(user={"tokenFile": str(token)})) as c:
        with pytest.raises(Unauthorized):
            await c.list(ConfigMap, namespace)
        token.write_text(control_plane.token + "\n")
        assert await c.list(ConfigMap, namespace) == []


async def test_a_rotated_client_certificate_is_read_after_a_401(tmp_path):
    for name in ("trusted", "in-use"):
        (tmp_path / name).mkdir()
    trusted, in_use = (Certificates.write(tmp_path / name) for name in ("trusted", "in-use"))
    user = {"client-certificate": str(in_use.certificate), "client-key": str(in_use.key)}
    async with (
        ControlPlane(api_server_flags=[f"--client-ca-file={trusted.authority}"]) as plane,
        Client.connect(plane.write_kubeconfig(user=user)) as client,
    ):
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        with pytest.raises(Unauthorized):
            await client.request("POST", path, body={})
        trusted.certificate.replace(in_use.certificate)
        trusted.key.replace(in_use.key)
        review = json.loads(await client.request("POST", path, body={}))
        assert review["status"]["userInfo"]["username"] == "envtest"


async def test_a_token_that_still_works_is_replaced_in_time(control_plane, namespace, tmp_path):
    token = tmp_path / "token"
    token.write_text(await control_plane.service_account_token("nobody", namespace))
    path = control_plane.write_kubeconfig(user={"tokenFile": str(token)})
    async with Client.connect(path, credentials_interval=0) as c:
        with pytest.raises(Forbidden):
            await c.list(ConfigMap, namespace)
        token.write_text(control_plane.token)
        assert await c.list(ConfigMap, namespace) == []


async def test_an_exec_plugin_runs_again_once_for_many_401s(control_plane, namespace, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer, runs = tmp_path / "answer", tmp_path / "runs"

    def issue(token):
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        answer.write_text(json.dumps(credential))

    script = "import sys; open(sys.argv[2], 'a').write('x'); print(open(sys.argv[1]).read())"
    arguments = ["-S", "-c", script, str(answer), str(runs)]
    plugin = {"apiVersion": version, "command": sys.executable, "args": arguments}
    issue("expired")
    async with Client.connect(control_plane.write_kubeconfig(user={"exec": plugin})) as client:
        issue(control_plane.token)
        await asyncio.gather(*(client.list(ConfigMap, namespace) for _ in range(8)))
    assert runs.read_text() == "xx"


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "[not a mapping]",
        "{current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}],"
        " clusters: [{name: k, cluster: {server: 'https://127.0.0.1:1'}}],"
        " users: [{name: u, user: {token: s3cret, as-groups: [some]}}]}",
        "users: [{name: u, user: {token: s3cret}",
        "{current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}],"
        " users: [{name: u, usr: {token: s3cret}}]}",
    ],
)
async def test_a_bad_kubeconfig_is_one_line_with_its_path_and_no_token(tmp_path, text):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(ConfigError) as raised:
        async with Client.connect(path):
            pass
    assert str(path) in str(raised.value)
    assert "\n" not in str(raised.value)
    assert "s3cret" not in str(raised.value)


async def test_a_context_with_no_server_is_an_error_and_not_a_default_address(tmp_path):
    context = "current-context: c\ncontexts: [{name: c, context: {cluster: k}}]\n"
    for text, problem in {
        "contexts: [{name: c}]": "no current-context",
        context: "no cluster 'k'",
        context + "clusters: [{name: k}]": "has no server",
        context + "clusters: [{name: k, cluster: {server: 'https://'}}]": "must be an https://",
    }.items():
        (tmp_path / "config").write_text(text)
        with pytest.raises(ConfigError, match=problem):
            async with Client.connect(tmp_path / "config"):
                pass


async def test_in_cluster_settings_are_used_and_their_token_rotates(
    control_plane, namespace, tmp_path, enter_pod
):
    authority = control_plane.certificates.authority.read_text()
    enter_pod(control_plane.url.removeprefix("https://"), authority, "expired", namespace)
    async with Client.connect() as client:
        assert (client.server, client.namespace) == (control_plane.url, namespace)
        (tmp_path / "token").write_text(control_plane.token + "\n")
        assert (await client.create(ConfigMap, named("a"))).metadata.namespace == namespace


async def test_a_pod_trusts_an_intermediate_ca(servers, enter_pod, seen):
    enter_pod(servers.values["below-intermediate"], servers.values["intermediate-pem"])
    async with Client.connect() as client:
        assert await seen(client, "authorization") == "Bearer mounted"


@pytest.mark.parametrize("paths", [os.devnull, "{}/missing"])
async def test_a_pod_with_an_empty_kubeconfig_uses_its_service_account(
    servers, enter_pod, seen, monkeypatch, tmp_path, paths
):
    enter_pod(servers.values["dev"], servers.values["ca-pem"])
    monkeypatch.setenv("KUBECONFIG", paths.format(tmp_path))
    async with Client.connect() as client:
        assert await seen(client, "authorization") == "Bearer mounted"
    with pytest.raises(ConfigError, match="no such file"):
        async with Client.connect(tmp_path / "missing"):
            pass


async def test_in_a_pod_a_context_with_no_namespace_takes_the_pods(
    servers, enter_pod, write_config, monkeypatch
):
    enter_pod(servers.values["prod"], servers.values["ca-pem"])
    async with Client.connect(write_config({})) as client:
        assert (client.server, client.namespace) == (f"https://{servers.values['dev']}", "mounted")
    monkeypatch.setenv("POD_NAMESPACE", "variable")
    async with Client.connect(write_config({})) as client:
        assert client.namespace == "variable"


async def test_a_pod_with_no_token_needs_a_kubeconfig(
    servers, enter_pod, write_config, seen, tmp_path
):
    enter_pod(servers.values["prod"], servers.values["ca-pem"])
    (tmp_path / "token").unlink()
    with pytest.raises(ConfigError, match="automountServiceAccountToken"):
        async with Client.connect():
            pass
    (tmp_path / ".kube").mkdir()
    write_config({}, path=tmp_path / ".kube" / "config")
    async with Client.connect() as client:
        assert await seen(client, "server") == "dev"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files in memory")
async def test_inline_certificates_need_no_temporary_directory(
    servers, write_config, plugin, seen, monkeypatch, tmp_path
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    values = servers.values
    inline = {"client-certificate-data": values["bob-data"]}
    inline["client-key-data"] = values["bob-key-data"]
    plugin.issue(clientCertificateData=values["bob-pem"], clientKeyData=values["bob-key-pem"])
    for user in (inline, plugin.user):
        async with Client.connect(write_config(user)) as client:
            assert await seen(client, "certificate") == "bob"


async def test_the_api_server_accepts_impersonation(control_plane):
    user = {"token": control_plane.token, "as": "ann", "as-groups": ["a", "b"]}
    user["as-user-extra"] = {"corp.test/scope": ["read"]}
    async with Client.connect(control_plane.write_kubeconfig(user=user)) as client:
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        assert json.loads(await client.request("POST", path, body={}))["status"]["userInfo"] == {
            "username": "ann",
            "groups": ["a", "b", "system:authenticated"],
            "extra": {"corp.test/scope": ["read"]},
        }


async def test_a_reload_never_shows_another_clusters_token(write_config, seen):
    async with Client.connect(write_config({"token": "dev"}), credentials_interval=0) as client:
        write_config({"token": "prod"}, "prod")
        assert await seen(client, "authorization") == "Bearer dev"
        assert await seen(client, "server") == "dev"


async def test_a_reload_never_shows_the_token_of_a_cluster_behind_another_proxy(
    servers, write_config, seen
):
    def write(proxy):
        return write_config({"token": proxy}, **{"proxy-url": f"http://{servers.values[proxy]}"})

    async with Client.connect(write("proxy"), credentials_interval=0) as client:
        write("other-proxy")
        assert await seen(client, "authorization") == "Bearer proxy"
        assert await seen(client, "proxy") == "proxy"


@pytest.mark.parametrize("token", ["", "withheld"])
async def test_credentials_that_are_kept_off_plain_http_get_a_warning(
    servers, control_plane, seen, caplog, token
):
    url = f"http://{servers.values['plain']}"
    path = control_plane.write_kubeconfig(server=url, user={"token": token})
    async with Client.connect(path) as client:
        assert await seen(client, "authorization") is None
    assert ("no credentials are sent" in caplog.text) == bool(token)


async def test_a_token_file_rotates_after_its_kubeconfig_is_gone(write_config, seen, tmp_path):
    (tmp_path / "token").write_text("old")
    path = write_config({"tokenFile": "token"})
    async with Client.connect(path, credentials_interval=0) as client:
        path.unlink()
        (tmp_path / "token").write_text("new")
        assert await seen(client, "authorization") == "Bearer new"


async def test_a_kubeconfig_in_a_pipe_is_read_once(write_config, seen, caplog):
    reading, writing = os.pipe()
    os.write(writing, write_config({"token": "piped"}).read_bytes())
    os.close(writing)
    async with Client.connect(f"/dev/fd/{reading}", credentials_interval=0) as client:
        assert await seen(client, "authorization") == "Bearer piped"
    os.close(reading)
    assert "Keeping the old" not in caplog.text


async def test_refreshed_oidc_tokens_are_saved(servers, write_config):
    values = servers.values
    config = {"client-id": "c", "idp-issuer-url": f"https://{values['prod']}"}
    config |= {"idp-certificate-authority-data": values["ca-data"], "refresh-token": "first"}
    async with Client.connect(
        path := write_config({"auth-provider": {"name": "oidc", "config": config}})
    ):
        [user] = yaml.safe_load(path.read_text())["users"]
    new = {"refresh-token": "second", "id-token": values["refreshed-jwt"]}
    assert user["user"]["auth-provider"]["config"] == config | new


async def test_the_gcp_auth_provider_runs_its_command(write_config, seen):
    answer = {"credential": {"access_token": "from-gcloud", "token_expiry": "2999-01-01T00:00:00Z"}}
    config = {"cmd-path": "echo", "cmd-args": f"'{json.dumps(answer)}'"}
    async with Client.connect(
        write_config({"auth-provider": {"name": "gcp", "config": config}})
    ) as client:
        assert await seen(client, "authorization") == "Bearer from-gcloud"


async def test_a_plugins_prompt_shows_while_it_waits(write_config, plugin, seen, capfd):
    async def connect():
        async with Client.connect(write_config(plugin.user)) as client:
            return await seen(client, "authorization")

    connecting = asyncio.create_task(connect())
    await eventually(lambda: "ABCD" in capfd.readouterr().err)
    plugin.issue(token="logged-in")
    assert await connecting == "Bearer logged-in"


async def test_a_plugins_certificate_is_replaced_when_it_expires(
    servers, write_config, plugin, seen
):
    def issue(name, expires):
        pem, key = servers.values[f"{name}-pem"], servers.values[f"{name}-key-pem"]
        plugin.issue(expires, clientCertificateData=pem, clientKeyData=key)

    issue("alice", time.time() - 1)
    async with Client.connect(write_config(plugin.user)) as client:
        assert await seen(client, "certificate") == "alice"
        issue("bob", time.time() + 3600)
        assert await seen(client, "certificate") == "bob"
        runs = plugin.pids()
        assert await seen(client, "certificate") == "bob"
        assert plugin.pids() == runs


async def test_a_login_outlasts_the_request_that_began_it(write_config, plugin):
    plugin.issue(time.time() - 1, token="expired")
    async with Client.connect(write_config(plugin.user), timeout=0.2) as client:
        plugin.answer.unlink()
        with pytest.raises(Unreachable):
            await client.create(ConfigMap, named("probe"))
        await eventually(lambda: len(plugin.pids()) == 2)
        plugin.issue(token="logged-in")
        access = await client.transport.credentials.current()
    assert access.authorization == "Bearer logged-in"
    assert len(plugin.pids()) == 2


async def test_no_request_waits_for_an_early_login_and_closing_ends_it(write_config, plugin, seen):
    plugin.issue(time.time() + 3600, token="valid")
    async with Client.connect(write_config(plugin.user)) as client:
        plugin.answer.unlink()
        client.transport.credentials._reload_at = 0  # As if most of the hour had passed.
        assert await seen(client, "authorization") == "Bearer valid"
        await eventually(lambda: len(plugin.pids()) == 2)
    await eventually(lambda: not psutil.pid_exists(plugin.pids()[1]))


@pytest.mark.parametrize(("mode", "line"), [("IfAvailable", "typed"), ("Never", "nothing")])
async def test_a_plugin_reads_the_terminal_unless_told_never(write_config, seen, mode, line):
    answer = json.dumps({"apiVersion": V1, "status": {"token": "%s"}})
    script = f"read line; printf '{answer}' ${{line:-nothing}}"
    run = {"apiVersion": V1, "command": "sh", "args": ["-c", script], "interactiveMode": mode}
    keyboard, terminal = os.openpty()
    original = os.dup(0)
    os.dup2(terminal, 0)
    try:
        os.write(keyboard, b"typed\n")
        async with Client.connect(write_config({"exec": run})) as client:
            assert await seen(client, "authorization") == f"Bearer {line}"
    finally:
        os.dup2(original, 0)
        for descriptor in (keyboard, terminal, original):
            os.close(descriptor)
