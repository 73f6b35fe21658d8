"""Serving the page. However many are open, each document is worked out once for each state of the database."""

import gzip
import time
from collections.abc import Callable, Hashable
from functools import cache
from hashlib import sha256
from threading import Lock

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Request, Response

from odpredict.domain.clock import EARLY
from odpredict.serve.current_site import CurrentSite
from odpredict.serve.page.documents import Once, Outlook, documents, packed
from odpredict.serve.page.html import page_html
from odpredict.serve.page.issue import Issue
from odpredict.serve.page.now import site_facts
from odpredict.store.page.issue import Changes, read_changes

LOOK_SECONDS = 1  # between two looks at the database for a change
# Late counts, scores and the status are read again at this second of each minute, when no forecast is being made.
RENEW_SECOND = 40
DOCUMENTS_AT_ONCE = 64  # on threads of their own, so that the pulse never waits behind them


class LivePage:
    def __init__(self, current: CurrentSite) -> None:
        self._current, self._looking, self._making = current, Lock(), Lock()
        self._looked_at, self._changes = -float("inf"), Changes("", "")
        self._edition: tuple[str, dict[str, Once[bytes]]] = "", {}
        self._outlook: dict[Hashable, Outlook] = {}

    def stamp(self) -> str:
        """It changes when a document may have."""
        with self._looking:
            if time.monotonic() - self._looked_at >= LOOK_SECONDS:
                with self._current().database.connection() as connection:
                    self._changes = read_changes(connection)
                self._looked_at = time.monotonic()
            return _digest(f"{self._changes} {(time.time() - RENEW_SECOND) // 60}".encode())

    def document(self, name: str) -> bytes | None:
        with self._making:
            if (stamp := self.stamp()) != self._edition[0]:
                self._edition = stamp, self._documents()
            make = self._edition[1].get(name)
        return make() if make else None

    def _documents(self) -> dict[str, Once[bytes]]:
        site, week = self._current(), self._changes.week
        with site.database.transaction(read_only=True) as connection:
            issue = Issue.newest(site, connection, site.clock.now() + EARLY)
        if not issue:
            return {"now": Once(lambda: packed({"site": site_facts(site), "issue": None}))}
        key = week, issue.day, len(issue.network), site.clock.seconds
        self._outlook = {key: self._outlook.get(key) or Outlook.of(issue)}
        return documents(issue, self._outlook[key], is_present=True)


def page_routes(current: CurrentSite) -> APIRouter:
    router, live = APIRouter(include_in_schema=False), LivePage(current)
    shell: Callable[[], bytes] = cache(lambda: gzip.compress(page_html().encode(), 4, mtime=0))
    turns = CapacityLimiter(DOCUMENTS_AT_ONCE)
    version = cache(lambda: _digest(shell()))

    @router.get("/")
    def page(request: Request) -> Response:
        return _gzipped(request, shell(), "text/html; charset=utf-8")

    @router.get("/page/pulse")
    def pulse() -> dict[str, str]:
        return {"stamp": live.stamp(), "version": version()}

    @router.get("/page/{name:path}")
    async def document(name: str, request: Request) -> Response:
        if (content := await to_thread.run_sync(live.document, name, limiter=turns)) is None:
            raise HTTPException(404, "The newest issue has no such part.")
        return _gzipped(request, content, "application/json")

    return router


def _gzipped(request: Request, content: bytes, media_type: str) -> Response:
    headers = {"ETag": f'W/"{_digest(content)}"', "Cache-Control": "private, no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(content, 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(gzip.decompress(content), 200, headers, media_type)


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
