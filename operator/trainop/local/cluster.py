"""Starts and stops a local cluster: the control plane, the operator and one node."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import aiohttp

from kubeloop import Client
from kubeloop.envtest import ControlPlane, EnvtestError, Process, eventually, reserved_port
from trainop.crds import definition, models_of
from trainop.jobs import Kind
from trainop.kinds import all_kinds
from trainop.local.addresses import LOOPBACK
from trainop.local.node import LocalNode, OnLine


@dataclass(frozen=True)
class LocalCluster:
    """The real control plane with our CRDs, the real operator as a process, and a local node.

    async with LocalCluster.start() as cluster:
        await cluster.client.create(PyTorchJob, manifest)
    """

    control_plane: ControlPlane
    node: LocalNode
    operator: Process

    @property
    def client(self) -> Client:
        return self.control_plane.client

    @property
    def kubeconfig(self) -> Path:
        return self.control_plane.kubeconfig

    @classmethod
    @contextlib.asynccontextmanager
    async def start(
        cls,
        kinds: Sequence[Kind] | None = None,
        *,
        operator_flags: Sequence[str] = (),
        back_off_seconds: float = 10,
        progress: Callable[[str], None] = lambda _: None,
        on_line: OnLine = lambda *_: None,
        claims: Path | None = None,
    ) -> AsyncIterator[Self]:
        """Serve `kinds`, by default all. Raises `EnvtestError` if a part cannot be started."""
        kinds = all_kinds() if kinds is None else kinds
        async with ControlPlane(progress=progress) as plane:
            progress("Installing the CRDs")
            await plane.install_crds(*(definition(m) for kind in kinds for m in models_of(kind)))
            for shipped in (each for kind in kinds for each in kind.shipped_objects()):
                await _apply(plane.client, shipped)
            progress("Starting the operator")
            flags = [*(f"--enable-scheme={kind.name}" for kind in kinds), *operator_flags]
            node = LocalNode(
                plane, kinds, back_off_seconds=back_off_seconds, on_line=on_line, claims=claims
            )
            async with _operator(plane, flags) as operator, node.started():
                yield cls(plane, node, operator)

    async def operator_failure(self) -> EnvtestError:
        """Wait in case the operator exits, and then return an error with its last log lines."""
        return await _failure(self.operator, self.control_plane)


async def _apply(client: Client, document: dict[str, Any]) -> None:
    """Apply an object as `submit` would, so that a user's own of that name replaces it."""
    if namespace := document["metadata"].get("namespace"):
        await _apply(
            client, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
        )
    model = await client.discover(document["apiVersion"], document["kind"])
    await client.apply(model, document, field_manager="trainop")


@contextlib.asynccontextmanager
async def _operator(plane: ControlPlane, flags: Sequence[str]) -> AsyncIterator[Process]:
    with reserved_port() as port:
        command = [
            *(sys.executable, "-P", "-m", "trainop"),
            f"--kubeconfig={plane.kubeconfig}",
            "--namespace=",
            "--metrics-bind-address=0",
            f"--health-probe-bind-address={LOOPBACK}:{port}",
            *flags,
        ]
        async with Process.start(command, log=plane.folder / "operator.log") as operator:

            async def is_ready() -> bool:
                if not operator.running:
                    raise await _failure(operator, plane)
                return await _answers_ok(port, "/readyz")

            await eventually(is_ready, timeout=120)
            yield operator


async def _answers_ok(port: int, path: str) -> bool:
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", f"http://{LOOPBACK}:{port}{path}") as reply:
            return reply.ok
    return False


async def _failure(operator: Process, plane: ControlPlane) -> EnvtestError:
    code = await operator.wait()
    log = await asyncio.to_thread((plane.folder / "operator.log").read_text, errors="replace")
    ending = log.splitlines()[-15:]
    return EnvtestError("\n".join([f"the operator ended with code {code}. Its log ends:", *ending]))
