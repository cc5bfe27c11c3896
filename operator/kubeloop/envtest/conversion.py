"""Points an installed CRD at a conversion webhook for the length of a test."""

import contextlib
import json
import secrets
from collections.abc import AsyncIterator
from typing import Any

from kubeloop import ApiError, Client, NotFound
from kubeloop._client.request import ApiRequest
from kubeloop._webhooks.configurations import conversion_settings

from .crds import CRDS
from .errors import EnvtestError
from .waiting import eventually

_AS_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"


@contextlib.asynccontextmanager
async def converting(client: Client, name: str, url: str, authority: bytes) -> AsyncIterator[None]:
    """Make the CRD of this name call the webhook at `url` during the block."""
    try:
        spec = json.loads(await client.request("GET", f"{CRDS}/{name}"))["spec"]
    except NotFound:
        raise EnvtestError(f"install the CRD {name} first, with all its versions") from None
    await _set_conversion(client, name, spec, conversion_settings(url, authority))
    try:
        yield
    finally:
        await _set_conversion(client, name, spec, {"webhook": None} | spec["conversion"])


async def _set_conversion(client: Client, name: str, spec: Any, conversion: Any) -> None:
    """Change `spec.conversion`, and wait until the API server goes by it.

    No status reports that, so the same write adds a printer column, which a list then shows.
    """
    column = {"name": f"envtest-{secrets.token_hex(4)}", "type": "string", "priority": 1}
    columns = [column | {"jsonPath": ".metadata.name"}]
    versions = [
        version
        | {"additionalPrinterColumns": version.get("additionalPrinterColumns", []) + columns}
        for version in spec["versions"]
    ]
    served = next(version["name"] for version in versions if version["served"])
    path = f"/apis/{spec['group']}/{served}/{spec['names']['plural']}"
    nothing = {"fieldSelector": "metadata.name=-", "limit": "1"}  # So nothing is converted.

    async def shows_column() -> bool:
        with contextlib.suppress(ApiError):  # While the server replaces the kind's storage.
            table = await client.transport.send(ApiRequest("GET", path, nothing, accept=_AS_TABLE))
            return str(column["name"]).encode() in table.lower()
        return False

    async def patch(**fields: Any) -> None:
        merge = "application/merge-patch+json"
        await client.request("PATCH", f"{CRDS}/{name}", body={"spec": fields}, content_type=merge)

    await patch(conversion=conversion, versions=versions)
    await eventually(shows_column)
    await patch(versions=spec["versions"])
