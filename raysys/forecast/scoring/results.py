"""A draft's score and warnings, and the one order in which drafts are shown everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import hypot, inf

from raysys.forecast.screening.warnings import DraftWarning, WarningKind

REFERENCES, ABSTRACT, UNTITLED, SHORT = "references", "abstract", "untitled", "short"
SCORED_ON = {
    REFERENCES: "title, abstract and references",
    ABSTRACT: "title and abstract",
    UNTITLED: "text with no title",
    SHORT: "a title or short text alone",
}


@dataclass(frozen=True)
class Neighbour:
    id: str
    title: str
    published: str
    citations: int | None
    similarity: float
    closeness: str | None = None
    """Very close, related or nothing close. Scores of earlier releases have none."""


@dataclass(frozen=True)
class Score:
    id: str
    title: str
    score: float | None
    """Higher is better. None, like every figure below, for a draft that cannot be scored."""
    percentile: float | None
    """From 0 to 100, among recent papers that were scored without being trained on."""
    topic: str | None
    nearest: list[Neighbour]
    """The most similar papers that appeared before the draft."""
    note: str | None
    """The messages of `warnings`, followed by `remarks`, as one text."""
    top10_chance: float | None = None
    """From 0 to 1: of ending among the tenth of its contemporaries that have the most impact."""
    top50_chance: float | None = None
    """The same for the better half."""
    noise: float | None = None
    """How far a score moves, at most, in four refits of five on other papers of the field."""
    percentile_range: list[float] | None = None
    """The percentiles of the score less and plus its noise."""
    subject_score: float | None = None
    """The part of the score that its subject earns."""
    draft_score: float | None = None
    """The rest: what this draft earns within its subject."""
    basis: str = ABSTRACT
    """What there was to read: a key of `SCORED_ON`."""
    far: bool = False
    """Whether it is unlike the corpus. It then cannot be scored."""
    warnings: list[DraftWarning] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Things to know about the score that are not warnings."""
    rank: int | None = None
    """From 1, by score, among the drafts that were scored together."""
    tied_with: str | None = None
    """The id of the next draft in the ranking, if their scores differ by less than their noise."""


def ranked(scores: Sequence[Score]) -> list[Score]:
    """The scores in the order given, each with its rank among them."""
    values = {n: draft.score for n, draft in enumerate(scores) if draft.score is not None}
    order = sorted(values, key=lambda n: -values[n])
    ranks = {place: rank for rank, place in enumerate(order, 1)}
    ties = {}
    for first, second in pairwise(order):
        noise = hypot(scores[first].noise or 0, scores[second].noise or 0)
        if values[first] - values[second] <= noise:
            ties[first] = scores[second].id
    return [replace(s, rank=ranks.get(n), tied_with=ties.get(n)) for n, s in enumerate(scores)]


def best_first(scores: Sequence[Score]) -> list[Score]:
    """Drafts that cannot be scored come last."""
    return sorted(scores, key=lambda score: score.rank or inf)


def distrusted(warnings: Sequence[DraftWarning]) -> bool:
    """Whether any warning is of something worse than being a paper of the corpus."""
    return any(warning.kind != WarningKind.IN_CORPUS for warning in warnings)
