"""The views and the status as JSON."""

import json
import re
from datetime import UTC, datetime

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.datastructures import QueryParams

from odpredict.errors import BadParameter, DatabaseUnreachable
from odpredict.serve.current_site import CurrentSite
from odpredict.serve.status import site_status
from odpredict.store.access import as_analyst
from odpredict.store.paging import Cursor, Page, PageRequest, read_page

PREFIX = "/api/v1"
USUAL_ROWS, MOST_ROWS, MOST_VALUES = 1000, 50_000, 500
QUERIES_AT_ONCE, MOST_WAITING = 2, 200
NOT_COLUMNS = ("from", "to", "limit", "cursor", "token")
CURSOR = re.compile(r"([0-9]{1,10}(?:\.[0-9]{1,6})?)?_([0-9]{1,12})")
# A + that was not written as %2B arrives as a space.
LOST_PLUS = re.compile(r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::[\d.]+)?) (\d\d(?::?\d\d)?)$")


def read_api(current: CurrentSite) -> APIRouter:
    router, turns = APIRouter(prefix=PREFIX), CapacityLimiter(QUERIES_AT_ONCE)

    @router.get("/status", summary="What `odpredict status --json` gives")
    def status() -> Response:
        try:
            facts, code = site_status(current()), 200
        except DatabaseUnreachable as error:
            facts, code = {"ok": False, "attention": [str(error)]}, 503
        return Response(json.dumps(facts, default=datetime.isoformat), code, media_type="application/json")

    @router.get("/{view}", include_in_schema=False)
    async def rows(view: str, request: Request) -> Response:
        if turns.statistics().tasks_waiting >= MOST_WAITING:
            raise HTTPException(503, "Too many queries are waiting. Try again.", {"Retry-After": "1"})
        page = await to_thread.run_sync(read, _page_request(view, request.query_params), limiter=turns)
        following = page.next and str(request.url.include_query_params(cursor=_cursor_text(page.next)))
        body = f'{{"rows":[{",".join(page.rows)}],"next":{json.dumps(following)}}}'
        return Response(body, media_type="application/json")

    def read(request: PageRequest) -> Page:
        site = current()
        with as_analyst(site.database) as connection:
            return read_page(connection, site.clock, request)

    return router


def _page_request(view: str, parameters: QueryParams) -> PageRequest:
    """A parameter that is left empty counts as absent."""
    given: dict[str, list[str]] = {}
    for name, value in parameters.multi_items():
        if value:
            given.setdefault(name, []).append(LOST_PLUS.sub(r"\1+\2", value))
    for name, values in given.items():
        if len(values) > (most := 1 if name in NOT_COLUMNS else MOST_VALUES):
            raise BadParameter(name, f"It is given {len(values)} times, and the most is {most}.")
    start, end, limit, cursor, _ = (given.pop(name, [None])[0] for name in NOT_COLUMNS)
    return PageRequest(view, start, end, given, _parse_cursor(cursor), _parse_limit(limit))


def _parse_limit(text: str | None) -> int:
    if text is None:
        return USUAL_ROWS
    if not (re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= MOST_ROWS):
        raise BadParameter("limit", f"Give a whole number from 1 to {MOST_ROWS}.")
    return int(text)


def _cursor_text(cursor: Cursor) -> str:
    return f"{cursor.since.timestamp() if cursor.since else ''}_{cursor.skip}"


def _parse_cursor(text: str | None) -> Cursor:
    if text is None:
        return Cursor()
    if not (parts := CURSOR.fullmatch(text)):
        raise BadParameter("cursor", "Take it as it stands in the `next` of the page before.")
    return Cursor(datetime.fromtimestamp(float(parts[1]), UTC) if parts[1] else None, int(parts[2]))
