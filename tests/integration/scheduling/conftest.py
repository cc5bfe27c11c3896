import pytest

from tests.support.sharing import open_site


@pytest.fixture(scope="module")
async def site(control_plane, crds):
    """An operator with default flags."""
    async with open_site(control_plane) as opened:
        yield opened
