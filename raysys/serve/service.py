"""What each request asks of a model. The API's routes and the page's views both go through here."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from fastapi import File, HTTPException

from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import ReadDrafts, read_drafts
from raysys.corpus.pairs import read_own_pairs
from raysys.forecast.trends.trends import read_trends
from raysys.notices import Kind, Notice
from raysys.pipeline.idea_sources import sample_count
from raysys.pipeline.served import IDEATE, REWARD, IdeateRequest
from raysys.records import Json
from raysys.serve import schemas
from raysys.serve.goals import GoalQueue
from raysys.serve.router import ModelRouter
from raysys.serve.slices import ask_in_slices
from raysys.serve.uploads import Upload, read_upload
from raysys.workspace.store import Workspace

_MOST_UPLOADS = 4
_PLAIN = IngestSettings()

FilesForm = Annotated[schemas.Files, File()]


class Service:
    def __init__(self, router: ModelRouter) -> None:
        self.router, self._goals = router, GoalQueue(router)

    @property
    def workspace(self) -> Workspace:
        return self.router.workspace

    async def drafts(self, model: str, body: schemas.Papers) -> Json:
        papers = [paper.model_dump(exclude_none=True) for paper in body.papers]
        return await self._answer(model, len(papers), lambda: read_drafts(papers, _PLAIN))

    async def upload(self, model: str, upload: Upload) -> tuple[Json, ReadDrafts]:
        """The model's answer, and what was read."""
        self.router.require(model)
        with self.router.admitting("uploads", 1, _MOST_UPLOADS):
            read = await read_upload(upload, schemas.MOST_ITEMS)
        return await self._answer(model, len(read.drafts), lambda: read.drafts), read

    def trends(self) -> schemas.FieldTrends:
        """The stored trends. Those of an earlier corpus are still given, with a notice."""
        workspace = self.workspace
        if not (made := workspace.manifest("trends")):
            raise HTTPException(404, "There are no trends yet: run `raysys trends`.")
        if not workspace.is_whole(made):
            raise HTTPException(503, "The stored trends are damaged: run `raysys trends`.")
        notices = list(made.notices)
        if workspace.is_stale(made):
            said = "These trends are older than the corpus: run `raysys trends`."
            notices.append(Notice(Kind.STALE, said))
        return schemas.FieldTrends(**dict(read_trends(workspace, made)), notices=notices)

    async def reward(self, body: schemas.Pairs) -> Json:
        pairs = [pair.model_dump() for pair in body.pairs]
        return await self._answer(
            REWARD, len(pairs), lambda: list(read_own_pairs(pairs, _PLAIN, labelled=False))
        )

    async def ideate(self, body: schemas.Goal) -> Json:
        goal = self._goal(body)
        self.router.require(IDEATE)
        with self.router.admitting(IDEATE, goal.samples, self.router.settings.serve.max_waiting):
            if self.router.ideates_by_llm:
                return await self._goals.answer(goal)
            return await self.router.ask(IDEATE, goal)

    async def ideate_progress(self, body: schemas.Goal) -> str | None:
        """What a language model is doing about this request, or what it waits for."""
        return await self._goals.progress(self._goal(body))

    async def cancel_ideate(self, body: schemas.Goal) -> bool:
        return await self._goals.cancel(self._goal(body))

    def _goal(self, body: schemas.Goal) -> IdeateRequest:
        text, settings = body.goal.strip(), self.router.settings
        usual = min(body.n, settings.ideate.samples or body.n)
        count = body.n if "n" in body.model_fields_set else usual
        return IdeateRequest(text, count, sample_count(settings, text, count), body.seed)

    async def _answer(self, model: str, size: int, read: Callable[[], Sequence[Any]]) -> Json:
        self.router.require(model)
        with self.router.admitting(model, size, self.router.settings.serve.max_waiting):
            return await ask_in_slices(self.router, model, await asyncio.to_thread(read))


def with_notices(answer: Json, read: ReadDrafts) -> Json:
    """The answer, with notices that start by saying what was read."""
    return answer | {"notices": read.notices + answer["notices"]}


async def upload_of(form: schemas.Files) -> Upload:
    files = [(file.filename or "", await file.read()) for file in form.file]
    return Upload(files, form.column, form.date_order, form.title, form.text)
