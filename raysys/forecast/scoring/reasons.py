"""Why a draft has its score: the parts that add up to it, and the papers that it resembles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pydantic import Field

from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.text import split_sentences
from raysys.corpus.drafts import Draft
from raysys.forecast.data.impact import DAYS_A_YEAR, cohort_percentile, cohorts
from raysys.forecast.models.stack import SUBJECT_PAPERS, Parts
from raysys.forecast.scoring.results import Score
from raysys.records import Record
from raysys.stats import Floats

_RECENT_PERIODS, _RECENT_YEARS, _RIPE_YEARS = 3, 5, 1
_RESEMBLING, _NAMED, _THIRD = 40, 3, 1 / 3
_MOST_SENTENCES, _FEWEST_IN_TOPIC = 40, 5


class Reason(Record):
    part: str
    effect: float = Field(description="On the scale of the score.")
    detail: str = Field(description="What the part measures, as a sentence.")


class SentenceEffect(Record):
    text: str
    effect: float | None = Field(description="The score less the score without this sentence.")


@dataclass(frozen=True)
class Explanation:
    score: Score
    reasons: list[Reason]
    sentences: list[SentenceEffect]
    well_cited: list[int]
    """Rows of the model's papers."""
    little_cited: list[int]


def reasons(score: Score, parts: Parts | None, cited: int, trend: str) -> list[Reason]:
    """The parts of one draft's score. `cited` counts its references that affect the score.

    A model with no parts gives one reason.
    """
    if score.score is None:
        return []
    topic = f'Its topic is "{score.topic}".{trend}'
    if parts is None:
        return [Reason(part="text", effect=score.score, detail=f"How like papers fared. {topic}")]
    subject = f"What the {SUBJECT_PAPERS} closest recent papers score, on average. {topic}"
    draft = "What its own words, length and form earn beyond its subject."
    references = (
        f"It cites {cited:,} of this field's papers, famous ones aside. Recent ones count most."
        if cited
        else "It cites no paper of this field, or only famous ones, so references did not count."
    )
    discount = "What it loses for filler, and for the chance that terms were added to raise it."
    return [
        Reason(part=part, effect=round(float(effect[0]), 6) + 0.0, detail=detail)
        for part, effect, detail in (
            ("subject", parts.subject, subject),
            ("this draft", parts.draft, draft),
            ("references", parts.references, references),
            ("discount", parts.discount, discount),
        )
    ]


def sentence_effects(
    draft: Draft, score: Score, rescore: Callable[[Sequence[Draft]], Floats] | None
) -> list[SentenceEffect]:
    """Of the title and each sentence. Without `rescore`, or far down a long text, it is unknown."""
    sentences = split_sentences(draft.abstract)
    texts = [draft.title, *sentences] if draft.title else sentences
    effects: list[float | None] = [None] * len(texts)
    if rescore and score.score is not None and len(texts) > 1:
        without = [replace(draft, title="")] if draft.title else []
        for n in range(min(len(sentences), _MOST_SENTENCES)):
            without.append(replace(draft, abstract=" ".join(sentences[:n] + sentences[n + 1 :])))
        effects[: len(without)] = ((score.score - rescore(without)).round(4) + 0.0).tolist()
    return [SentenceEffect(text=t, effect=e) for t, e in zip(texts, effects, strict=True)]


def trend(timeline: pa.Table, topic: int) -> str:
    """A sentence on the topic's latest papers. Only `trends` tests whether its share has moved."""
    period, papers = timeline["period"].to_numpy(), timeline["papers"].to_numpy()
    since = np.unique(period)[-_RECENT_PERIODS:][0]
    recent = (timeline["topic"].to_numpy() == topic) & (period >= since)
    if (count := papers[recent].sum()) < _FEWEST_IN_TOPIC:
        return ""
    usual = 100 * np.average(timeline["standing"].to_numpy()[recent], weights=papers[recent])
    return (
        f" Its {count:,} papers since {str(since)[:7]} stand at percentile {usual:.0f} in impact."
    )


class RecentPapers:
    """The latest papers that have had time to be cited, each ranked within its cohort."""

    def __init__(self, papers: pa.Table) -> None:
        start, end = (days.astype(np.float64) for days in periods(papers))
        citations = papers["citations"].to_numpy().astype(np.float64)
        age = (end.max() - end) / DAYS_A_YEAR
        least = min(_RIPE_YEARS, np.median(age))
        self._rows = rows = np.flatnonzero(
            (age >= least) & (age < least + _RECENT_YEARS) & ~np.isnan(citations)
        )
        cohort = cohorts((start + end)[rows] / 2, (end - start)[rows] > 31, end.max())
        self._percentile = cohort_percentile(citations[rows], cohort)

    def resembling(self, similarity: Floats, but: int | None) -> tuple[list[int], list[int]]:
        """The closest in the top third by citations, and the closest in the bottom third."""
        order = np.argsort(-similarity[self._rows], kind="stable")[:_RESEMBLING]
        order = order[self._rows[order] != but]
        rows, percentile = self._rows[order], self._percentile[order]
        well, little = rows[percentile > 1 - _THIRD], rows[percentile < _THIRD]
        return well[:_NAMED].tolist(), little[:_NAMED].tolist()
