import asyncio
import shutil

import aiohttp
import pytest

from kubeloop import ApiError, ConfigError, Denied, Forbidden, Key
from kubeloop._util.timers import Timers
from kubeloop.envtest import eventually, running_with_webhooks
from kubeloop.envtest.certificates import Certificates
from tests.support.widgets import ConfigMap, Widget, named


async def test_the_api_server_asks_a_validator(manager, control_plane, client, namespace):
    reviews = []

    @manager.webhooks.validate(Widget, operations=["CREATE", "UPDATE", "DELETE"])
    async def never_shrink(review):
        reviews.append((review.operation, review.object.spec.size, review.user, review.dry_run))
        review.warnings.append("widgets are going out of fashion")
        if review.old and review.object.spec.size < review.old.spec.size:
            raise Denied("a widget cannot shrink")

    async with running_with_webhooks(manager, control_plane):
        await client.create(Widget, named("a", spec={"size": 2}), namespace)
        await client.create(Widget, named(namespace), "default", dry_run=True)
        with pytest.raises(Forbidden, match="a widget cannot shrink"):
            await client.patch(Widget, "a", {"spec": {"size": 1}}, namespace)
        deleted = await control_plane.kubectl("delete", "widget", "a", "-n", namespace)
    assert "going out of fashion" in deleted.stderr
    assert reviews == [
        ("CREATE", 2, "admin", False),
        ("UPDATE", 1, "admin", False),
        ("DELETE", 2, "admin", False),
    ]
    await client.create(Widget, named("after-the-block"), namespace)


async def test_a_mutator_patches_and_what_its_model_lacks_survives(
    manager, control_plane, client, namespace
):
    @manager.webhooks.mutate(ConfigMap)
    async def stamp(review):
        return {"metadata": {"labels": {"example.com/by": review.user}}, "data": {"drop": None}}

    body = named("a", data={"drop": "1", "keep": "2"}, immutable=True)
    async with running_with_webhooks(manager, control_plane):
        made = await client.create(await client.discover("v1", "ConfigMap"), body, namespace)
    assert made.metadata.labels == {"example.com/by": "admin"}
    assert (made["data"], made["immutable"]) == ({"keep": "2"}, True)


async def test_a_bug_rejects_the_write_unless_the_webhook_fails_open(
    manager, control_plane, client, namespace
):
    async def buggy(_):
        raise KeyError("bug")

    manager.webhooks.validate(Widget)(buggy)
    manager.webhooks.validate(ConfigMap, fail_open=True)(buggy)
    async with running_with_webhooks(manager, control_plane):
        with pytest.raises(ApiError, match="failed calling webhook"):
            await client.create(Widget, named("a"), namespace)
        await client.create(ConfigMap, named("a"), namespace)
    labels = {"webhook": "/buggy.v1.configmaps.core", "code": "500"}
    assert (
        manager.registry.get_sample_value("controller_runtime_webhook_requests_total", labels) == 1
    )


async def test_a_configuration_for_a_service_is_accepted(manager, client):
    manager.webhooks.validate(Widget)(lambda _: asyncio.sleep(0))
    (configuration,) = manager.webhooks.configurations("widgets", Key("system", "hooks"))
    model = await client.discover(configuration["apiVersion"], configuration["kind"])
    (stored,) = (await client.create(model, configuration, dry_run=True))["webhooks"]
    assert stored["clientConfig"]["service"]["name"] == "hooks"


@pytest.mark.parametrize("timers", [Timers(certificate_reload=0.05)])
async def test_a_new_certificate_is_picked_up_once_both_files_are_there(manager, tmp_path, caplog):
    (tmp_path / "new").mkdir()
    old, new = Certificates.write(tmp_path), Certificates.write(tmp_path / "new")
    manager.webhooks.address, manager.webhooks.certificates = "127.0.0.1:0", tmp_path
    manager.webhooks.validate(Widget)(lambda _: asyncio.sleep(0))

    async def trusted_by(certificates):
        url = f"https://127.0.0.1:{manager.ports['webhooks']}/lambda.v1.widgets.test.example.com"
        async with aiohttp.ClientSession() as http:
            try:
                async with http.post(url, data=b"[]", ssl=certificates.client_context()) as reply:
                    return reply.status == 400
            except aiohttp.ClientConnectorCertificateError:
                return False

    async with manager.running():
        shutil.copy(new.certificate, old.certificate)
        await eventually(lambda: "Keeping the old certificate" in caplog.text)
        assert (await trusted_by(old), await trusted_by(new)) == (True, False)
        shutil.copy(new.key, old.key)
        await eventually(lambda: trusted_by(new))


async def test_missing_certificates_stop_the_start(manager, tmp_path):
    manager.webhooks.address, manager.webhooks.certificates = "127.0.0.1:0", tmp_path
    manager.webhooks.validate(Widget)(lambda _: asyncio.sleep(0))
    with pytest.raises(ConfigError, match=str(tmp_path)):
        await manager.run()
