"""The HTTP routes."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import read_drafts
from raysys.corpus.pairs import read_own_pairs
from raysys.errors import UserError
from raysys.pipeline import served
from raysys.pipeline.proposing import sample_count
from raysys.pipeline.served import FORECAST, IDEATE, REWARD
from raysys.report.overview import Overview, overview
from raysys.serve import schemas
from raysys.serve.access import TOO_LARGE, Guard, reply
from raysys.serve.meters import Metering, Meters
from raysys.serve.pages import pages
from raysys.serve.router import ModelRouter
from raysys.serve.uploads import read_upload

_MOST_UPLOADS = 4
_REFUSALS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the request is not to localhost.",
    404: "The model is not trained yet. The message names the command.",
    413: TOO_LARGE,
    422: "The request is not valid, or passes a limit.",
    503: "Too much work is waiting, or the model cannot be loaded.",
}
_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Error, "description": said} for status, said in _REFUSALS.items()
}
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


def create_api(router: ModelRouter, token_digest: str | None) -> FastAPI:
    api = FastAPI(title="raysys", version="1", docs_url=None, redoc_url=None, responses=_ERRORS)
    meters = Meters(router)
    documented = [Depends(HTTPBearer(auto_error=False))] if token_digest else []
    for routes in (_scoring(router), _state(router, meters)):
        api.include_router(routes, dependencies=documented)

    @api.get("/healthz", response_model=schemas.Health)
    async def health() -> Response:
        """Answers 200 once the models have loaded. It needs no token."""
        if not router.is_ready:
            raise HTTPException(503, "The models have not loaded: see /v1/models.")
        return reply({"status": "ok"})

    api.include_router(pages(api.openapi))
    for kind in (HTTPException, RequestValidationError, UserError):
        api.add_exception_handler(kind, _refused)
    api.add_middleware(RequestBodyLimitMiddleware, max_body_size=schemas.MOST_BYTES)
    api.add_middleware(Guard, digest=token_digest)
    api.add_middleware(Metering, meters=meters, routes=set(api.openapi()["paths"]))
    return api


def _scoring(router: ModelRouter) -> APIRouter:
    routes, plain = APIRouter(prefix="/v1"), IngestSettings()

    async def answer(name: str, size: int, read: Callable[[], Any]) -> Response:
        router.require(name)
        with router.admitting(name, size, router.settings.serve.max_waiting):
            return reply(await router.ask(name, await asyncio.to_thread(read)))

    @routes.post("/forecast", response_model=schemas.Forecasts)
    async def forecast(body: schemas.Papers) -> Response:
        """Scores drafts, as `raysys score` does."""
        papers = [paper.model_dump(exclude_none=True) for paper in body.papers]
        return await answer(FORECAST, len(papers), partial(read_drafts, papers, plain))

    @routes.post(
        "/forecast/file",
        response_model=schemas.Forecasts,
        openapi_extra={"requestBody": {"required": True, "content": _BINARY}},
    )
    async def forecast_file(
        request: Request,
        name: Annotated[str, Query(max_length=500, description="Its ending gives the format.")],
    ) -> Response:
        """Scores the drafts in a CSV, spreadsheet, JSON or Parquet file, sent as the body."""
        router.require(FORECAST)
        content = await request.body()
        with router.admitting("uploads", 1, _MOST_UPLOADS):
            drafts = await read_upload(name, content)
        return await answer(FORECAST, len(drafts), lambda: drafts)

    @routes.post("/reward", response_model=schemas.Rewards)
    async def reward(body: schemas.Pairs) -> Response:
        """Scores (goal, idea) pairs, as `raysys score` does."""
        pairs = [pair.model_dump() for pair in body.pairs]
        return await answer(REWARD, len(pairs), lambda: list(read_own_pairs(pairs, plain, False)))

    @routes.post("/ideate", response_model=schemas.Ideas)
    async def ideate(body: schemas.Goal) -> Response:
        """Samples ideas for a goal from the trained policy, and ranks them."""
        text = body.goal.strip()
        usual = min(body.n, router.settings.ideate.samples or body.n)
        count = body.n if "n" in body.model_fields_set else usual
        goal = served.IdeateRequest(
            text, count, sample_count(router.settings, text, count), body.seed
        )
        return await answer(IDEATE, goal.samples, lambda: goal)

    return routes


def _state(router: ModelRouter, meters: Meters) -> APIRouter:
    routes = APIRouter()

    @routes.get("/v1/models", response_model=schemas.Models)
    async def models() -> Response:
        """Lists the three models, trained or not."""
        return reply({"models": router.listing()})

    @routes.get("/v1/field", response_model=Overview)
    def field() -> Response:
        """Gives the newest forecaster's topics and its backtest."""
        router.require(FORECAST)
        model = served.Stored(FORECAST, (router.workspace.require("model", "fit"),))
        return reply(overview(router.workspace, model.parts[0], model.version).to_json())

    @routes.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(meters.text(), media_type="text/plain; version=0.0.4")

    return routes


async def _refused(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        said = TOO_LARGE if error.status_code == 413 else error.detail
        return reply({"error": said}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200]
        remedy = "send JSON as /docs describes, with `Content-Type: application/json`"
        return reply({"error": f"At {place}: {first['msg']}; {remedy}."}, 422)
    return reply({"error": str(error)}, 422)
