"""Fixtures for pytest-asyncio. pytest loads this module at every start, so it imports little.

They run on the session's event loop, and so must the tests that use them:

    [tool.pytest.ini_options]
    asyncio_mode = "auto"
    asyncio_default_fixture_loop_scope = "session"
    asyncio_default_test_loop_scope = "session"
    envtest_garbage_collector = true  # optional
"""

import importlib.util
import re
import secrets
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kubeloop import Client
    from kubeloop.envtest import ControlPlane


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declare the setting of the `control_plane` fixture."""
    description = "run Kubernetes' garbage collector and namespace controller in control_plane"
    parser.addini("envtest_garbage_collector", description, type="bool", default=False)


# Having kubeloop installed must not break the tests of a project without pytest-asyncio.
if importlib.util.find_spec("pytest_asyncio"):
    import pytest_asyncio

    @pytest_asyncio.fixture(scope="session", loop_scope="session")
    async def control_plane(pytestconfig: pytest.Config) -> AsyncIterator["ControlPlane"]:
        """One etcd and API server for the whole session."""
        from kubeloop.envtest import ControlPlane

        collect = pytestconfig.getini("envtest_garbage_collector")
        async with ControlPlane(garbage_collector=collect) as started:
            yield started

    @pytest.fixture
    def client(control_plane: "ControlPlane") -> "Client":
        """A client with admin permissions."""
        return control_plane.client

    @pytest_asyncio.fixture(loop_scope="session")
    async def namespace(control_plane: "ControlPlane", request: pytest.FixtureRequest) -> str:
        """The name of a new namespace, for this test alone."""
        stem = re.sub("[^a-z0-9]+", "-", request.node.name.lower())[:30].strip("-")
        name = f"{stem}-{secrets.token_hex(3)}"
        body = {"metadata": {"name": name}}
        await control_plane.client.request("POST", "/api/v1/namespaces", body=body)
        return name
