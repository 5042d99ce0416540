"""What `ideate` says. The terminal, JSON, the page and Python all show these records."""

from enum import StrEnum

from pydantic import Field

from raysys.forecast.scoring.results import Neighbour
from raysys.forecast.screening.warnings import DraftWarning
from raysys.notices import Notice
from raysys.records import Record
from raysys.review.results import CorpusPaper, PriorWork, Verdict


class Revision(Record):
    removed: list[str] = Field(description="The sentences that it took out or rewrote.")
    added: list[str]
    why: str = Field(description="In the language model's words.")


class Idea(Record):
    """The fields from `title` on are given only for ideas that grew from the literature."""

    idea: str = Field(description="The method.")
    score: float = Field(description="The weighted sum of `scores`.")
    scores: dict[str, float]
    cut_off: bool
    percentile: float | None
    nearest: list[Neighbour]
    warnings: list[DraftWarning]
    title: str = ""
    difference: str = Field("", description="How it differs from the closest work.")
    experiment: str = Field("", description="A first experiment.")
    builds_on: list[str] = Field([], description="Ids of corpus papers that the model was shown.")
    papers: list[CorpusPaper] = Field([], description="The papers of `builds_on`.")
    own_work: list[str] = Field([], description="Your papers or notes that it builds on.")
    prior_work: list[PriorWork] = Field([], description="The closest papers, best first.")
    verdict: Verdict | None = Field(None, description="Whether one of those has done it.")
    revisions: list[Revision] = Field([], description="Oldest first.")
    remarks: list[str] = []


class Flaw(StrEnum):
    REFUSAL = "refusal"
    EMPTY = "empty"
    INVENTED = "invented citation"
    STUFFED = "stuffed"
    DONE = "already done"


class SetAside(Record):
    title: str
    idea: str
    kind: Flaw
    reason: str
    paper: CorpusPaper | None = Field(description="The paper that has done it.")


class Proposals(Record):
    source: str = Field(description="The policy, or the language model.")
    goal: str
    ideas: list[Idea] = Field(description="Best first.")
    sampled: int
    dropped: dict[str, int]
    set_aside: list[SetAside] = []
    searched: str | None = Field(None, description="What was searched for prior work.")
    original: Idea | None = Field(None, description="The draft that was to be improved.")
    unfinished: bool = Field(False, description="Calls ended early. The same request goes on.")
    notices: list[Notice] = []
