"""Loads the API server's address and the client's credentials, and reloads them periodically.

A reload reads everything again, so it picks up rotated tokens, certificates and CAs alike.
"""

import asyncio
import contextvars
import logging
import math
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from yarl import URL

from kubeloop._client import login
from kubeloop._client.config_source import ConfigSource
from kubeloop._client.exec_plugin import run_plugin
from kubeloop._client.impersonation import Headers, impersonation_headers
from kubeloop._client.kubeconfig import ClusterConfig, Profile, User
from kubeloop._client.proxies import Proxy, choose_proxy
from kubeloop._client.tls import TlsSettings
from kubeloop._model.errors import ConfigError

log = logging.getLogger("kubeloop.credentials")


@dataclass(frozen=True, slots=True)
class Access:
    """The address, TLS settings and credentials for one request."""

    server: str
    namespace: str
    authorization: str = field(repr=False)
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None = field(repr=False)
    impersonation: Headers = ()
    """The `Impersonate-` headers."""
    authorities: frozenset[bytes] = field(default=frozenset(), repr=False)
    """The cluster's own CA certificates. There are none if the system's are used."""


class Credentials:
    """Holds the current `Access`, and reloads it every `reload_seconds` and after a 401.

    An exec plugin runs again only when its credentials are about to expire, or are rejected.
    """

    access: Access
    proxy: Proxy | None
    """Chosen once. A reload changes neither the proxy nor the server."""
    _source: ConfigSource
    _profile: Profile

    def __init__(
        self, kubeconfig: str | os.PathLike[str] | None, context: str | None, reload_seconds: float
    ) -> None:
        self._reload_seconds = reload_seconds
        self._kubeconfig, self._context = kubeconfig, context
        self._reload_at = 0.0
        self._expires_at = math.inf  # Wall-clock time, which also advances during suspend.
        self._reloading: asyncio.Task[None] | None = None
        self._tls: tuple[TlsSettings, ssl.SSLContext] | None = None

    @classmethod
    async def find(
        cls, kubeconfig: str | os.PathLike[str] | None, context: str | None, reload_seconds: float
    ) -> Self:
        """Use `kubeconfig`, `$KUBECONFIG`, in-cluster settings or `~/.kube/config`, in order."""
        credentials = cls(kubeconfig, context, reload_seconds)
        await credentials._load()
        return credentials

    async def current(self, *, rejected: Access | None = None) -> Access:
        """Return the credentials to use now. Pass any that got a 401 as `rejected` to reload them.

        The reload runs in its own task, so a request that times out does not interrupt a login.
        """
        unusable = rejected is self.access or time.time() >= self._expires_at
        if unusable or time.monotonic() >= self._reload_at:
            if self._reloading is None or self._reloading.done():
                self._reloading = asyncio.create_task(self._reload(), context=contextvars.Context())
            if unusable or not self._may_be_slow():
                await asyncio.shield(self._reloading)
        return self.access

    async def close(self) -> None:
        """Cancel any reload in progress, and kill its exec plugin."""
        if self._reloading:
            self._reloading.cancel()
            await asyncio.wait([self._reloading])

    def _may_be_slow(self) -> bool:
        return bool(self._profile.user.exec or self._profile.user.auth_provider)

    async def _load(self) -> None:
        with _as_config_error(self._kubeconfig or "the environment"):
            self._source = await asyncio.to_thread(
                ConfigSource.locate, self._kubeconfig, self._context
            )
        with _as_config_error(self._source):
            self._profile = await asyncio.to_thread(self._source.read, self._context)
            cluster, url = self._profile.cluster, _server_url(self._profile.cluster)
            self.proxy = choose_proxy(url, cluster.proxy_url, os.environ)
            await self._log_in()
        if url.scheme == "http" and self._profile.user.has_credentials:
            log.warning("%s is not HTTPS, so no credentials are sent to it", self.access.server)

    async def _reload(self) -> None:
        self._reload_at = time.monotonic() + self._reload_seconds
        try:
            with _as_config_error(self._source):
                profile = await asyncio.to_thread(self._source.read_again, self._profile)
                if _route(profile.cluster) != _route(self._profile.cluster):
                    raise ValueError("the context names another server or proxy now")
                self._profile = profile
        except ConfigError as error:  # The token file or the plugin may still give a new token.
            log.warning("Keeping the old settings: %s", error)
        try:
            with _as_config_error(self._source):
                await self._log_in()
        except ConfigError as error:
            log.warning("Keeping the old credentials: %s", error)
            self._expires_at = math.inf  # Let the server say whether they still work.

    async def _log_in(self) -> None:
        """Build `access` from the profile, and schedule the next reload."""
        profile = self._profile
        cluster, user = profile.cluster, profile.user
        settings, authorization = TlsSettings(), _from_url(cluster)
        lifetime, expires_at = self._reload_seconds, math.inf
        server = _base_url(cluster)
        if server.startswith("https:"):  # Like client-go, send no credentials over plain HTTP.
            settings = await asyncio.to_thread(_read_tls_files, cluster, user)
            authorization = authorization or await login.authorization(profile)
            if user.exec and not (authorization or user.has_certificate):
                issued = await run_plugin(user.exec, cluster, settings.authority)
                authorization = issued.token and f"Bearer {issued.token}"
                pair = issued.client_certificate_data.encode(), issued.client_key_data.encode()
                settings = TlsSettings(settings.authority, *pair, settings.insecure)
                if issued.expiration_timestamp:
                    expires_at = issued.expiration_timestamp.timestamp()
                lifetime = max(1.0, 0.9 * (expires_at - time.time()))
        authorization = authorization.strip()
        impersonation = impersonation_headers(
            user.as_user, user.as_uid, user.as_groups, user.as_user_extra
        )
        for name, value in [("Authorization", authorization), *impersonation]:
            if not value.isprintable():
                raise ValueError(f"the {name} header would contain a control character")
        if self._tls is None or self._tls[0] != settings:  # A new context means new connections.
            self._tls = settings, await asyncio.to_thread(settings.context)
        tls = self._tls[1]
        authorities = frozenset(tls.get_ca_certs(binary_form=True) if settings.authority else ())
        self.access = Access(
            server=server,
            namespace=profile.namespace,
            authorization=authorization,
            tls=tls,
            tls_name=cluster.tls_server_name or None,
            proxy=str(self.proxy.url) if self.proxy else None,
            impersonation=impersonation,
            authorities=authorities,
        )
        self._reload_at, self._expires_at = time.monotonic() + lifetime, expires_at


@contextmanager
def _as_config_error(source: object) -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:  # kubernetes-asyncio's loaders can raise anything.
        problem = " ".join(str(error).split()) or type(error).__name__
        raise ConfigError(f"cannot load credentials from {source}: {problem}") from None


def _server_url(cluster: ClusterConfig) -> URL:
    with suppress(ValueError):
        url = URL(cluster.server if "://" in cluster.server else f"http://{cluster.server}")
        if url.host and url.scheme in ("http", "https"):
            return url
    raise ValueError("the cluster's server must be an https:// or http:// URL")


def _base_url(cluster: ClusterConfig) -> str:
    """Return the server's URL with no login, query or trailing slash."""
    url = _server_url(cluster)
    address = url.raw_authority.rpartition("@")[2] if url.explicit_port else url.host_subcomponent
    return f"{url.scheme}://{address}{url.raw_path.rstrip('/')}"


def _route(cluster: ClusterConfig) -> tuple[str, str, str]:
    """Return the settings that identify a cluster, so that its token is never sent to another."""
    proxy = str(URL(cluster.proxy_url).with_user(None)) if cluster.proxy_url else ""
    return _base_url(cluster), cluster.tls_server_name, proxy


def _from_url(cluster: ClusterConfig) -> str:
    """Return the `Authorization` header for a server written as `https://user:password@host`."""
    url = _server_url(cluster)
    return login.basic_auth(url.user, url.password or "") if url.user else ""


def _read_tls_files(cluster: ClusterConfig, user: User) -> TlsSettings:
    def content(data: bytes, path: str) -> bytes:
        return Path(path).read_bytes() if path else data

    return TlsSettings(
        content(cluster.certificate_authority_data, cluster.certificate_authority),
        content(user.client_certificate_data, user.client_certificate),
        content(user.client_key_data, user.client_key) if user.has_certificate else b"",
        cluster.insecure_skip_tls_verify,
    )
