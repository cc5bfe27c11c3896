"""Runs a kubeconfig's exec credential plugin, by client-go's protocol."""

import asyncio
import base64
import json
import os
import shutil
import subprocess
from contextlib import suppress
from typing import Literal

import pydantic
from pydantic.alias_generators import to_camel

from kubeloop._client.kubeconfig import ClusterConfig, Exec, Section, first_problem, parse_document

TIMEOUT_SECONDS = 900.0
"""Long enough for a person to finish a device-code login."""

_GROUP = "client.authentication.k8s.io"
_API_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1")


class ExecStatus(Section):
    """What a plugin issued: a token, a client certificate, or both."""

    model_config = pydantic.ConfigDict(alias_generator=to_camel)

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: pydantic.AwareDatetime | None = None


class _ExecCredential(Section):
    api_version: str = pydantic.Field(alias="apiVersion")
    kind: Literal["ExecCredential"] = "ExecCredential"
    status: ExecStatus


async def run_plugin(plugin: Exec, cluster: ClusterConfig, authority: bytes) -> ExecStatus:
    """Run the plugin and return its credentials, or raise `ValueError`. It inherits stderr."""
    try:
        if plugin.api_version not in _API_VERSIONS:
            raise ValueError(f"needs the apiVersion {' or '.join(_API_VERSIONS)}")
        spec: dict[str, object] = {"interactive": _is_interactive(plugin)}
        if plugin.provide_cluster_info:
            spec["cluster"] = _cluster_info(cluster, authority)
        return _parse(await _output(plugin, spec), plugin.api_version)
    except ValueError as error:
        raise ValueError(f"the exec plugin {plugin.command!r} {error}") from None


def _is_interactive(plugin: Exec) -> bool:
    if plugin.interactive_mode not in ("", "Never", "IfAvailable", "Always"):
        raise ValueError("needs an interactiveMode of Never, IfAvailable or Always")
    if plugin.interactive_mode == "Always" and not os.isatty(0):
        raise ValueError("has interactiveMode: Always, but standard input is not a terminal")
    return plugin.interactive_mode != "Never" and os.isatty(0)


def _cluster_info(cluster: ClusterConfig, authority: bytes) -> dict[str, object]:
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    extensions = {each.name: each.extension for each in cluster.extensions}
    given = {name: value for name, value in fields.items() if value}
    return {**given, "config": extensions.get(f"{_GROUP}/exec")}


async def _output(plugin: Exec, spec: dict[str, object]) -> bytes:
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    added = {variable.name: variable.value for variable in plugin.env}
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            executable=await asyncio.to_thread(_find_executable, plugin),
            env={**os.environ, **added, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if spec["interactive"] else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except OSError as error:
        raise ValueError(f"cannot be started: {error.strerror}") from None
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ValueError(f"did not finish in {TIMEOUT_SECONDS:g} s") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            with suppress(TimeoutError):  # A child of its own may keep its stdout open.
                await asyncio.wait_for(process.wait(), 1)
    if process.returncode:
        raise ValueError(f"failed with exit code {process.returncode}")
    return output


def _find_executable(plugin: Exec) -> str:
    """Search our own `PATH`, as Go does, and not one that the plugin's `env` sets."""
    if path := shutil.which(plugin.command):
        return path
    raise ValueError(f"was not found, or is not executable. {plugin.install_hint}".strip(". "))


def _parse(output: bytes, api_version: str) -> ExecStatus:
    try:
        credential = _ExecCredential.model_validate(parse_document(output, "its output"))
    except pydantic.ValidationError as error:
        raise ValueError(f"printed no ExecCredential: {first_problem(error)}") from None
    except ValueError as error:
        raise ValueError(f"printed no ExecCredential: {error}") from None
    if credential.api_version != api_version:
        raise ValueError(f"answered in {credential.api_version}, not in {api_version}")
    status = credential.status
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise ValueError("returned only one of clientCertificateData and clientKeyData")
    if not (status.token or status.client_certificate_data):
        raise ValueError("returned neither a token nor a client certificate")
    return status
