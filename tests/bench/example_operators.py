"""The two Python contenders of `example.py`, each run as a process against `$KUBECONFIG`.

Both build the same children and write them through the same client, so what differs is the
framework. Neither elects a leader, and the API server calls no webhook.
"""

import asyncio
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import kubeloop
from examples.website import ConfigMap, Deployment, Website, children, setup


async def on_kubeloop(stop):
    async with kubeloop.Client.connect(os.environ["KUBECONFIG"]) as client:
        manager = kubeloop.Manager(client)
        manager.webhooks.address = "127.0.0.1:0"
        manager.webhooks.certificates = Path(os.environ["KUBECONFIG"]).parent
        setup(manager)
        await manager.run(stop)


async def on_kopf():
    sys.modules["kubernetes"] = None  # kopf would load this if installed, at a cost in memory.
    import kopf

    async def converge(body):
        """Apply the children, and return the status if it has changed."""
        site = Website.model_validate(dict(body))
        page, server = children(site.metadata.name, site.spec)
        kopf.adopt([page, server], owner=body)
        await client.apply(ConfigMap, page)
        deployment = await client.apply(Deployment, server)
        up = deployment.status.ready_replicas >= site.spec.replicas
        ready = kubeloop.Condition(type="Ready", status="True" if up else "False")
        conditions = kubeloop.set_condition(site.status.conditions, ready, datetime.now(UTC))
        changed = conditions != site.status.conditions
        return {"conditions": [condition.to_wire() for condition in conditions]} if changed else {}

    @kopf.on.login()
    def login(**options):
        return kopf.login_with_kubeconfig(**options)

    @kopf.on.resume("example.com", "websites")
    @kopf.on.create("example.com", "websites")
    @kopf.on.update("example.com", "websites")
    async def reconcile(body, patch, **_):
        patch.status.update(await converge(body))

    @kopf.on.delete("example.com", "websites")
    async def archive(uid, namespace, spec, **_):
        metadata = {"name": f"archive-{uid}", "namespace": namespace}
        await client.apply(ConfigMap, {"metadata": metadata, "data": {"index.html": spec["html"]}})

    @kopf.on.event("", "v1", "configmaps", labels={"example.com/website": kopf.PRESENT})
    @kopf.on.event("apps", "v1", "deployments", labels={"example.com/website": kopf.PRESENT})
    async def child_changed(type, name, namespace, **_):
        if type in ("MODIFIED", "DELETED"):
            site = await client.get(
                await client.discover("example.com/v1", "Website"), name, namespace
            )
            if status := await converge(site.to_wire()):
                await client.patch(Website, name, {"status": status}, namespace, "status")

    kopf.configure()
    async with kubeloop.Client.connect(os.environ["KUBECONFIG"]) as client:
        await kopf.operator(standalone=True, clusterwide=True)


if __name__ == "__main__":
    if sys.argv[1] == "kubeloop":
        sys.exit(kubeloop.run(on_kubeloop))
    asyncio.run(on_kopf())
