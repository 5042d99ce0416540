"""The HTTP routes."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from raysys.config.advice import on_page
from raysys.errors import UserError
from raysys.pipeline.served import FORECAST, REVIEW, Stored
from raysys.report.overview import Overview, overview
from raysys.report.review import review_page
from raysys.serve import schemas
from raysys.serve.access import NO_STORE, Guard, reply, too_large
from raysys.serve.meters import Meters
from raysys.serve.pages import pages
from raysys.serve.reloader import Answer
from raysys.serve.router import ModelRouter
from raysys.serve.service import Service
from raysys.serve.uploads import Upload
from raysys.serve.views import views

_REFUSALS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the request is not to localhost, or is from another site.",
    404: "The model is not trained yet. The message names the command.",
    413: f"The body is over {schemas.MOST_BYTES >> 20} MiB, or the files of a review are over "
    f"{schemas.MOST_FILE_BYTES >> 20} MiB.",
    422: "The request is not valid, or passes a limit.",
    503: "Too much work is waiting, or the model cannot be loaded.",
}
_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Error, "description": when} for status, when in _REFUSALS.items()
}
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_PAGE: dict[int | str, dict[str, Any]] = {200: {"content": {"text/html": {}}}}
_Format = Annotated[
    Literal["json", "html"], Query(alias="format", description="`html` gives a page to send on.")
]


def create_api(router: ModelRouter, token_digest: str | None) -> FastAPI:
    api = FastAPI(title="raysys", version="1", docs_url=None, redoc_url=None, responses=_ERRORS)
    meters, service = Meters(router), Service(router)
    documented = [Depends(HTTPBearer(auto_error=False))] if token_digest else []
    page_views = views(service)
    for routes in (_scoring(service), _state(router, meters), page_views):
        api.include_router(routes, dependencies=documented)

    @api.get("/healthz")
    async def health() -> Response:
        """Answers 200 once the models have loaded. It needs no token."""
        if not router.is_ready:
            raise HTTPException(503, "The models have not loaded: see /v1/models.")
        return reply({"status": "ok"})

    api.include_router(pages(api.openapi))
    for kind in (HTTPException, RequestValidationError, UserError):
        api.add_exception_handler(kind, _refused)
    api.add_middleware(Guard, digest=token_digest)
    view_paths = {getattr(route, "path", "") for route in page_views.routes}
    api.add_middleware(meters.middleware, routes=view_paths | set(api.openapi()["paths"]))
    return api


def _scoring(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/v1")

    @routes.post("/forecast", response_model=schemas.Scores)
    async def forecast(body: schemas.Papers) -> Response:
        """Scores drafts, as `raysys score` does."""
        return reply(await service.drafts(FORECAST, body))

    @routes.post(
        "/forecast/file",
        response_model=schemas.Scores,
        openapi_extra={"requestBody": {"required": True, "content": _BINARY}},
    )
    async def forecast_file(
        request: Request, given: Annotated[schemas.NamedFile, Query()]
    ) -> Response:
        """Scores the drafts in one table or manuscript, sent as the body."""
        upload = Upload([(given.name, await request.body())], given.column, given.date_order)
        answer, read = await service.upload(FORECAST, upload)
        return reply(answer.with_notices(read.notices))

    @routes.post("/review", response_model=schemas.Reviewed, responses=_PAGE)
    async def review(body: schemas.Papers, form: _Format = "json") -> Response:
        """Gives each draft's missing citations, prior work and score, as `raysys review` does."""
        return await _reviewed(await service.drafts(REVIEW, body), form)

    @routes.post("/review/file", response_model=schemas.Reviewed, responses=_PAGE)
    async def review_file(files: schemas.FilesForm, form: _Format = "json") -> Response:
        """Reviews uploaded manuscripts or tables."""
        answer, read = await service.upload(REVIEW, await Upload.of(files))
        return await _reviewed(answer.with_notices(read.notices), form)

    @routes.get("/trends", response_model=schemas.FieldTrends)
    def trends() -> Response:
        """Gives the topics that `raysys trends` found."""
        return reply(service.trends())

    @routes.post("/reward", response_model=schemas.Scores)
    async def reward(body: schemas.Pairs) -> Response:
        """Scores (goal, idea) pairs, as `raysys score` does."""
        return reply(await service.reward(body))

    @routes.post("/ideate", response_model=schemas.Ideas)
    async def ideate(body: schemas.Goal) -> Response:
        """Gives ranked ideas for a goal, from the server's language model or its policy."""
        return reply(await service.ideate(body))

    return routes


async def _reviewed(answer: Answer, form: str) -> Response:
    if form == "json":
        return reply(answer)
    page = await asyncio.to_thread(review_page, answer.result)
    return HTMLResponse(page, headers=NO_STORE)


def _state(router: ModelRouter, meters: Meters) -> APIRouter:
    routes = APIRouter()

    @routes.get("/v1/models", response_model=schemas.Models)
    async def models() -> Response:
        """Lists the models, trained or not."""
        return reply({"models": [model.model_dump() for model in router.models.values()]})

    @routes.get("/v1/field", response_model=Overview)
    def field() -> Response:
        """Gives the newest forecaster's topics and its backtest."""
        router.require(FORECAST)
        model = router.workspace.require("model", "fit")
        return reply(overview(router.workspace, model, Stored(FORECAST, (model,)).version))

    @routes.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(meters.text(), headers=NO_STORE, media_type="text/plain; version=0.0.4")

    return routes


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = too_large(request.scope["path"]) if error.status_code == 413 else error.detail
        return reply({"error": message}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200]
        remedy = "send JSON as /docs describes, with `Content-Type: application/json`"
        if request.scope["path"].endswith("/file") or first["loc"][0] == "query":
            remedy = "send what /docs describes"
        elif request.headers.get("content-type", "").startswith("multipart/"):
            remedy = "send JSON here, and files to /v1/review/file"
        return reply({"error": f"At {place}: {first['msg']}; {remedy}."}, 422)
    return reply({"error": on_page(str(error))}, 422)
