"""Describes the HTTP routes and the metrics, from a running operator and a webhook server."""

from urllib.parse import urlsplit

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from kubeloop import Manager
from kubeloop.envtest import eventually, running_with_webhooks
from tests.integration.released.operators import operator_for_all_kinds
from tests.support.cluster import Cluster
from tests.support.jobs import pytorch_job, stuck
from tests.support.widgets import ConfigMap, named

_ENUMERATED_LABELS = ("controller", "framework", "result", "state")


async def describe_endpoints(control_plane, namespace):
    """Return the routes, each metric's type and labels, and the values of some labels."""
    routes, scrape = await _of_operator(control_plane, namespace)
    webhook_routes, webhook_scrape = await _of_webhooks(control_plane, namespace)
    metrics, values = {}, {label: set() for label in _ENUMERATED_LABELS}
    families = [*map(text_string_to_metric_families, (scrape, webhook_scrape))]
    for family in (family for each in families for family in each):
        # prometheus_client adds the `_created` series and those about Python.
        if family.name.endswith("_created") and family.type == "gauge":
            continue
        for sample in () if family.name.startswith("python_") else family.samples:
            name = sample.name if family.type == "counter" else family.name
            metrics[name] = f"{family.type} {{{', '.join(sorted(sample.labels.keys() - {'le'}))}}}"
            for label in values.keys() & sample.labels.keys():
                values[label].add(sample.labels[label])
    return {
        "routes": routes | webhook_routes,
        "metrics": dict(sorted(metrics.items())),
        "label values": {label: sorted(found) for label, found in values.items()},
    }


async def _of_operator(control_plane, namespace):
    cluster = Cluster(control_plane.client, namespace)
    async with operator_for_all_kinds(control_plane, namespace, "--leader-elect") as operator:
        await cluster.submit(pytorch_job(workers=0))
        await cluster.wait_pods(1)
        await cluster.report("j-master-0", stuck("ImagePullBackOff", "no such image"))

        async def scrape_with_waiting_job():
            metrics = await operator.metrics()
            return 'reason="ImagePullBackOff"' in metrics.text and metrics.text

        scrape = await eventually(scrape_with_waiting_job)
        ports = {"metrics": operator.metrics_port, "health": operator.health_port}
        routes = {
            f"{port}: GET {path}": await _answer("GET", f"http://127.0.0.1:{ports[port]}{path}")
            for port, path in [
                ("metrics", "/metrics"),
                ("health", "/healthz"),
                ("health", "/readyz"),
            ]
        }
    await cluster.clear()
    return routes, scrape


async def _of_webhooks(control_plane, namespace):
    """An installed webhook configuration holds its path, so that must stay as it is."""
    manager = Manager(control_plane.client, namespaces=[namespace], metrics_address="127.0.0.1:0")

    @manager.webhooks.validate(ConfigMap)
    async def check_size(review):
        pass

    @manager.webhooks.mutate(ConfigMap)
    async def set_defaults(review):
        pass

    review = {"request": {"uid": "u", "operation": "CREATE", "object": named("a", {})}}
    tls, routes = control_plane.certificates.client_context(), {}
    async with running_with_webhooks(manager, control_plane):
        base = f"https://127.0.0.1:{manager.ports['webhooks']}"
        for configuration in manager.webhooks.configurations("hooks", base):
            url = configuration["webhooks"][0]["clientConfig"]["url"]
            answer = await _answer("POST", url, json=review, ssl=tls)
            routes[f"webhooks: POST {urlsplit(url).path}"] = answer
        metrics_url = f"http://127.0.0.1:{manager.ports['metrics']}/metrics"
        async with aiohttp.request("GET", metrics_url) as reply:
            return routes, await reply.text()


async def _answer(method, url, **options):
    async with aiohttp.ClientSession() as http, http.request(method, url, **options) as reply:
        return f"{reply.status} {reply.content_type}"
