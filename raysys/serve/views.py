"""The page's own routes. Each answers with HTML for parts of the page, by their ids."""

import asyncio
import json
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Response

from raysys.corpus.drafts import ReadDrafts
from raysys.errors import NeedsAnswer
from raysys.forecast.backtest.backtest import BacktestSummary
from raysys.forecast.scoring.results import Score, best_first
from raysys.ideate.data.labels import CLASSES
from raysys.pipeline.served import FORECAST, REVIEW, Stored
from raysys.report import tables
from raysys.report.bibliography import bibtex, papers_csv, papers_to_cite
from raysys.report.export import scores_csv
from raysys.report.overview import overview
from raysys.report.review import review_page, review_view
from raysys.report.templating import template
from raysys.report.topic_map import topic_map
from raysys.report.trends import TrendsView
from raysys.review.reviewer import sources
from raysys.serve import schemas
from raysys.serve.access import reply
from raysys.serve.reloader import Answer
from raysys.serve.service import Service
from raysys.serve.uploads import Upload
from raysys.workspace.store import Workspace

_DAMAGED = '<p class="message">The newest model cannot be read, so its topics are not shown.</p>'
_UTF8_MARK = "\ufeff"
"""Without it, Excel reads a CSV in the system's legacy encoding."""


def views(service: Service) -> APIRouter:
    """These change with the page, so they are no part of the API."""
    routes = APIRouter(prefix="/views", include_in_schema=False)

    @routes.get("/field")
    def field() -> Response:
        return reply({"parts": {"field": _field(service.router.workspace, [])}})

    @routes.get("/trends")
    def trends() -> Response:
        stored = service.trends()
        html = _render("field_trends", trends=TrendsView(stored), notices=stored.notices)
        return reply({"parts": {"field-trends": html}})

    @routes.post("/review")
    async def review(body: schemas.Papers) -> Response:
        answer = await service.drafts(REVIEW, body)
        return await asyncio.to_thread(_review, service, answer, ReadDrafts([], []), None)

    @routes.post("/review/file")
    async def review_file(files: schemas.FilesForm, ticket: str = "") -> Response:
        upload = await Upload.of(files)
        try:
            answer, read = await service.upload(REVIEW, upload, ticket)
        except NeedsAnswer as error:
            question = _render("question", error=error, kind=type(error).__name__, upload=upload)
            return reply({"parts": {"read": question}})
        return await asyncio.to_thread(_review, service, answer, read, upload)

    @routes.post("/review/progress")
    async def review_progress(ticket: str) -> Response:
        done, drafts = service.router.progress.get(ticket, (0, 0))
        return reply({"step": f"Reviewed {done:,} of {drafts:,} drafts" if done else None})

    @routes.post("/reward")
    async def reward(body: schemas.Pairs) -> Response:
        scores = (await service.reward(body)).result
        return reply({"parts": {"rewards": _render("rewards", answer=scores, classes=CLASSES)}})

    @routes.post("/ideate")
    async def ideate(body: schemas.Goal) -> Response:
        answer = (await service.ideate(body)).to_json()
        return reply({"html": _render("ideas", answer=answer), "answer": answer})

    @routes.post("/ideate/cancel")
    async def cancel_ideate(body: schemas.Goal) -> Response:
        return reply({"ending": await service.goals.cancel(service.goal(body))})

    @routes.post("/ideate/progress")
    async def ideate_progress(body: schemas.Goal) -> Response:
        return reply({"step": await service.goals.progress(service.goal(body))})

    return routes


def _review(service: Service, answer: Answer, read: ReadDrafts, upload: Upload | None) -> Response:
    """What was read has a form of its own on the page, and is among a download's notices."""
    reviews, whole = answer.result, answer.with_notices(read.notices)
    scores = best_first([review.score for review in reviews.reviews if review.score])
    downloads = {
        "review.html": review_page(whole.result),
        "review.json": json.dumps(whole.to_json(), indent=2),
        "papers.bib": bibtex([paper for _, paper in papers_to_cite(reviews)]),
        "papers.csv": _UTF8_MARK + papers_csv(papers_to_cite(reviews)),
    }
    if scores:
        downloads["scores.csv"] = _UTF8_MARK + scores_csv(list(map(asdict, scores)))
    parts = {
        "read": _render("read", read=read, upload=upload) if upload else "",
        "results": _render("results", reviews=reviews, view=review_view(reviews), names=downloads),
        "field": _field(service.router.workspace, scores),
    }
    return reply({"parts": parts, "downloads": downloads})


def _field(workspace: Workspace, scores: list[Score]) -> str:
    """The map of topics with these drafts on it, and how far to trust their ranking."""
    model = next((source for source in sources(workspace) if source.name == "model"), None)
    if model is None:
        return ""
    try:
        about = overview(workspace, model, Stored(FORECAST, (model,)).version)
    except (OSError, ValueError):  # the model before it may still be at work
        return _DAMAGED
    backtest = workspace.manifest("backtest") if about.backtest else None
    return _render(
        "field",
        about=about,
        scores=scores,
        topics=topic_map(workspace, model, scores),
        backtest=backtest and BacktestSummary.of(backtest),
        tables=tables,
    )


def _render(name: str, **values: Any) -> str:
    return template(f"{name}.html", "raysys.serve").render(values)
