"""Given one kubeconfig and environment, kubeloop reaches the server that kubectl does, as it."""

import json
import shutil
import subprocess
import sys

import pytest

from kubeloop.envtest import find_binaries
from tests.integration.kubeloop.client.oracle.cases import CASES, SECRET
from tests.integration.kubeloop.client.oracle.servers import HOST, LOOPBACK
from tests.support.docs import ROOT


def isolation(hosts):
    """Return a command prefix for a network namespace with `hosts` as /etc/hosts, if one works."""
    mount = ["sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts]
    for options in ([], ["--map-root-user"]) if shutil.which("unshare") else ():
        prefix = ["unshare", "--net", "--mount", *options, *mount]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return []


@pytest.fixture(scope="module")
async def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    (folder / "hosts").write_text(f"{LOOPBACK} localhost {HOST}\n")
    module, kubectl = (
        "tests.integration.kubeloop.client.oracle.compare",
        (await find_binaries()).kubectl,
    )
    command = [sys.executable, "-m", module, kubectl, folder]
    if prefix := isolation(folder / "hosts"):
        command = [*prefix, *command, "--isolated"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, stdin=subprocess.DEVNULL))


@pytest.mark.parametrize("name", CASES)
def test_kubeloop_goes_where_kubectl_goes(results, name):
    case = CASES[name]
    if case.needs_namespace and name not in results:
        pytest.skip("Go never uses a proxy for loopback, so this needs a network namespace")
    theirs, ours = results[name]["kubectl"], results[name]["kubeloop"]

    if isinstance(case.expect, str):
        assert theirs["error"], theirs
        assert case.expect in (ours["error"] or ""), ours
        assert "server" not in ours["seen"] | theirs["seen"]
        assert "\n" not in ours["error"]
        assert SECRET not in ours["error"]
        return
    assert ours["error"] is None
    assert {key: ours["seen"].get(key) for key in case.expect} == case.expect
    if case.kubectl_says:
        assert case.kubectl_says in theirs["error"]
    else:
        assert ours == theirs
