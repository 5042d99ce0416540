"""What a review says. The terminal, JSON, the HTML page and the server all show these records."""

from datetime import date
from math import inf
from typing import Literal

from pydantic import Field

from raysys.forecast.library.limits import Closeness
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
    authors: list[str] = []
    venue: str | None = None
    volume: str | None = None
    page: str | None = Field(None, description="Its first page.")
    doi: str | None = None
    retracted: bool = False


class PriorWork(CorpusPaper):
    passage: str = Field(description="The sentence of the paper that matches best.")
    similarity: float = Field(
        description="The cosine of the vectors. By words alone, the share of the best score."
    )
    cited: bool | None = Field(description="Whether the draft cites it; null with no references.")
    closeness: Closeness | None = Field(None, description="Null if only words were compared.")


class MissingCitation(CorpusPaper):
    passage: str = Field(description="The draft's paragraph, or sentence, where it belongs.")
    section: str | None
    paragraph: int | None = Field(description="The place of that passage in `body`, from 0.")
    sentence: str = Field(description="The sentence of the paper that matches the passage best.")
    reason: str
    closeness: Closeness | None = Field(description="To the passage.")


class BodyParagraph(Record):
    section: str
    text: str
    references: list[int] = Field(description="Those that it cites, by their place, from 1.")


class Verdict(Record):
    """A language model's verdict on a claim. Its quote was found in the paper's stored text."""

    verdict: Literal["done", "partly", "not found"]
    paper: CorpusPaper | None
    quote: str | None


class Claim(Record):
    text: str
    section: str | None = Field(None, description="Null if it is from the abstract.")
    prior_work: list[PriorWork]
    verdict: Verdict | None
    dropped: str | None = Field(None, description="Why the language model gave it no verdict.")


class Changes(Record):
    """From an earlier review to this one. A claim that was reworded is removed and added."""

    against: str
    claims_added: list[str]
    claims_removed: list[str]
    prior_work_added: list[PriorWork]
    prior_work_removed: list[PriorWork]
    missing_added: list[MissingCitation]
    missing_now_cited: list[MissingCitation]
    missing_removed: list[MissingCitation] = Field(description="Neither cited nor suggested now.")
    percentile_before: float | None
    score_change: float | None = Field(description="Null unless both have a score.")
    noise: float | None = Field(description="A smaller change in the score means nothing.")
    beyond_noise: bool | None


class Review(Record):
    id: str
    title: str
    abstract: str
    origin: str | None = Field(None, description="The name of the file that it was read from.")
    remarks: list[str] = Field([], description="What was noticed while reading it.")
    references: int = Field(description="How many were read.")
    references_found: int = Field(description="How many of those are papers of the corpus.")
    cited: list[str] = Field([], description="The ids of those papers.")
    retracted: list[CorpusPaper] = Field([], description="Those of them that were retracted.")
    outside: bool = Field(False, description="Whether the draft is outside the field.")
    missing: list[MissingCitation] = Field([], description="What it should cite, best first.")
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
    body: list[BodyParagraph] = []
    changes: Changes | None = None


class Reviews(Record):
    field: str = Field(description="The name of the corpus.")
    about: str = Field("", description="How many papers it has, of which years and subjects.")
    age: str = Field("", description="How old it is, as a sentence.")
    reviewed_on: date | None = None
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
