"""The routes, the guard and the error handling, put together."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from concilio import __version__
from concilio.server import api, health
from concilio.server.guard import Middleware
from concilio.server.problems import MEDIA_TYPE, Details, details_of
from concilio.server.site import Reader, Site
from concilio.server.web import browsing, deciding, frame, signin, starting

FOR_PROGRAMS = ("/v1", "/healthz", "/readyz", "/metrics", "/openapi.json")
PAGES = [module.router for module in (frame, signin, browsing, starting, deciding)]
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Details, "description": "Refused: `detail` says why, and `fix` what to do."},
    "503": {"model": Details, "description": "The store or the queue cannot be reached."},
}


def build(site: Site) -> FastAPI:
    app = FastAPI(
        title="Concilio",
        summary="Councils of models for decisions that someone must later defend.",
        version=__version__,
        openapi_url=None,  # Ours needs a right, and the stock viewers load scripts from elsewhere.
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _handle, RequestValidationError: _handle},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.site = site
    app.add_middleware(Middleware, site=site, refuse=refuse)
    app.include_router(api.router, responses=REFUSALS)
    app.include_router(health.router, responses=REFUSALS)

    for pages in PAGES:
        app.include_router(pages, include_in_schema=False)

    @app.get("/openapi.json", include_in_schema=False)
    async def description(_: Reader) -> Response:
        return JSONResponse(_described(app))

    return app


def refuse(request: Request, error: Exception) -> Response:
    details = details_of(error)
    path, accepted = request.scope["path"], request.headers.get("accept", "")
    if "text/html" in accepted and not path.startswith(FOR_PROGRAMS):
        return frame.error_page(request, details)
    return details.response()


async def _handle(request: Request, error: Exception) -> Response:
    return refuse(request, error)


def _described(app: FastAPI) -> dict[str, Any]:
    """FastAPI cannot know of the guard's tokens, nor that refusals have their own media type."""
    document = app.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Details"}}}
    for path in document["paths"].values():
        for operation in path.values():
            for status in REFUSALS:
                operation["responses"][status]["content"] = problem
    return document
