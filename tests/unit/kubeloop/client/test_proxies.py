"""What the comparison with kubectl has no server for: IPv6 and default ports."""

import pytest
from yarl import URL

from kubeloop._client.proxies import choose_proxy


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("https://[::1]:6443", "", True),
        ("https://[fd00::1]", "", False),
        ("https://[fd00::1]", "fd00::/108", True),
        ("https://[fd00::1]", "fd01::/108,10.0.0.0/8", False),
        ("https://[fd00::1]", "FD00:0::1", True),
        ("https://[fd00::1]", "[fd00::1]:443", True),
        ("https://[fd00::1]", "[fd00::1]:6443", False),
        ("https://[::ffff:10.96.0.1]", "10.96.0.0/12", True),
        ("https://api.corp.test", "corp.test:443", True),
        ("https://api.corp.test", "corp.test:80", False),
    ],
)
def test_no_proxy(server, no_proxy, direct):
    environment = {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}
    assert (choose_proxy(URL(server), "", environment) is None) == direct
