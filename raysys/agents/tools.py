"""The tools of an agent. Their docstrings and signatures are what the agent is shown."""

import os
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from raysys.agents import schemas
from raysys.agents.schemas import MOST_DRAFTS, MOST_PAPERS, MOST_REVIEWS, Date, Draft, Text
from raysys.config.settings import IngestSettings
from raysys.corpus.clean.dates import read_date
from raysys.corpus.clean.values import Rejected
from raysys.corpus.drafts import Draft as ReadDraft
from raysys.corpus.drafts import ReadDrafts, is_table, read_drafts, read_drafts_with_notes
from raysys.errors import NoAbstract, UserError
from raysys.forecast.scoring.results import best_first
from raysys.pipeline.served import REVIEW, stored
from raysys.review.queries import Query
from raysys.review.reviewer import Reviewer
from raysys.workspace.store import Workspace

_PLAIN = IngestSettings()


class Tools:
    """They only read the workspace, and manuscripts in the `allowed` folders."""

    def __init__(self, workspace: Workspace, allowed: Sequence[Path] = ()) -> None:
        self._workspace = workspace
        self.allowed = [folder.expanduser().resolve() for folder in allowed]
        self._loaded: tuple[str, Reviewer] | None = None
        for folder in self.allowed:
            if not folder.is_dir():
                raise UserError(f"{folder} is not a folder: give --allow one with manuscripts.")
        self._version()

    def search(
        self,
        query: Annotated[Text, Field(description="Key words, a sentence or an abstract.")] = "",
        limit: Annotated[int, Field(ge=1, le=MOST_PAPERS)] = 10,
        before: Annotated[
            Date | None, Field(description="Only earlier papers. As 2024 or 2024-06-30.")
        ] = None,
        abstracts: Annotated[bool, Field(description="Give each paper's whole abstract.")] = False,
        like: Annotated[
            Text | None, Field(description="In place of a query: a paper's id, DOI or title.")
        ] = None,
        by: Literal["both", "words", "meaning"] = "both",
        since: Annotated[Date | None, Field(description="Only papers from then on.")] = None,
        topic: Annotated[Text | None, Field(description="A topic's name, or part of it.")] = None,
    ) -> schemas.Found:
        """Find the papers of the user's corpus that are closest to a query, by words and meaning.

        The closest are returned even if none is close, so read their `closeness` and passages.
        """
        reviewer, day = self._reviewer(), _first_day(before)
        until = str(day - timedelta(1)) if day else None
        result = reviewer.search(Query(query, like, by, since, until, topic, limit))
        texts = reviewer.texts([paper.id for paper in result.papers]) if abstracts else {}
        papers = [dict(paper, text=texts.get(paper.id)) for paper in result.papers]
        return schemas.Found.model_validate(dict(result, papers=papers))

    def score(
        self, drafts: Annotated[list[Draft], Field(min_length=1, max_length=MOST_DRAFTS)]
    ) -> schemas.Scores:
        """Rank ideas or drafts by a forecast of their impact, such as citations, in this field.

        It does not judge whether they are correct or new. Report `trust` and any warnings with it.
        """
        read = _read(drafts)
        if (model := self._reviewer().model) is None:
            raise UserError(
                "This workspace has no model to score with: the user can run `raysys fit`, if its "
                "papers have citation counts. Search and review work without one."
            )
        ranked = [schemas.Forecast(**vars(score)) for score in best_first(model.score(read))]
        return schemas.Scores(
            field=model.field,
            notices=list(model.notices),
            trust=model.trust,
            caveats=model.caveats,
            drafts=ranked,
        )

    def review(
        self,
        draft: Draft | None = None,
        file: Annotated[
            str | None,
            Field(
                max_length=4096,
                description="In place of a draft, the full path of a manuscript (PDF, LaTeX, Word, "
                "Markdown, JATS, text or a zip) in a folder that the user has allowed.",
            ),
        ] = None,
    ) -> schemas.Reviews:
        """Review one idea or manuscript: its missing citations, prior work and forecast.

        Each claim comes with passages that may have done it already. Report `searched`, `age`,
        `trust`, any `retracted` papers and any warnings with the result.
        """
        if draft and not file:
            read = ReadDrafts(_read([draft]), [])
        elif file and not draft:
            read = self._manuscript(file)
        else:
            raise UserError("Give either a draft or a file.")
        result = self._reviewer().review(read.drafts)
        reviews = [schemas.Review.selected(review, result.searched) for review in result.reviews]
        notices = [*read.notices, *result.notices]
        return schemas.Reviews.model_validate(dict(result, reviews=reviews, notices=notices))

    def _manuscript(self, file: str) -> ReadDrafts:
        """Links are followed first. What a manuscript includes is confined to its own folder."""
        path = Path(os.path.realpath(os.path.expanduser(file.replace("\0", "?"))))  # noqa: PTH111
        if not any(map(path.is_relative_to, self.allowed)):
            allowed = ", ".join(map(str, self.allowed)) or "none"
            raise UserError(
                f"That file is outside the folders that the user allowed ({allowed}): give its "
                "title and abstract as a draft, or ask the user to add --allow FOLDER."
            )
        if not path.is_file() or is_table(path, _PLAIN):
            raise UserError(f"{path} is not a manuscript's file: check the path, or give a draft.")
        try:
            return read_drafts_with_notes(path, _PLAIN, most=MOST_REVIEWS)
        except NoAbstract as error:
            raise UserError(f"{error.problem}: give its title and abstract as a draft.") from None

    def _reviewer(self) -> Reviewer:
        """Loaded at the first call, and again once the user has built a newer model or corpus."""
        version = self._version()
        if not self._loaded or self._loaded[0] != version:
            self._loaded = version, Reviewer(self._workspace)
        return self._loaded[1]

    def _version(self) -> str:
        if (newest := stored(self._workspace, REVIEW)) is None:
            raise UserError(
                f"{self._workspace.root} has no papers: run `raysys forecast SOURCE` first, or "
                "give -w the workspace's full path."
            )
        return newest.version


def _first_day(period: str | None) -> date | None:
    try:
        read = read_date(period, lambda _: "ymd")
    except Rejected:
        raise UserError(f"'{period}' is not a date: write it as 2024 or 2024-06-30.") from None
    return read.start if read else None


def _read(drafts: list[Draft]) -> list[ReadDraft]:
    return read_drafts([draft.model_dump(exclude_none=True) for draft in drafts], _PLAIN)
