"""The operator, on the session's control plane. A module uses one fixture or the other."""

import contextlib

import pytest

from kubeloop.envtest import FaultProxy
from tests.support.cluster import Cluster
from tests.support.operator import run_operator
from trainop.crds import definition, models_of
from trainop.kinds import all_kinds


@pytest.fixture(scope="session")
async def crds(control_plane):
    """The CRD of every kind."""
    await control_plane.install_crds(
        *(definition(m) for kind in all_kinds() for m in models_of(kind))
    )


@pytest.fixture(scope="module")
async def operator(control_plane, crds):
    """One operator with no flags, for all namespaces and the whole module."""
    async with run_operator(control_plane) as started:
        yield started


@pytest.fixture
async def start_operator(control_plane, crds, namespace):
    """Starts operators that see only this test's namespace. It takes what `run_operator` does."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(*flags, **options):
            confined = run_operator(control_plane, f"--namespace={namespace}", *flags, **options)
            return await stack.enter_async_context(confined)

        yield start


@pytest.fixture
async def cluster(client, crds, namespace):
    """Plays the user and the kubelet in this test's namespace."""
    played = Cluster(client, namespace)
    yield played
    await played.clear()


@pytest.fixture
async def proxy(control_plane):
    """Logs the requests that go through it, and injects faults."""
    async with FaultProxy(control_plane) as started:
        yield started
