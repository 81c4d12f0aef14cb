"""Access control for the console: host, origin and bearer token checks, and security headers."""

import re
import secrets

from starlette import status
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from weldsight.cell.console.settings import ConsoleSettings

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessMiddleware:
    """ASGI middleware that checks every HTTP and WebSocket request, so no route can omit it."""

    def __init__(self, app: ASGIApp, settings: ConsoleSettings) -> None:
        self._app = app
        self._token = settings.token
        self._allowed_host_names = {"localhost", *settings.host_names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request to the application, or reject it."""
        error_response = self._check_request(Headers(scope=scope), scope.get("method", "GET"))
        if error_response is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await error_response(scope, receive, send)

    def _check_request(self, headers: Headers, method: str) -> JSONResponse | None:
        """Return an error response, or None if the request is allowed."""
        host = headers.get("host", "").lower()
        host_name = re.sub(r":\d+$", "", host)
        # DNS rebinding can point a foreign name at this machine, but not a numeric address.
        is_ip_address = re.fullmatch(r"\d+(\.\d+){3}", host_name)
        if host_name not in self._allowed_host_names and not is_ip_address:
            detail = (
                "Unknown Host header. Use the IP address, or add the name to console.host_names."
            )
            return JSONResponse({"detail": detail}, status.HTTP_403_FORBIDDEN)
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            detail = "Cross-origin requests are not allowed."
            return JSONResponse({"detail": detail}, status.HTTP_403_FORBIDDEN)
        if method not in ("GET", "HEAD") and not self._is_authorized(headers):
            detail = "Missing or invalid token. Send console.token as Authorization: Bearer TOKEN."
            challenge = {"WWW-Authenticate": "Bearer"}
            return JSONResponse({"detail": detail}, status.HTTP_401_UNAUTHORIZED, challenge)
        return None

    def _is_authorized(self, headers: Headers) -> bool:
        if self._token is None:
            return True
        scheme, _, actual = headers.get("authorization", "").partition(" ")
        expected = self._token.get_secret_value()
        return scheme.lower() == "bearer" and secrets.compare_digest(
            actual.encode(), expected.encode()
        )
