"""Letting in only the requests that carry the token."""

from hmac import compare_digest

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OPEN_PATH = "/healthz"
REFUSAL = (
    "The token is missing or wrong. `odpredict logins` prints it. "
    "Send it as Authorization: Bearer TOKEN, or add ?token=TOKEN to the address."
)


class TokenGuard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == OPEN_PATH or self._admits(Request(scope)):
            await self._app(scope, receive, send)
        else:
            await JSONResponse({"error": REFUSAL}, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    def _admits(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        return compare_digest(given.encode(), self._token)
