"""What the tools take and give. An agent pays for every word, so results are short."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from raysys.corpus.clean.text import MAX_TEXT
from raysys.forecast.scoring.results import SCORED_ON, Score
from raysys.forecast.screening.warnings import DraftWarning
from raysys.review import results

MOST_PAPERS, MOST_DRAFTS, MOST_REVIEWS = 25, 64, 5

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Date = Annotated[str, Field(pattern=r"^\d{4}(-\d\d){0,2}$", coerce_numbers_to_str=True)]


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


class Paper(BaseModel):
    id: str
    title: str
    year: int
    citations: int | None
    url: str | None
    similarity: float = Field(description="A cosine; by words alone, a share of the best score.")
    passage: str = Field(description="The sentence of the paper that matches best.")


class FoundPaper(Paper):
    text: str | None = Field(description="Its title and abstract, if they were asked for.")


class PriorWork(Paper):
    cited: bool | None = Field(description="By the draft; null if that lists no references.")


class Forecast(BaseModel):
    score: float | None = Field(description="Null, like each figure, if it cannot be scored.")
    subject_score: float | None = Field(description="The part of it that its subject earns.")
    percentile: float | None = Field(description="Of the score, among recent papers: 0 to 100.")
    percentile_range: list[float] | None = Field(description="What the score's noise spans.")
    top10_chance: float | None = Field(description="Of ending in the top tenth by impact.")
    top50_chance: float | None = Field(description="Of ending in the top half.")
    topic: str | None
    scored_on: str
    warnings: list[DraftWarning]
    remarks: list[str]

    @classmethod
    def of(cls, score: Score) -> Self:
        return cls.model_validate(vars(score) | {"scored_on": SCORED_ON[score.basis]})


class RankedDraft(Forecast):
    id: str
    title: str
    rank: int | None = Field(description="By score.")
    tied_with: str | None = Field(description="The next draft, if they cannot be told apart.")


class Reason(BaseModel):
    part: str
    effect: float = Field(description="Above 0, it raises the score.")
    detail: str


class Passage(BaseModel):
    id: str
    title: str
    year: int
    passage: str


class Claim(BaseModel):
    text: str
    closest: list[Passage] = Field(description="Read them to judge whether it has been done.")


class Review(BaseModel):
    title: str
    abstract: str | None = Field(description="As it was read from a file.")
    remarks: list[str]
    references: int
    references_found: int = Field(description="How many of them are in the corpus.")
    forecast: Forecast | None = Field(description="Null if the corpus has no forecaster.")
    reasons: list[Reason]
    prior_work: list[PriorWork] = Field(description="The closest, then what it likely builds on.")
    claims: list[Claim]
    searched: str = Field(description="What was searched. Nothing else was.")

    @classmethod
    def of(cls, review: results.Review, searched: str) -> Self:
        claims = [
            {"text": claim.text, "closest": list(map(dict, claim.prior_work))}
            for claim in review.claims
        ]
        own = {
            "abstract": review.abstract if review.origin else None,
            "forecast": review.score and Forecast.of(review.score),
            "reasons": [dict(one) | {"effect": round(one.effect, 3)} for one in review.reasons],
            "prior_work": list(map(dict, review.prior_work)),
            "claims": claims,
            "searched": review.searched or searched,
        }
        return cls.model_validate(dict(review) | own)


class _Result(BaseModel):
    field: str = Field(description="The name of the corpus.")
    notices: list[str]


class Found(_Result):
    searched: str = Field(description="What was searched. Nothing else was.")
    papers: list[FoundPaper] = Field(description="Closest first.")


class _Forecasts(_Result):
    trust: str | None = Field(description="How well such forecasts did in a backtest.")
    caveats: list[str] = Field(description="What the figures in `trust` leave out.")


class Scores(_Forecasts):
    drafts: list[RankedDraft] = Field(description="Best first.")


class Reviews(_Forecasts):
    reviews: list[Review]
