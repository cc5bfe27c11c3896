"""Reads the ConfigMaps and Secrets that a pod refers to."""

import base64
from dataclasses import dataclass

from kubeloop import Client, NotFound
from trainop.local.objects import ConfigMap, Json, Secret


class ContainerConfigError(Exception):
    """A ConfigMap, Secret, key or host path is missing. The container waits for it."""


@dataclass(frozen=True)
class ConfigReader:
    """Reads ConfigMaps and Secrets in one namespace."""

    client: Client
    namespace: str

    async def read(self, kind: str, reference: Json) -> dict[str, bytes]:
        """Return the data of a `configMap` or `secret`. A missing optional one is empty."""
        name = reference.get("secretName") or reference.get("name", "")
        try:
            if kind == "secret":
                return _decoded((await self.client.get(Secret, name, self.namespace)).data)
            found = await self.client.get(ConfigMap, name, self.namespace)
        except NotFound:
            if reference.get("optional"):
                return {}
            raise ContainerConfigError(f'{kind} "{name}" not found') from None
        text = {key: value.encode() for key, value in found.data.items()}
        return text | _decoded(found.binary_data)


def _decoded(data: dict[str, str]) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in data.items()}
