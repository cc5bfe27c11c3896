"""A first start does not wait for DNS to forget a denial. Without a cache, it never would.

The nodes' clocks must agree with this machine's.
"""

from datetime import UTC, datetime

import pytest

from kubeloop import Manager, Untyped
from kubeloop.envtest import eventually
from tests.cluster.cluster import PATIENCE
from tests.support.jobs import pytorch_job

pytestmark = pytest.mark.timeout(4 * PATIENCE)

MASTER = "import time; time.sleep(3600)"
WORKER = "import os, socket; print(socket.gethostbyname(os.environ['MASTER_ADDR']))"


class EndpointSlice(Untyped, group="discovery.k8s.io", plural="endpointslices"):
    pass


@pytest.fixture
async def published(cluster, namespace):
    """When each service first had an address for DNS to give. Asking DNS would fill its cache."""
    times = {}

    def record(_, new):
        if new and new["endpoints"]:
            times.setdefault(new.metadata.labels["kubernetes.io/service-name"], datetime.now(UTC))

    manager = Manager(cluster.client, namespaces=[namespace])
    manager.cache(EndpointSlice).on_change(record)
    async with manager.running():
        yield times


async def seconds_lost(cluster, namespace, published, name):
    """Start a job, and return how late its worker's program had the master's address.

    The time counts from when the name could resolve and the worker's pod was there to ask.
    """

    async def worker_has_ended():
        statuses = (await cluster.status(namespace, name)).replica_statuses or {}
        return "Worker" in statuses and statuses["Worker"].succeeded

    async def first_line_at(container):
        words = ("logs", "-n", namespace, f"{name}-worker-0", "-c", container, "--timestamps")
        return datetime.fromisoformat((await cluster.kubectl(*words)).split()[0])

    roles = {"Master": cluster.role(MASTER), "Worker": cluster.role(WORKER)}
    await cluster.submit(namespace, pytorch_job(name, roles=roles))
    await eventually(worker_has_ended, PATIENCE)
    possible = max(published[f"{name}-master-0"], await first_line_at("init-pytorch"))
    resolved = await first_line_at("pytorch")
    await cluster.kubectl("delete", "pytorchjob", name, "-n", namespace)
    return (resolved - possible).total_seconds()


async def test_nine_of_ten_first_starts_lose_under_three_seconds(cluster, namespace, published):
    losses = []
    for number in range(10):
        losses.append(await seconds_lost(cluster, namespace, published, f"job{number}"))
        assert sum(each >= 3 for each in losses) <= 1, losses
    print("seconds lost:", *(f"{each:.1f}" for each in losses))
