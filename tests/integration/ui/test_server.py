"""Who may see the page, and what it asks of the cluster. tests/browser has what it shows."""

import signal
from functools import partial

import aiohttp
import pytest
import yaml
from yarl import URL

from kubeloop.envtest import eventually
from tests.support.cluster import Cluster
from tests.support.jobs import pytorch_job
from tests.support.local import SAMPLES, create, output_of
from tests.support.ui import kubeconfig_of_viewer, serving
from trainop.kinds import all_kinds


async def fetch(address, path="/", method="GET", token=None, query=None, **headers):
    url = URL(address)
    token = url.query["token"] if token is None else token
    target = url.with_path(path).with_query({"token": token, **(query or {})})
    async with aiohttp.request(method, target, headers=headers) as reply:
        return reply.status, await reply.text()


async def test_only_the_printed_address_opens_it_and_nothing_is_written(cluster, proxy):
    await cluster.submit(pytorch_job("private"))
    job = f"/jobs/{cluster.namespace}/pytorchjob/private"
    async with serving(proxy.kubeconfig, "-n", cluster.namespace) as ui:
        for path in ("/", job, f"{job}/yaml", f"{job}/logs", "/static/style.css"):
            refused = [
                await fetch(ui.address, path, token=""),
                await fetch(ui.address, path, token="wrong-é"),
                await fetch(ui.address, path, Host="localhost.example.com"),
                await fetch(ui.address, path, Origin="http://127.0.0.1:1"),
                await fetch(ui.address, path, Origin="null"),
            ]
            assert [(status, "private" in text) for status, text in refused] == [(403, False)] * 5
            for method in ("POST", "PUT", "PATCH", "DELETE"):
                assert (await fetch(ui.address, path, method))[0] == 405

        watches = len(proxy.watches())
        proxy.requests.clear()
        for path in ("/", job, "/", job):
            status, text = await fetch(ui.address, path, Host="localhost:9000")
            assert (status, "private" in text) == (200, True)
        assert not [request for request in proxy.requests if request.resource]
        assert len(proxy.watches()) == watches

        ui.process.send_signal(signal.SIGINT)
        await ui.exits(0)


async def test_an_address_that_was_edited_by_hand_gives_a_page(control_plane, cluster):
    await cluster.submit(pytorch_job())
    job = f"/jobs/{cluster.namespace}/pytorchjob/j"
    async with serving(control_plane.kubeconfig) as ui:
        for odd in ("-1", "0", "9" * 5000, "²", "٣", "<b>\x00"):
            query = dict.fromkeys(("page", "rank", "state", "kind", "namespace", "order", "q"), odd)
            for path in ("/", job):
                for name in query:
                    status, text = await fetch(ui.address, path, query={name: odd})
                    assert (status, "<b>\x00" in text) == (200, False), (name, odd)
        for path in (f"{job}x", "/jobs/a/b/c/yaml", "/static/missing.js"):
            assert (await fetch(ui.address, path))[0] == 404


async def test_without_some_permissions_it_shows_the_rest_until_they_are_granted(
    control_plane, cluster
):
    await cluster.submit(pytorch_job("mine"))
    namespace = cluster.namespace
    kubeconfig = await kubeconfig_of_viewer(control_plane, namespace, "pytorchjobs", "events")
    async with serving(kubeconfig) as ui:
        assert f"so this is only {namespace}" in ui.text
        _, text = await fetch(ui.address, f"/jobs/{namespace}/pytorchjob/mine")
        assert "No operator has seen this job" in text
        assert "no permission to list and watch tfjobs, " in text and ", pods\n" in text
        assert 'id="ranks"' not in text

        roles = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles"
        [role] = (await cluster.call("GET", roles))["items"]
        rules = [role["rules"][0] | {"resources": ["*"], "apiGroups": ["*"]}]
        await cluster.call("PATCH", f"{roles}/{role['metadata']['name']}", {"rules": rules})

        async def is_complete():
            _, text = await fetch(ui.address, f"/jobs/{namespace}/pytorchjob/mine")
            return 'id="ranks"' in text and "no permission" not in text

        await eventually(is_complete, 60)


@pytest.mark.parametrize("command", ["ui", "top"])
async def test_a_user_who_may_list_no_job_is_told_so(control_plane, cluster, command):
    kubeconfig = await kubeconfig_of_viewer(control_plane, cluster.namespace, "configmaps")
    printed = await output_of(command, "--kubeconfig", kubeconfig, code=1)
    assert printed.startswith("error: ") and 'cannot list resource "pytorchjobs"' in printed


async def test_a_port_that_is_taken(control_plane, crds):
    async with serving(control_plane.kubeconfig) as ui:
        port = URL(ui.address).port
        flags = ("--kubeconfig", control_plane.kubeconfig, "--port", port)
        printed = await output_of("ui", *flags, code=1)
    assert (
        printed == f"error: cannot listen on port {port} (Address already in use): choose another\n"
    )


async def test_every_sample_has_its_pages(control_plane, cluster, client, start_operator):
    await start_operator(*(f"--enable-scheme={kind.name}" for kind in all_kinds()))
    paths = []
    for sample in sorted(SAMPLES.glob("*.yaml")):
        *others, job = yaml.safe_load_all(sample.read_text())
        await create(client, cluster.namespace, *others, job)
        paths.append(f"/jobs/{cluster.namespace}/{job['kind'].lower()}/{job['metadata']['name']}")

    try:
        async with serving(control_plane.kubeconfig, "-n", cluster.namespace) as ui:

            async def has_its_pages(path):
                assert f'href="{path}"' in (await fetch(ui.address))[1]
                assert "apiVersion: " in (await fetch(ui.address, f"{path}/yaml"))[1]
                page = (await fetch(ui.address, path))[1]
                return 'id="ranks"' in page and 'id="events"' in page

            for path in paths:
                await eventually(partial(has_its_pages, path))
    finally:
        for resource in (kind.model.resource_type for kind in all_kinds()):
            await Cluster(client, cluster.namespace, resource.plural, resource.api_version).clear()
