"""Registers a manager's webhooks with the test's API server."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import Any

from kubeloop import ApiError, Client, Manager

from .control_plane import ControlPlane
from .conversion import converting
from .ports import LOOPBACK, reserved_port
from .waiting import eventually


@contextlib.asynccontextmanager
async def running_with_webhooks(
    manager: Manager, control_plane: ControlPlane
) -> AsyncIterator[Manager]:
    """Like `Manager.running`, with the manager's webhooks served on loopback and registered.

    They cover the manager's namespaces, so give it the test's own. Otherwise they would also
    intercept the writes of other tests. The installed CRD of each kind that the manager converts
    calls it too, until the block ends.
    """
    webhooks, client = manager.webhooks, control_plane.client
    async with contextlib.AsyncExitStack() as stack:
        webhooks.address = f"{LOOPBACK}:{stack.enter_context(reserved_port())}"
        webhooks.certificates = control_plane.certificates.certificate.parent
        url = f"https://{webhooks.address}"
        authority = control_plane.certificates.authority.read_bytes()
        connected = set()

        async def connect_conversions() -> None:
            for converter in webhooks.conversions.converters:
                resource = converter.source.resource_type
                if (name := f"{resource.plural}.{resource.group}") not in connected:
                    connected.add(name)
                    await stack.enter_async_context(converting(client, name, url, authority))

        await connect_conversions()  # The caches may need them to sync.
        await stack.enter_async_context(manager.running())
        await connect_conversions()  # Those of the `when_served` setups.
        if not (webhooks.hooks or connected):
            raise ValueError("the manager has no webhooks: use manager.running()")
        for configuration in webhooks.configurations("", url, authority):
            await stack.enter_async_context(_installed(client, configuration, url))
        yield manager


@contextlib.asynccontextmanager
async def _installed(
    client: Client, configuration: dict[str, Any], url: str
) -> AsyncIterator[None]:
    """Install a webhook configuration for the block, and wait until the API server uses it.

    No status reports that, so a canary is added: a webhook that always fails, and matches only
    ConfigMaps with a unique label. The configuration is active once a dry run of one is rejected.
    """
    name = configuration["metadata"]["name"] = f"envtest-{secrets.token_hex(4)}"
    first = configuration["webhooks"][0]
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    canary = first | {
        "name": f"{name}.canary.envtest",
        "clientConfig": first["clientConfig"] | {"url": f"{url}/canary"},
        "rules": [rule | {"operations": ["CREATE"]}],
        "failurePolicy": "Fail",
        "namespaceSelector": {},
        "objectSelector": {"matchLabels": {name: ""}},
    }
    configuration["webhooks"].insert(0, canary)

    async def canary_is(active: bool) -> bool:
        body = {"metadata": {"name": name, "labels": {name: ""}}}
        try:
            await client.request(
                "POST", "/api/v1/namespaces/default/configmaps", {"dryRun": "All"}, body
            )
        except ApiError as error:
            return active and canary["name"] in error.message
        return not active

    model = await client.discover(configuration["apiVersion"], configuration["kind"])
    await client.create(model, configuration)
    try:
        await eventually(lambda: canary_is(True))
        yield
    finally:
        await client.delete(model, name)
        await eventually(lambda: canary_is(False))
