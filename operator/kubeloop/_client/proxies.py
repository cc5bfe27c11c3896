"""Chooses the proxy for a server as Go does, so that a cluster's `NO_PROXY` means the same here."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from yarl import URL

_SOCKS_SCHEMES = ("socks5", "socks5h")
_HOST_AND_PORT = re.compile(r"\[(.*)\]:(\d*)|([^:]*):(\d*)")


@dataclass(frozen=True, slots=True)
class Proxy:
    """A proxy, and the field or variable that configured it. Its `repr` omits the password."""

    url: URL
    setting: str

    @property
    def is_socks(self) -> bool:
        return self.url.scheme in _SOCKS_SCHEMES

    def __repr__(self) -> str:
        return f"the proxy {self.url.origin()} from {self.setting}"


def choose_proxy(server: URL, proxy_url: str, environment: Mapping[str, str]) -> Proxy | None:
    """Return the kubeconfig's `proxy_url`, or else the proxy that the environment asks for."""
    if proxy_url:
        return _parse(proxy_url, "proxy-url")
    name, value = _variable(environment, f"{server.scheme}_proxy")
    if not value or _is_exempt(server, _variable(environment, "no_proxy")[1]):
        return None
    return _parse(value if "://" in value else f"http://{value}", f"${name}")


def _variable(environment: Mapping[str, str], lower: str) -> tuple[str, str]:
    name = lower.upper() if environment.get(lower.upper()) else lower
    return name, environment.get(name, "")


def _parse(text: str, setting: str) -> Proxy:
    with suppress(ValueError):
        url = URL(text)
        if url.host and url.scheme in ("http", "https", *_SOCKS_SCHEMES):
            return Proxy(url, setting)
    raise ValueError(f"{setting} must be an http://, https:// or socks5:// URL")


def _is_exempt(server: URL, no_proxy: str) -> bool:
    host = (server.raw_host or "").lower()
    address = _address(host)
    if host == "localhost" or (address is not None and address.is_loopback):
        return True
    entries = (entry.strip() for entry in no_proxy.lower().split(","))
    return any(_matches(entry, host, str(server.port)) for entry in entries)


def _matches(entry: str, host: str, port: str) -> bool:
    """Match one entry: `*`, a CIDR, or an address or a domain with an optional port."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    if parts := _HOST_AND_PORT.fullmatch(entry):
        entry, only_port = parts.group(1, 2) if parts[1] is not None else parts.group(3, 4)
        if only_port not in ("", port):
            return False
    if address is not None:
        return address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
