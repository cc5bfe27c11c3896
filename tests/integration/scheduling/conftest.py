import pytest

from tests.support.sharing import open_cluster


@pytest.fixture(scope="module")
async def cluster(control_plane, crds):
    """An operator with default flags."""
    async with open_cluster(control_plane) as opened:
        yield opened
