"""Where the API server is and who we are, kept fresh.

kubernetes-asyncio reads kubeconfig files, in-cluster settings and exec plugins, but only once.
Running its loader again picks up every kind of rotation: tokens, certificates and the CA.
"""

import asyncio
import logging
import math
import os
import ssl
import time
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from kubeloop.errors import ConfigError
from kubeloop.loaders import Configuration, KubeConfigLoader, KubeConfigMerger, incluster_config

log = logging.getLogger(__name__)

_RELOAD_SECONDS = 60.0
_PLUGIN_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Access:
    """What one request needs to reach the server and be let in."""

    server: str
    namespace: str
    authorization: str = field(repr=False)
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None


class Credentials:
    """The current `Access`, loaded anew every minute and after the server refuses it."""

    access: Access

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._reload_at = 0.0
        self._lock = asyncio.Lock()
        self._tls: tuple[object, ssl.SSLContext] | None = None

    @classmethod
    async def find(cls, kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Self:
        """Use `kubeconfig`, `$KUBECONFIG`, in-cluster settings or `~/.kube/config`, in order."""
        credentials = cls(_locate(kubeconfig, context), context)
        credentials.access = await credentials._load()
        return credentials

    async def current(self, *, refused: Access | None = None) -> Access:
        """Return credentials to use now. Pass those that got a 401, to have them replaced."""
        due = time.monotonic() >= self._reload_at and not self._lock.locked()
        if due or refused is not None:
            await self._replace(refused or self.access)
        return self.access

    async def _replace(self, stale: Access) -> None:
        async with self._lock:
            if self.access is not stale:
                return
            self._reload_at = time.monotonic() + _RELOAD_SECONDS
            try:
                fresh = await self._load()
            except ConfigError as error:
                log.warning("Keeping the old credentials: %s", error)
                return
            if fresh.server == stale.server:  # Never show one cluster's token to another.
                self.access = fresh

    async def _load(self) -> Access:
        settings = Configuration()
        try:
            if self._kubeconfig is None:
                namespace = await asyncio.to_thread(_load_in_cluster, settings)
                lifetime = _RELOAD_SECONDS
            else:
                namespace, lifetime = await self._load_kubeconfig(self._kubeconfig, settings)
            tls = await asyncio.to_thread(self._tls_context, settings)
        except Exception as error:  # The loader lets anything through for a malformed file.
            # Its messages can end in a whole kubeconfig entry, token included.
            problem = " ".join(str(error).partition("/{")[0].split()) or type(error).__name__
            source = self._kubeconfig or "the pod's service account"
            raise ConfigError(f"cannot load credentials from {source}: {problem}") from None
        self._reload_at = time.monotonic() + lifetime
        token = settings.api_key.get("BearerToken", "").strip()
        server = str(settings.host)
        proxy = settings.proxy or _ambient_proxy(server)
        return Access(server, namespace, token, tls, settings.tls_server_name, proxy)

    async def _load_kubeconfig(self, paths: str, settings: Configuration) -> tuple[str, float]:
        files = await asyncio.to_thread(KubeConfigMerger, paths)
        loader = KubeConfigLoader(
            files.config,
            self._context,
            config_base_path=None,
            config_persister=lambda _: files.save_changes(),  # An OIDC refresh token works once.
        )
        if "as" in (loader._user or ()):  # Ignoring it would act with the wrong user's rights.
            raise ValueError("impersonation (`as`) is not supported")
        async with asyncio.timeout(_PLUGIN_SECONDS):
            await loader.load_and_set(settings)
        if not hasattr(loader, "host"):
            raise ValueError("its cluster has no server")
        context = loader.current_context or {}
        self._context = context["name"]  # A later `kubectl config use-context` is not for us.
        return context["context"].get("namespace") or "default", _lifetime(loader)

    def _tls_context(self, settings: Configuration) -> ssl.SSLContext:
        """Keep the context while its files are unchanged, since a new one means new connections."""
        files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        content = [settings.verify_ssl, *(name and Path(name).read_bytes() for name in files)]
        if self._tls is None or self._tls[0] != content:
            tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many clusters' CAs would fail it.
            if settings.cert_file:
                tls.load_cert_chain(settings.cert_file, settings.key_file)
            if not settings.verify_ssl:
                tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            self._tls = content, tls
        return self._tls[1]


def _locate(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> str | None:
    """Return the kubeconfig's paths, or `None` for in-cluster settings."""
    if paths := os.fspath(kubeconfig or os.environ.get("KUBECONFIG", "")):
        if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
            raise ConfigError(f"the kubeconfig {paths} is not a file: name one that is")
        return paths
    if context is None and os.environ.get(incluster_config.SERVICE_HOST_ENV_NAME):
        return None
    if (default := Path.home() / ".kube" / "config").is_file():
        return str(default)
    raise ConfigError("no cluster is configured: set $KUBECONFIG, or run inside a pod")


def _load_in_cluster(settings: Configuration) -> str:
    token = incluster_config.SERVICE_TOKEN_FILENAME
    incluster_config.load_incluster_config(settings, try_refresh_token=False)
    namespace = Path(token).with_name("namespace")
    return namespace.read_text().strip() if namespace.exists() else "default"


def _lifetime(loader: KubeConfigLoader) -> float:
    """Run an exec plugin again only when its token is about to expire, or has been refused."""
    if expiry := getattr(loader, "exec_plugin_expiry", None):
        return max(1.0, 0.9 * (float(expiry.timestamp()) - time.time()))
    return math.inf if "exec" in (loader._user or ()) else _RELOAD_SECONDS


def _ambient_proxy(server: str) -> str | None:
    """Read the proxy variables once. aiohttp would do so on a thread, for every request."""
    url = urlsplit(server)
    host = url.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(url.scheme)
