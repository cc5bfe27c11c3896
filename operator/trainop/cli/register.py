"""`--register-crds`: the operator installs or updates its own CRDs before it starts."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from kubeloop import AlreadyExists, Client, ConfigError, Conflict, NotFound, Resource, Untyped
from trainop.crds import definition, is_older, models_of, placeholders
from trainop.jobs import Kind
from trainop_api import Job

log = logging.getLogger(__name__)

_SERVED_WITHIN_SECONDS = 60


class CustomResourceDefinition(
    Untyped, group="apiextensions.k8s.io", plural="customresourcedefinitions", namespaced=False
):
    """A CRD, with all of its fields kept."""


def rules(kinds: Sequence[Kind]) -> list[dict[str, Any]]:
    """Return the permissions that registering needs. RBAC cannot restrict `create` by name."""
    crds = CustomResourceDefinition.resource_type
    where = {"apiGroups": [crds.group], "resources": [crds.plural]}
    types = [model.resource_type for kind in kinds for model in models_of(kind)]
    ours = sorted(f"{each.plural}.{each.group}" for each in types)
    return [
        {**where, "verbs": ["create"]},
        {**where, "resourceNames": ours, "verbs": ["get", "patch"]},
    ]


async def register(client: Client, kinds: Sequence[Kind]) -> None:
    """Install or upgrade each kind's CRD, and wait until it is served. None is downgraded."""
    for kind in kinds:
        for placeholder in placeholders(kind):
            with contextlib.suppress(AlreadyExists):
                await client.create(CustomResourceDefinition, placeholder)
                log.info("Installed a placeholder for the CRD %s", placeholder["metadata"]["name"])
        for model in models_of(kind):
            await _install(client, model)


async def _install(client: Client, model: type[Resource]) -> None:
    ours = definition(model)
    try:
        async with asyncio.timeout(_SERVED_WITHIN_SECONDS):
            while not (await _sync(client, ours) and await is_served(client, model)):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    except TimeoutError:
        raise ConfigError(
            f"{model.resource_type.kind} is still not served after {_SERVED_WITHIN_SECONDS} s: "
            f"see kubectl describe crd {ours['metadata']['name']}"
        ) from None


async def is_served(client: Client, model: type[Resource]) -> bool:
    """Tell whether the cluster serves every version of a kind."""
    versions = model.versions() if issubclass(model, Job) else [model]
    return all([await client.serves(version) for version in versions])


async def _sync(client: Client, ours: Mapping[str, Any]) -> bool:
    """Create or update the CRD if needed. Return true if it was already up to date.

    Other replicas of the operator may be doing the same, so a conflict only means another try.
    """
    name = ours["metadata"]["name"]
    with contextlib.suppress(AlreadyExists, Conflict):
        try:
            stored = await client.get(CustomResourceDefinition, name)
        except NotFound:
            await client.create(CustomResourceDefinition, ours)
            log.info("Installed the CRD %s", name)
            return False
        if not is_older(stored.to_wire(), ours):
            return True
        metadata = {**ours["metadata"], "resourceVersion": stored.metadata.resource_version}
        await client.patch(CustomResourceDefinition, name, {**ours, "metadata": metadata})
        log.info("Updated the CRD %s", name)
    return False
