"""An operator that serves each Website's HTML from nginx, and archives it on deletion."""

import asyncio
import sys
from typing import Annotated, Any

import kubeloop
from kubeloop import Condition, Conditions, Denied, Manager, Model, Resource, Review, Rule


class WebsiteSpec(Model):
    host: str
    """The name under which the site is published. No other website may have it."""
    html: str = ""
    replicas: Annotated[int, Rule("self >= 1", "must be at least 1")] = 1


class WebsiteStatus(Model):
    conditions: Conditions = ()


class Website(Resource, group="example.com", version="v1", plural="websites"):
    spec: WebsiteSpec
    status: WebsiteStatus = WebsiteStatus()


class ConfigMap(Resource, version="v1", plural="configmaps"):
    data: dict[str, str] | None = None


class DeploymentStatus(Model):
    ready_replicas: int = 0


class Deployment(Resource, group="apps", version="v1", plural="deployments"):
    status: DeploymentStatus = DeploymentStatus()


def children(name: str, spec: WebsiteSpec) -> tuple[dict[str, Any], dict[str, Any]]:
    labels = {"example.com/website": name}
    metadata = {"name": name, "labels": labels}
    mount = {"name": "html", "mountPath": "/usr/share/nginx/html"}
    nginx = {"name": "nginx", "image": "nginx:1.29", "volumeMounts": [mount]}
    pod = {"containers": [nginx], "volumes": [{"name": "html", "configMap": {"name": name}}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    server = {"replicas": spec.replicas, "selector": {"matchLabels": labels}, "template": template}
    page = {"metadata": metadata, "data": {"index.html": spec.html}}
    return page, {"metadata": metadata, "spec": server}


def setup(manager: Manager) -> None:
    sites = manager.controller(Website)
    pages = sites.owns(ConfigMap, labels={"example.com/website": None})
    servers = sites.owns(Deployment, labels={"example.com/website": None})
    by_host = sites.cache.index(lambda site: [site.spec.host])

    @sites.reconciler
    async def reconcile(site: Website) -> None:
        page, server = children(site.metadata.name, site.spec)
        await pages.apply(page, owner=site)
        deployment = await servers.apply(server, owner=site)
        up = deployment.status.ready_replicas >= site.spec.replicas
        ready = Condition(type="Ready", status="True" if up else "False")
        conditions = kubeloop.set_condition(site.status.conditions, ready, manager.now())
        await sites.set_status(site, WebsiteStatus(conditions=conditions))

    @sites.finalizer("example.com/archive")
    async def archive(site: Website) -> None:
        metadata = {"name": f"archive-{site.metadata.uid}", "namespace": site.metadata.namespace}
        copy = {"metadata": metadata, "data": {"index.html": site.spec.html}}
        try:
            await manager.client.apply(ConfigMap, copy)
        except kubeloop.Forbidden as error:  # A terminating namespace needs no archive.
            if not any(cause.reason == "NamespaceTerminating" for cause in error.causes):
                raise

    @manager.webhooks.validate(Website)
    async def unique_host(review: Review[Website]) -> None:
        host = review.object.spec.host
        if (review.old is None or review.old.spec.host != host) and by_host.get(host):
            raise Denied(f"{host} is taken by another website")


async def main(stop: asyncio.Event) -> None:
    async with kubeloop.Client.connect() as client:
        manager = Manager(client, election=kubeloop.LeaderElection(name="website-operator"))
        setup(manager)
        await manager.run(stop)


if __name__ == "__main__":
    sys.exit(kubeloop.run(main))
