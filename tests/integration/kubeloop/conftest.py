import pytest

from kubeloop import Client, Manager
from kubeloop._util.timers import Timers
from tests.support.widgets import Gadget, Widget


@pytest.fixture(scope="session", autouse=True)
async def widget_crds(control_plane):
    await control_plane.install_crds(Widget, Gadget)


@pytest.fixture
async def proxied(proxy):
    """A client whose requests the test can see and break."""
    async with Client.connect(proxy.kubeconfig) as connected:
        yield connected


@pytest.fixture
def timers():
    """The manager's timers. Parametrize a test with `timers` to change them."""
    return Timers()


@pytest.fixture
def manager(proxied, namespace, timers):
    return Manager(proxied, namespaces=[namespace], timers=timers)
