"""What each request asks of a model. The API's routes and the page's views both go through here."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from fastapi import HTTPException

from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import ReadDrafts, read_drafts
from raysys.corpus.pairs import read_own_pairs
from raysys.forecast.trends.trends import read_trends
from raysys.notices import Kind, Notice
from raysys.pipeline.idea_sources import sample_count
from raysys.pipeline.served import IDEATE, REWARD, IdeateRequest
from raysys.serve import schemas
from raysys.serve.goals import GoalQueue
from raysys.serve.reloader import Answer
from raysys.serve.router import ModelRouter
from raysys.serve.uploads import Upload, read_upload

_MOST_UPLOADS = 4
_PLAIN = IngestSettings()


class Service:
    def __init__(self, router: ModelRouter) -> None:
        self.router, self.goals = router, GoalQueue(router)

    async def drafts(self, model: str, body: schemas.Papers) -> Answer:
        papers = [paper.model_dump(exclude_none=True) for paper in body.papers]
        return await self._answer(model, len(papers), lambda: read_drafts(papers, _PLAIN))

    async def upload(
        self, model: str, upload: Upload, ticket: str = ""
    ) -> tuple[Answer, ReadDrafts]:
        """The model's answer, and what was read."""
        self.router.require(model)
        with self.router.admitting("uploads", 1, _MOST_UPLOADS):
            read = await read_upload(upload)
        return await self._answer(model, len(read.drafts), lambda: read.drafts, ticket), read

    def trends(self) -> schemas.FieldTrends:
        """The stored trends. Those of an earlier corpus are still given, with a notice."""
        workspace = self.router.workspace
        if not (manifest := workspace.manifest("trends")):
            raise HTTPException(404, "There are no trends yet: run `raysys trends`.")
        if not workspace.is_whole(manifest):
            raise HTTPException(503, "The stored trends are damaged: run `raysys trends`.")
        notices = list(manifest.notices)
        if workspace.is_stale(manifest):
            message = "These trends are older than the corpus: run `raysys trends`."
            notices.append(Notice(Kind.STALE, message))
        return schemas.FieldTrends(**dict(read_trends(workspace, manifest)), notices=notices)

    async def reward(self, body: schemas.Pairs) -> Answer:
        pairs = [pair.model_dump() for pair in body.pairs]
        return await self._answer(
            REWARD, len(pairs), lambda: read_own_pairs(pairs, _PLAIN, labelled=False)
        )

    async def ideate(self, body: schemas.Goal) -> Answer:
        goal = self.goal(body)
        self.router.require(IDEATE)
        with self.router.admitting(IDEATE, goal.samples):
            if self.router.ideates_by_llm:
                return await self.goals.answer(goal)
            return await self.router.ask(IDEATE, goal)

    def goal(self, body: schemas.Goal) -> IdeateRequest:
        text, wanted, settings = body.goal.strip(), body.n, self.router.settings
        if "n" not in body.model_fields_set and settings.ideate.samples:
            wanted = min(wanted, settings.ideate.samples)
        return IdeateRequest(text, wanted, sample_count(settings, text, wanted), body.seed)

    async def _answer(
        self, model: str, size: int, read: Callable[[], Iterable[Any]], ticket: str = ""
    ) -> Answer:
        self.router.require(model)
        with self.router.admitting(model, size):
            items = await asyncio.to_thread(lambda: list(read()))
            return await self.router.ask_in_slices(model, items, ticket)
