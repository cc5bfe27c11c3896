"""Installs CRDs so that a test can use them at once."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from kubeloop import Client

from .waiting import eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


async def install(client: Client, crds: Sequence[Mapping[str, Any]]) -> None:
    """Install or update these manifests, and wait until their kinds are served."""
    for crd in crds:
        await client.request(
            "PATCH",
            f"{CRDS}/{crd['metadata']['name']}",
            params={"fieldManager": "envtest", "force": "true"},
            body=crd,
            content_type="application/apply-patch+yaml",
        )
    for crd in crds:
        await _wait_until_served(client, crd)


async def _wait_until_served(client: Client, crd: Mapping[str, Any]) -> None:
    spec = crd["spec"]
    path = f"{CRDS}/{crd['metadata']['name']}"

    async def established() -> list[dict[str, str]]:
        status = json.loads(await client.request("GET", path))["status"]
        conditions: list[dict[str, str]] = status.get("conditions") or []
        assert ("Established", "True") in [(c["type"], c["status"]) for c in conditions], status
        return conditions

    async def discovered() -> bool:
        for version in (version["name"] for version in spec["versions"] if version["served"]):
            reply = await client.request("GET", f"/apis/{spec['group']}/{version}")
            if all(r["name"] != spec["names"]["plural"] for r in json.loads(reply)["resources"]):
                return False
        return True

    # For 5 s after a CRD is established, the API server delays each create by 2 s so that other
    # API servers can catch up. There are no others here, so backdate the conditions.
    long_ago = {"lastTransitionTime": "2020-01-01T00:00:00Z"}
    conditions = [condition | long_ago for condition in await eventually(established)]
    await client.request(
        "PATCH",
        f"{path}/status",
        body={"status": {"conditions": conditions}},
        content_type="application/merge-patch+json",
    )
    await eventually(discovered)
