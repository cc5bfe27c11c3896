"""Tests on a cluster with real nodes, which `make test-cluster` names along with two images."""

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
    async with cluster.namespace() as name:
        yield name
