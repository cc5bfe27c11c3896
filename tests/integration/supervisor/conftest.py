import pytest

from tests.support.supervisor import supervised


@pytest.fixture
async def pod(tmp_path):
    async with supervised(tmp_path / "the volume") as container:
        yield container
