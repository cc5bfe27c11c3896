"""Servers and proxies on loopback that note who came. A proxy dials only these servers."""

import asyncio
import base64
import contextlib
import ipaddress
import json
import socket
import ssl
import time
from functools import partial
from urllib.parse import urlsplit

from aiohttp import web

from tests.support.pki import issue

LOOPBACK = "127.0.0.1"
SERVICE_IP = "10.96.0.1"
"""A second address of the loopback interface, which exists only in the test's network namespace."""
HOST = "api.corp.test"
"""A name for `LOOPBACK`, which only the test's own /etc/hosts has."""


def b64(text):
    return base64.b64encode(text.encode()).decode()


def jwt(name, expiry):
    claims = json.dumps({"sub": name, "exp": int(expiry), "pad": "???>>>"}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.e30"


class Servers:
    """`values` has the text for each `<placeholder>` of a case, and `seen` the latest request."""

    def __init__(self, folder, isolated):
        self.values, self.seen = {}, {}
        self._folder, self._isolated = folder, isolated
        self._stack, self._ports = contextlib.AsyncExitStack(), set()
        self._root = issue("root", ca=True)

    async def __aenter__(self):
        root, stranger = self._root, issue("stranger", ca=True)
        intermediate = issue("intermediate", root, ca=True)
        names = {"hosts": ["localhost", HOST], "addresses": [LOOPBACK, SERVICE_IP]}
        leaf, alice, bob = issue("api", root, **names), issue("alice", root), issue("bob", root)
        below = issue("api", intermediate, **names)
        pems = {
            "ca": root.pem,
            "stranger": stranger.pem,
            "intermediate": intermediate.pem,
            "leaf": leaf.pem,
            "alice": alice.pem,
            "alice-key": alice.key_pem(),
            "alice-encrypted-key": alice.key_pem(b"passphrase"),
            "bob": bob.pem,
            "bob-key": bob.key_pem(),
        }
        for name, pem in pems.items():
            self.values |= {f"{name}-pem": pem, f"{name}-data": b64(pem)}
            self.values[f"{name}-json"] = json.dumps(json.dumps(pem)[1:-1])[1:-1]
        self.values["valid-jwt"] = jwt("valid", time.time() + 3600)
        self.values["expired-jwt"] = jwt("expired", time.time() - 3600)
        self.values["refreshed-jwt"] = jwt("refreshed", time.time() + 3600)

        for name in ("dev", "prod", "fallback"):
            await self._api_server(name, self._tls(leaf))
        await self._api_server("plain", None)
        await self._api_server("below-intermediate", self._tls(below))
        await self._api_server("with-chain", self._tls(below, intermediate))
        await self._api_server("named", self._tls(issue("api", root, hosts=["kubernetes.test"])))
        await self._proxy("proxy", self._http_proxy)
        await self._proxy("other-proxy", self._http_proxy)
        await self._proxy("tls-proxy", self._http_proxy, self._tls(leaf))
        await self._proxy("socks", self._socks_proxy)
        closed = self._stack.enter_context(socket.socket())
        closed.bind((LOOPBACK, 0))
        self.values["closed"] = f"{LOOPBACK}:{closed.getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def _tls(self, identity, *chain):
        file = self._folder / "server.pem"
        file.write_text("".join(each.pem for each in (identity, *chain)) + identity.key_pem())
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=self._root.pem)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go is not strict, and Python 3.13 is.
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_cert_chain(file)
        return context

    async def _api_server(self, name, tls):
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self._oidc_discovery)
        app.router.add_post("/token", self._oidc_token)
        app.router.add_post(
            "/{prefix:.*}api/v1/namespaces/{ns}/configmaps", partial(self._note, name)
        )
        runner = web.AppRunner(app, shutdown_timeout=0)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
        port = runner.addresses[0][1]
        if self._isolated:
            await web.TCPSite(runner, SERVICE_IP, port, ssl_context=tls).start()
        self._ports.add(port)
        self.values |= {name: f"{LOOPBACK}:{port}", f"{name}-port": str(port)}

    async def _note(self, name, request):
        certificate = request.transport.get_extra_info("peercert")
        headers = [(key.lower(), value) for key, value in request.headers.items()]
        self.seen |= {
            "server": name,
            "prefix": request.match_info["prefix"],
            "namespace": request.match_info["ns"],
            "authorization": request.headers.get("Authorization"),
            "certificate": certificate["subject"][0][0][1] if certificate else None,
            "impersonate": sorted(f"{k[12:]}={v}" for k, v in headers if "impersonate-" in k),
        }
        self.seen.setdefault("proxy", None)
        reply = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe"}}
        return web.json_response(reply, status=201)

    async def _oidc_discovery(self, request):
        return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})

    async def _oidc_token(self, request):
        form = await request.post()
        self.seen["refresh_token"] = form["refresh_token"]
        if form["refresh_token"] == "revoked":
            raise web.HTTPBadRequest
        assert form["grant_type"] == "refresh_token"
        assert request.headers["Authorization"].startswith("Basic ")
        tokens = {"id_token": self.values["refreshed-jwt"], "refresh_token": "second"}
        return web.json_response({"access_token": "unused", **tokens})

    async def _proxy(self, name, negotiate, tls=None):
        async def serve(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
                host, port, login, head = await negotiate(reader, writer)
                assert port in self._ports
                self.seen |= {"proxy": name, "proxy_target": host, "proxy_login": login}
                from_server, to_server = await asyncio.open_connection(LOOPBACK, port)
                to_server.write(head)
                await asyncio.gather(_pipe(reader, to_server), _pipe(from_server, writer))

        server = await asyncio.start_server(serve, LOOPBACK, 0, ssl=tls)
        self._stack.callback(server.close)
        self.values[name] = f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}"

    async def _http_proxy(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, *words = head.decode().split()
        login = None
        if "Proxy-Authorization:" in words:
            login = base64.b64decode(words[words.index("Proxy-Authorization:") + 2]).decode()
        if login and login.startswith("unknown:"):
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            raise EOFError
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            target, head = f"//{target}", b""
        return urlsplit(target).hostname, urlsplit(target).port, login, head

    async def _socks_proxy(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        login = None
        if 2 in await counted():
            writer.write(b"\5\2")
            await reader.readexactly(1)
            login = b":".join([await counted(), await counted()]).decode()
            writer.write(b"\1\0")
        else:
            writer.write(b"\5\0")
        if (await reader.readexactly(4))[3] == 3:
            host = (await counted()).decode()
        else:
            host = str(ipaddress.ip_address(await reader.readexactly(4)))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(b"\5\0\0\1" + bytes(6))
        return host, port, login, b""


async def _pipe(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
