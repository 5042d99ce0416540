"""What a review says. The terminal, JSON, the HTML page and the server all show these records."""

from math import inf
from typing import Literal

from pydantic import Field

from raysys.forecast.scoring.reasons import Reason, SentenceEffect
from raysys.forecast.scoring.results import Score
from raysys.forecast.screening.warnings import DraftWarning
from raysys.notices import Notice
from raysys.records import Record


class CorpusPaper(Record):
    id: str
    title: str
    year: int
    citations: int | None
    url: str | None = Field(description="An http or https address, if the paper has one.")


class PriorWork(CorpusPaper):
    passage: str = Field(description="The sentence of the paper that matches best.")
    similarity: float = Field(
        description="The cosine of the vectors. By words alone, the share of the best score."
    )
    cited: bool | None = Field(description="Whether the draft cites it; null with no references.")


class Verdict(Record):
    """A language model's verdict on a claim. Its quote was found in the paper's stored text."""

    verdict: Literal["done", "partly", "not found"]
    paper: CorpusPaper | None
    quote: str | None


class Claim(Record):
    text: str
    prior_work: list[PriorWork]
    verdict: Verdict | None
    dropped: str | None = Field(None, description="Why the language model gave it no verdict.")


class Review(Record):
    id: str
    title: str
    abstract: str
    origin: str | None = Field(None, description="The name of the file that it was read from.")
    remarks: list[str] = Field([], description="What was noticed while reading it.")
    references: int = Field(description="How many were read.")
    references_found: int = Field(description="How many of those are papers of the corpus.")
    rank: int | None = Field(description="Null if the draft cannot be scored.")
    score: Score | None = Field(description="Null if the corpus has no forecaster.")
    warnings: list[DraftWarning]
    reasons: list[Reason] = Field(description="Their effects add up to the score.")
    sentences: list[SentenceEffect] = Field(description="The title, and then the abstract.")
    well_cited: list[CorpusPaper] = Field(description="Recent papers that the draft resembles.")
    little_cited: list[CorpusPaper]
    searched: str | None = Field(None, description="Set if less was searched for this draft.")
    prior_work: list[PriorWork] = Field(description="Best first.")
    claims: list[Claim]


class Reviews(Record):
    field: str = Field(description="The name of the corpus.")
    searched: str = Field(description="What was searched for prior work, as a sentence.")
    trust: str | None = Field(description="How far to trust the scores, in plain words.")
    caveats: list[str] = Field([], description="What the figures in `trust` leave out.")
    llm: str | None = Field(None, description="The language model that gave the verdicts.")
    reviews: list[Review] = Field(description="In the order of the drafts.")
    notices: list[Notice]

    def best_first(self) -> list[Review]:
        return sorted(self.reviews, key=lambda review: review.rank or inf)


class SearchResults(Record):
    field: str
    searched: str
    papers: list[PriorWork] = Field(description="Closest first.")
    notices: list[Notice]
