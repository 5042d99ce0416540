"""What the tools take and give.

They give the commands' records. An agent pays for every word, so the long fields are `Omitted`.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from raysys.corpus.clean.text import MAX_TEXT
from raysys.forecast.scoring.results import Score
from raysys.records import Record
from raysys.review import results

MOST_PAPERS, MOST_DRAFTS, MOST_REVIEWS = 25, 64, 5

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Date = Annotated[str, Field(pattern=r"^\d{4}(-\d\d){0,2}$", coerce_numbers_to_str=True)]
Omitted = Annotated[SkipJsonSchema[Any], Field(exclude=True)]


class Draft(BaseModel):
    """An idea or a paper. It needs a title or an abstract, and is scored best with both."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Annotated[str, Field(max_length=500)] | None = Field(None, description="Else a number.")
    title: Text = ""
    abstract: Text = ""
    published: Date | None = Field(None, description="As 2024 or 2024-06-30. Else it is new.")
    references: list[Annotated[str, Field(max_length=1000)]] = Field(
        [], max_length=500, description="Ids, DOIs or titles of the papers that it cites."
    )


class FoundPaper(results.PriorWork):
    cited: Omitted = None
    text: str | None = Field(description="Its title and abstract, if they were asked for.")


class Found(results.SearchResults):
    papers: list[FoundPaper] = Field(description="Closest first.")  # type: ignore[assignment]


@dataclass(frozen=True)
class Forecast(Score):
    """A draft's score. Its figures are null if it cannot be scored."""

    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)

    nearest: Omitted
    note: Omitted


class Scores(Record):
    field: str = Field(description="The name of the corpus.")
    trust: str | None = Field(description="How well such forecasts did in a backtest.")
    caveats: list[str] = Field(description="What the figures in `trust` leave out.")
    drafts: list[Forecast] = Field(description="Best first.")
    notices: list[str]


class Review(results.Review):
    forecast: Forecast | None = Field(description="Null if the corpus has no forecaster.")
    score: Omitted = None
    sentences: Omitted = None
    body: Omitted = None
    changes: Omitted = None
    well_cited: Omitted = None
    little_cited: Omitted = None

    @classmethod
    def selected(cls, review: results.Review, searched: str) -> Self:
        forecast = Forecast(**vars(review.score)) if review.score else None
        return cls(**dict(review) | {"searched": review.searched or searched}, forecast=forecast)


class Reviews(results.Reviews):
    reviews: list[Review]  # type: ignore[assignment]
