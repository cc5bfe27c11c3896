"""Keeps other users of the machine, and other sites in the browser, away from the page."""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

# Any port will do, since `ssh -L` may forward from another. DNS rebinding needs a foreign name.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; "
        "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class TokenGuard:
    """The token comes once in the printed address, and then in a cookie."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        # All ports of a host share their cookies, so two servers must not use one name.
        self._cookie = f"trainop-{secrets.token_hex(4)}"

    def install(self, app: web.Application) -> None:
        app.middlewares.append(self._middleware())
        app.on_response_prepare.append(_add_headers)

    def _middleware(self) -> Middleware:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._check(request)
            response = await handler(request)
            if self._is_token(request.query.get("token", "")):
                response.set_cookie(self._cookie, self.token, httponly=True, samesite="Lax")
            return response

        return guard

    def _check(self, request: web.Request) -> None:
        host = request.headers.get("Host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            raise web.HTTPForbidden(text="The Host header must be 127.0.0.1 or localhost.")
        if request.headers.get("Origin") not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="Requests from another origin are refused.")
        offered = request.query.get("token", ""), request.cookies.get(self._cookie, "")
        if not any(map(self._is_token, offered)):
            raise web.HTTPForbidden(text="Open the address that trainop printed, with its token.")

    def _is_token(self, text: str) -> bool:
        return text.isascii() and secrets.compare_digest(text, self.token)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
