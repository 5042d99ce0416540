"""What the routes take and give, and their limits."""

from typing import Annotated, Literal

from fastapi import File, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from raysys.corpus.clean.text import MAX_TEXT
from raysys.forecast.trends.results import Trends
from raysys.ideate.propose.results import Proposals
from raysys.pipeline.api import ScoreResult
from raysys.review.results import Reviews

MOST_BYTES = 4 * 2**20
MOST_FILE_BYTES = 32 * 2**20
"""Of the files of one review: a PDF with its figures is often over `MOST_BYTES`."""
MOST_ITEMS = 256
MOST_IDEAS = 16

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Id = Annotated[str, Field(max_length=500)] | int | None


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Paper(_Request):
    """A draft. It needs a title or an abstract."""

    id: Id = Field(None, description="Else they are numbered from 1.")
    title: Text = ""
    abstract: Text = ""
    published: Annotated[str, Field(max_length=40)] | None = Field(
        None, description="As 2024, 2024-06 or 2024-06-30. Else the corpus's newest date."
    )
    references: list[Annotated[str, Field(max_length=1000)]] | None = Field(
        None, max_length=500, description="Ids, DOIs or titles."
    )
    embedding: list[float] | None = Field(
        None, max_length=8192, description="For a corpus that came with its own vectors."
    )


class Papers(_Request):
    papers: list[Paper] = Field(min_length=1, max_length=MOST_ITEMS)


class TableOptions(BaseModel):
    """How to read a table, as `--column` and `--date-order` say."""

    column: list[Annotated[str, Field(max_length=1000, pattern="=")]] = Field(
        [], max_length=50, description="As `title=Working title`. `title=` leaves a field unread."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read 01/02/2026.")


class NamedFile(TableOptions):
    name: str = Field(max_length=500, description="Its ending gives the format.")


class Files(TableOptions):
    """Manuscripts, the files of a LaTeX project, or tables of drafts."""

    model_config = ConfigDict(extra="forbid")

    file: list[UploadFile] = Field(min_length=1, description="Its name may include folders.")
    title: list[Text] = Field([], description="Replaces each draft's title, in order.")
    text: list[Text] = Field([], description="Replaces each draft's abstract, in order.")


FilesForm = Annotated[Files, File()]


class Pair(_Request):
    id: Id = Field(None, description="Else they are numbered from 1.")
    goal: Text = Field(min_length=1)
    idea: Text = Field(min_length=1)


class Pairs(_Request):
    pairs: list[Pair] = Field(min_length=1, max_length=MOST_ITEMS)


class Goal(_Request):
    goal: Text = Field(min_length=1, description="The research problem.")
    n: int = Field(5, ge=1, le=MOST_IDEAS, description="Ideas to return.")
    seed: int = Field(0, ge=0, lt=2**31, description="Another seed gives other ideas.")


class _Versioned(BaseModel):
    version: str = Field(description="Of the model that answered. It changes with each training.")


class Scores(ScoreResult, _Versioned):
    """As `raysys score` gives them, in the order of the request."""


class Reviewed(Reviews, _Versioned):
    """As `raysys review` gives them."""


class Ideas(Proposals, _Versioned):
    """As `raysys ideate` gives them."""


class FieldTrends(Trends):
    notices: list[str]


class Model(BaseModel):
    name: str
    state: Literal["untrained", "loading", "ready", "failed"] = "untrained"
    version: str | None = Field(None, description="The one that is answering.")
    command: str = Field(description="The command that trains it.")
    error: str | None = Field(None, description="Why the newest could not be loaded.")


class Models(BaseModel):
    models: list[Model]


class Error(BaseModel):
    error: str = Field(description="The cause, then the remedy.")
