"""Turns a kubeconfig's user into request headers, for every method but exec plugins."""

import asyncio
import base64
import importlib
import json
import ssl
import time
from pathlib import Path
from typing import Any

import aiohttp

from kubeloop._client.kubeconfig import Profile, User, save_provider_config
from kubeloop._client.tls import TlsSettings

_PROVIDER_SECONDS = 60.0
_EXPIRY_MARGIN_SECONDS = 10


async def authorization(profile: Profile) -> str:
    """Return the `Authorization` header, or an empty string if the user needs none."""
    user = profile.user
    if token := await asyncio.to_thread(_token, user):
        return f"Bearer {token}"
    if user.username:
        return basic_auth(user.username, user.password)
    if user.auth_provider is None:
        return ""
    name, config = user.auth_provider.name, dict(user.auth_provider.config)
    async with asyncio.timeout(_PROVIDER_SECONDS):
        if name == "oidc":
            header = f"Bearer {await _id_token(config)}"
        elif name == "gcp":
            header = await _from_library({"auth-provider": {"name": name, "config": config}})
        else:
            raise ValueError(f"the auth-provider {name!r} is not supported: use an exec plugin")
    if config != user.auth_provider.config:  # An OIDC refresh token works only once.
        await asyncio.to_thread(save_provider_config, profile, config)
    return header


def basic_auth(username: str, password: str) -> str:
    """Return the `Authorization` header for HTTP basic authentication."""
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


def _token(user: User) -> str:
    """Prefer `tokenFile`. While that is unreadable or empty, fall back on `token`."""
    if not user.token_file:
        return user.token
    try:
        token = Path(user.token_file).read_text().strip()
    except OSError:
        if not user.token:
            raise
        token = ""
    if not (token or user.token):
        raise ValueError(f"the token file {user.token_file} is empty")
    return token or user.token


async def _from_library(user: dict[str, Any]) -> str:
    """Have kubernetes-asyncio log in as one user. It updates a provider's `config` in place."""
    config = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": "unused"}}],
        "users": [{"name": "only", "user": user}],
    }
    # It takes a second and 36 MB, since any part of it imports its whole generated API.
    loader = await asyncio.to_thread(
        importlib.import_module, "kubernetes_asyncio.config.kube_config"
    )
    settings = importlib.import_module("kubernetes_asyncio.client").Configuration()
    await loader.KubeConfigLoader(config, "only").load_and_set(settings)
    return str(settings.api_key["BearerToken"])


async def _id_token(config: dict[str, Any]) -> str:
    """Return an OIDC provider's ID token. If it has expired, put new tokens into `config`."""
    if not config.get("id-token") or _has_expired(config["id-token"]):
        for key in ("idp-issuer-url", "client-id", "refresh-token"):
            if not config.get(key):
                raise ValueError(f"the OIDC id-token is missing or expired, and there is no {key}")
        reply = await _refresh_tokens(config)
        if not reply.get("id_token"):
            raise ValueError("the OIDC issuer returned no id_token")
        config["id-token"] = reply["id_token"]
        config["refresh-token"] = reply.get("refresh_token") or config["refresh-token"]
    return str(config["id-token"])


async def _refresh_tokens(config: dict[str, Any]) -> Any:
    """Exchange the refresh token at the OIDC issuer, and return the issuer's reply.

    kubernetes-asyncio can do this too, but by default does not verify the issuer's certificate.
    """
    discovery = f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
    login = basic_auth(config["client-id"], config.get("client-secret", ""))
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=await asyncio.to_thread(_issuer_tls, config)),
        headers={"Accept": "application/json"},
        raise_for_status=True,
        trust_env=True,
    ) as session:
        try:
            async with session.get(discovery) as reply:
                endpoint = (await reply.json())["token_endpoint"]
            async with session.post(endpoint, data=form, headers={"Authorization": login}) as reply:
                return await reply.json()
        except aiohttp.ClientResponseError as error:  # Its text can hold a proxy's password.
            raise ValueError(f"cannot refresh the OIDC id-token (HTTP {error.status})") from None


def _has_expired(id_token: str) -> bool:
    try:
        _, claims, _ = id_token.split(".")
        expiry = float(json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", "inf"))
    except ValueError:
        raise ValueError("the OIDC id-token is not a JWT") from None
    return expiry < time.time() + _EXPIRY_MARGIN_SECONDS


def _issuer_tls(config: dict[str, Any]) -> ssl.SSLContext:
    authority = base64.b64decode(config.get("idp-certificate-authority-data", ""))
    if not authority and (path := config.get("idp-certificate-authority")):
        authority = Path(path).read_bytes()
    return TlsSettings(authority).context()
