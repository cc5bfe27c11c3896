"""Tests on a cluster with real nodes, which `make test-cluster` names along with two images."""

import secrets

import pytest

from tests.cluster.install import CannotInstall, installed


@pytest.fixture(scope="session")
async def cluster():
    try:
        async with installed() as cluster:
            yield cluster
    except CannotInstall as error:
        pytest.exit(str(error), returncode=2)


@pytest.fixture
async def namespace(cluster):
    """A namespace for one test. What it holds is printed at the end, for a test that failed."""
    name = f"trainop-test-{secrets.token_hex(3)}"
    await cluster.kubectl("create", "namespace", name)
    yield name
    print(await cluster.kubectl("get", "pytorchjobs,pods,events", "-n", name))
    print(await cluster.kubectl("logs", *cluster.OPERATOR_PODS, "--tail=30", check=False))
    await cluster.kubectl("delete", "namespace", name, "--wait=false")
