"""The HTTP service: the live page, the read API and the metrics. It only reads."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from odpredict.errors import BadParameter, InputError, OdpredictError, UnknownView
from odpredict.serve.current_site import CurrentSite
from odpredict.serve.guard import OPEN_PATH, TokenGuard
from odpredict.serve.metrics import SiteMetrics
from odpredict.serve.openapi import description
from odpredict.serve.page.live import page_routes
from odpredict.serve.read_api import read_api
from odpredict.site import Site
from odpredict.store.access import as_analyst
from odpredict.store.paging import describe_views
from odpredict.store.runs import SOFTWARE_VERSION


def create_app(site: Site, token: str) -> FastAPI:
    current = CurrentSite(site)
    app = FastAPI(title=f"odpredict: {site.name}", version=SOFTWARE_VERSION, openapi_url=None)
    app.add_middleware(TokenGuard, token=token)
    app.add_exception_handler(OdpredictError, _refusal)
    app.add_exception_handler(HTTPException, _refusal)
    app.include_router(read_api(current))
    app.include_router(page_routes(current))

    @app.get(OPEN_PATH, summary="Whether the service is alive; the database is not asked")
    async def healthz() -> dict[str, bool]:
        return {"ok": True}

    @app.get("/metrics", summary="Figures for Prometheus", response_class=Response)
    def metrics() -> Response:
        return Response(SiteMetrics(current).text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json", include_in_schema=False)
    def openapi() -> Response:
        with as_analyst(current().database) as connection:
            return JSONResponse(description(app, describe_views(connection)))

    return app


async def _refusal(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)
        case BadParameter():
            return JSONResponse({"error": f"{error.parameter}: {error}", "parameter": error.parameter}, 400)
        case UnknownView():
            return JSONResponse({"error": str(error)}, 404)
    return JSONResponse({"error": str(error)}, 400 if isinstance(error, InputError) else 503)
