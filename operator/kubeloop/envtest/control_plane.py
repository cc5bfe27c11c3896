"""A real etcd and kube-apiserver, private to whoever starts them."""

import asyncio
import contextlib
import json
import secrets
import subprocess
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import aiohttp

import kubeloop

from .binaries import Binaries, Progress, find_binaries
from .certificates import Certificates
from .crd_files import CrdSource, manifests_of
from .crds import install
from .errors import EnvtestError
from .ports import LOOPBACK, reserved_port
from .process import Process
from .waiting import eventually

_START_TIMEOUT = 120

# Unix sockets in the private folder, so that no other user can reach etcd. It requires their names
# to look like host:port.
_ETCD_URL = "unix://etcd:0"
_ETCD_PEER_URL = "unix://etcd-peer:0"


class ControlPlane:
    """An API server on loopback, with TLS and RBAC, for the length of an `async with` block.

    No kubelet runs, so a pod's status is whatever you write. The two admission plugins that wait
    for a controller are off, so pods need no service account and new nodes get no taint.

    `garbage_collector=True` runs kube-controller-manager's garbage collector and namespace
    controller. Without them, children outlive their owner and a namespace is never fully deleted.
    `run_controllers` starts any others that a test needs.

    `scheduler=True` adds the real kube-scheduler. `api_server_flags` override the defaults.
    `binaries` replaces those that `find_binaries` returns.
    """

    binaries: Binaries
    certificates: Certificates
    client: "kubeloop.Client"
    """A client with admin permissions."""
    folder: Path
    """Private to the user, and removed at the end. It holds the servers' logs."""
    kubeconfig: Path
    """A kubeconfig with admin permissions."""
    token: str
    url: str

    def __init__(
        self,
        *,
        scheduler: bool = False,
        api_server_flags: Sequence[str] = (),
        progress: Progress = lambda _: None,
        binaries: Binaries | None = None,
        garbage_collector: bool = False,
    ) -> None:
        self._given_binaries = binaries
        self._with_scheduler = scheduler
        self._extra_flags = api_server_flags
        self._progress = progress
        self._api_server = contextlib.AsyncExitStack()
        self._with_collector = garbage_collector
        self._collector = contextlib.AsyncExitStack()
        self._installed_crds: set[str] = set()
        self._servers: dict[str, Process] = {}

    async def __aenter__(self) -> Self:
        self.binaries = self._given_binaries or await find_binaries(self._progress)
        self._progress("Starting etcd and kube-apiserver")
        async with contextlib.AsyncExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="envtest-", ignore_cleanup_errors=True)
            self.folder = Path(stack.enter_context(folder))
            self._port = stack.enter_context(reserved_port())
            self.url = f"https://{LOOPBACK}:{self._port}"
            self.certificates = Certificates.write(self.folder)
            self.token = secrets.token_hex(16)
            (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
            self.kubeconfig = self.write_kubeconfig()

            await stack.enter_async_context(self._serve(self.binaries.etcd, _etcd_flags()))
            await self._wait_for("etcd", (self.folder / _ETCD_URL.removeprefix("unix://")).exists)
            await stack.enter_async_context(self._api_server)
            await self._start_api_server()
            self.client = await stack.enter_async_context(kubeloop.Client.connect(self.kubeconfig))
            if self._with_scheduler:
                flags = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false"]
                await stack.enter_async_context(
                    self._serve(self.binaries.scheduler, [*flags, "--secure-port=0"])
                )
            await stack.enter_async_context(self._collector)
            await self._restart_collector()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def restart_api_server(self) -> None:
        """Kill the API server, and wait until a new one is ready at the same address."""
        await self._api_server.aclose()
        await self._start_api_server()

    @contextlib.asynccontextmanager
    async def run_controllers(self, *names: str, flags: Sequence[str] = ()) -> AsyncIterator[None]:
        """Run these controllers of kube-controller-manager, as the admin, during a block.

        async with control_plane.run_controllers("deployment", "replicaset"):
            ...
        """
        if not names:
            raise ValueError("name at least one controller, such as garbagecollector")
        if not self._given_binaries:
            await find_binaries(self._progress, controller_manager=True)
        program = self.binaries.controller_manager
        with reserved_port() as port:
            own = _controller_manager_flags(port, self.certificates, self.kubeconfig)
            async with self._serve(program, [*own, f"--controllers={','.join(names)}", *flags]):
                await self._wait_for_paths(program.name, f"https://{LOOPBACK}:{port}", "/healthz")
                yield

    async def install_crds(self, *crds: CrdSource) -> None:
        """Install or update CRDs, and wait until they are served.

        Each is a model, a manifest, or the path of a YAML or JSON file or of a folder of them.
        Other objects in those files are skipped, but a path with no CRD is an error.
        """
        manifests = await asyncio.to_thread(manifests_of, crds)
        await install(self.client, manifests)
        if new := {crd["metadata"]["name"] for crd in manifests} - self._installed_crds:
            self._installed_crds |= new
            await self._restart_collector()

    async def service_account_token(self, name: str, namespace: str) -> str:
        """Return a new token of a service account, which is created if it does not exist."""
        accounts = f"/api/v1/namespaces/{quote(namespace, safe='')}/serviceaccounts"
        with contextlib.suppress(kubeloop.AlreadyExists):
            await self.client.request("POST", accounts, body={"metadata": {"name": name}})
        reply = await self.client.request(
            "POST", f"{accounts}/{name}/token", body={"spec": {"expirationSeconds": 86400}}
        )
        return str(json.loads(reply)["status"]["token"])

    async def service_account_kubeconfig(self, name: str, namespace: str) -> Path:
        """Return a kubeconfig with only the permissions that you bind to this service account."""
        token = await self.service_account_token(name, namespace)
        return self.write_kubeconfig(user={"token": token}, namespace=namespace)

    def write_kubeconfig(
        self,
        *,
        user: Mapping[str, Any] | None = None,
        namespace: str = "default",
        server: str | None = None,
    ) -> Path:
        """Write a new kubeconfig. `user` holds its credentials, by default the admin's token."""
        # Give the CA as a path, since some clients leak the temporary file for inline data.
        authority = str(self.certificates.authority)
        cluster = {"server": server or self.url, "certificate-authority": authority}
        context = {"cluster": "envtest", "user": "envtest", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "envtest", "cluster": cluster}],
            "users": [{"name": "envtest", "user": user or {"token": self.token}}],
            "contexts": [{"name": "envtest", "context": context}],
            "current-context": "envtest",
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    async def kubectl(
        self, *arguments: str | Path, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl as the admin. With `check`, a failure raises an error with its output."""
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"]
        result = await asyncio.to_thread(
            subprocess.run,
            [self.binaries.kubectl, *own, *arguments],
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if check and result.returncode:
            raise EnvtestError(f"kubectl {' '.join(map(str, arguments))}: {result.stderr.strip()}")
        return result

    async def _restart_collector(self) -> None:
        """Start the garbage collector anew, since by itself it finds a new kind only after 30 s."""
        if self._with_collector:
            await self._collector.aclose()
            controllers = self.run_controllers("garbagecollector", "namespace")
            await self._collector.enter_async_context(controllers)

    @contextlib.asynccontextmanager
    async def _serve(self, program: Path, flags: Sequence[str]) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            # Inherit no variables: etcd would read settings from them, and Go would read proxies.
            start = Process.start(
                [program, *flags],
                log=self.folder / f"{program.name}.log",
                env={"GOGC": "200"},
                cwd=self.folder,
                scratch=self.folder,
            )
            try:
                self._servers[program.name] = await stack.enter_async_context(start)
            except OSError as error:
                raise EnvtestError(f"cannot start {program}: {error.strerror}") from error
            yield

    async def _start_api_server(self) -> None:
        flags = [*_api_server_flags(self._port, self.certificates), *self._extra_flags]
        await self._api_server.enter_async_context(self._serve(self.binaries.api_server, flags))
        paths = ("/readyz", "/api/v1/namespaces/default")
        await self._wait_for_paths("kube-apiserver", self.url, *paths, token=self.token)

    async def _wait_for_paths(self, server: str, url: str, *paths: str, token: str = "") -> None:
        async with aiohttp.ClientSession(
            url,
            connector=aiohttp.TCPConnector(ssl=self.certificates.client_context()),
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=aiohttp.ClientTimeout(total=10),
            raise_for_status=True,
        ) as session:

            async def is_ready() -> bool:
                try:
                    for path in paths:
                        async with session.get(path):
                            pass
                except (aiohttp.ClientError, TimeoutError):
                    return False
                return True

            await self._wait_for(server, is_ready)

    async def _wait_for(self, server: str, is_ready: Any) -> None:
        def check() -> Any:
            if not self._servers[server].running:
                raise self._failure(server, "ended while starting")
            return is_ready()

        try:
            await eventually(check, _START_TIMEOUT)
        except AssertionError:
            raise self._failure(server, f"is not ready after {_START_TIMEOUT} s") from None

    def _failure(self, server: str, what: str) -> EnvtestError:
        log = (self.folder / f"{server}.log").read_text(errors="replace").splitlines()
        return EnvtestError("\n".join([f"{server} {what}. Its log ends:", *log[-10:]]))


def _etcd_flags() -> list[str]:
    return [
        "--data-dir=etcd",
        f"--listen-client-urls={_ETCD_URL}",
        f"--advertise-client-urls={_ETCD_URL}",
        f"--listen-peer-urls={_ETCD_PEER_URL}",
        f"--initial-advertise-peer-urls={_ETCD_PEER_URL}",
        f"--initial-cluster=default={_ETCD_PEER_URL}",
        "--heartbeat-interval=20",
        "--election-timeout=100",
        "--unsafe-no-fsync",
        "--logger=zap",
        "--log-level=warn",
    ]


def _controller_manager_flags(port: int, certificates: Certificates, kubeconfig: Path) -> list[str]:
    return [
        f"--kubeconfig={kubeconfig}",
        "--leader-elect=false",
        f"--bind-address={LOOPBACK}",
        f"--secure-port={port}",
        f"--tls-cert-file={certificates.certificate}",
        f"--tls-private-key-file={certificates.key}",
        "--flex-volume-plugin-dir=flex-volumes",  # It creates this, by default under /usr.
    ]


def _api_server_flags(port: int, certificates: Certificates) -> list[str]:
    return [
        f"--etcd-servers={_ETCD_URL}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--tls-cert-file={certificates.certificate}",
        f"--tls-private-key-file={certificates.key}",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={certificates.token_signing_key}",
        f"--service-account-signing-key-file={certificates.token_signing_key}",
        f"--kubelet-certificate-authority={certificates.authority}",
        f"--kubelet-client-certificate={certificates.certificate}",
        f"--kubelet-client-key={certificates.key}",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        "--allow-privileged=true",
    ]
