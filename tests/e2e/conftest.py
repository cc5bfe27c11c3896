"""One local cluster for the session. Here, `client` and `namespace` are those of that cluster."""

import pytest

from trainop.local import LocalCluster


@pytest.fixture(scope="session")
async def cluster():
    async with LocalCluster.start(back_off_seconds=0.5) as started:
        yield started


@pytest.fixture(scope="session")
def control_plane(cluster):
    return cluster.control_plane
