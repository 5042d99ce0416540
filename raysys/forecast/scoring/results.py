"""A draft's score and warnings, and the one order in which drafts are shown everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import NormalDist

from raysys.forecast.screening.warnings import DraftWarning, WarningKind

REFERENCES, ABSTRACT, UNTITLED, SHORT = "references", "abstract", "untitled", "short"
SCORED_ON = {
    REFERENCES: "title, abstract and references",
    ABSTRACT: "title and abstract",
    UNTITLED: "text with no title",
    SHORT: "a title or short text alone",
}
GROUPS = {
    "full": "Full drafts",
    "short": "Titles and short texts, which say less and are ranked apart",
    "warned": "Drafts whose score cannot be trusted",
}
"""The headings of the ranking's groups, in order."""

_CLEARLY_AHEAD = 0.6
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Neighbour:
    id: str
    title: str
    published: str
    citations: int | None
    similarity: float


@dataclass(frozen=True)
class Score:
    id: str
    title: str
    score: float
    """On the forecaster's own scale; higher is better."""
    percentile: float
    """From 0 to 100, among recent papers that were scored without being trained on."""
    topic: str
    nearest: list[Neighbour]
    """The most similar papers that appeared before the draft."""
    note: str | None
    """The messages of `warnings`, followed by `remarks`, as one text."""
    top10_chance: float | None = None
    """From 0 to 1: of ending among the tenth of its contemporaries that have the most impact."""
    interval80: list[float] | None = None
    """Its percentile in impact falls between these two, four times in five."""
    basis: str = ABSTRACT
    """What there was to read: a key of `SCORED_ON`."""
    far: bool = False
    """Whether it is unlike the corpus. It then has no chance or interval."""
    warnings: list[DraftWarning] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Things to know about the score that are not warnings."""
    rank: int = 1
    """From 1, among the drafts that were scored together: by group, and then by score."""
    group: str = "full"
    """A key of `GROUPS`."""
    tied_with: str | None = None
    """The id of the next draft in the ranking, if the two cannot be told apart."""


def ranked(scores: Sequence[Score]) -> list[Score]:
    """The scores in the order given, each with its group and its rank among them."""
    groups = [_group(score) for score in scores]
    order = sorted(
        range(len(scores)), key=lambda n: (list(GROUPS).index(groups[n]), -scores[n].score)
    )
    ranks = {place: rank for rank, place in enumerate(order, 1)}
    ties = {
        first: scores[second].id
        for first, second in pairwise(order)
        if groups[first] == groups[second] and _too_close(scores[first], scores[second])
    }
    return [
        replace(score, rank=ranks[n], group=groups[n], tied_with=ties.get(n))
        for n, score in enumerate(scores)
    ]


def best_first(scores: Sequence[Score]) -> list[Score]:
    return sorted(scores, key=lambda score: score.rank)


def distrusted(warnings: Sequence[DraftWarning]) -> bool:
    """A paper of the corpus is scored out of sample, so that warning alone does not demote it."""
    return any(warning.kind != WarningKind.IN_CORPUS for warning in warnings)


def _group(score: Score) -> str:
    if score.far or distrusted(score.warnings):
        return "warned"
    return "short" if score.basis == SHORT else "full"


def _too_close(first: Score, second: Score) -> bool:
    """Whether the first is under 60% likely to have more impact, going by their intervals."""
    if not (first.interval80 and second.interval80):
        return False
    lead = _outcome(first.interval80) - _outcome(second.interval80)
    return 1 - lead.cdf(0) < _CLEARLY_AHEAD


def _outcome(interval80: Sequence[float]) -> NormalDist:
    """The distribution of the normal score of a draft's true percentile."""
    low, high = (_NORMAL.inv_cdf(min(max(end / 100, 1e-3), 1 - 1e-3)) for end in interval80)
    return NormalDist((low + high) / 2, max(high - low, 1e-6) / (2 * _NORMAL.inv_cdf(0.9)))
