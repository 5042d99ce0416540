"""Why a draft has its score: the parts that add up to it, and the papers that it resembles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pydantic import Field

from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.text import split_sentences
from raysys.corpus.drafts import Draft
from raysys.forecast.data.field import Papers
from raysys.forecast.data.impact import DAYS_A_YEAR, cohort_percentile, cohorts
from raysys.forecast.models import Method
from raysys.forecast.models.kernel import NOVELTY, REFERENCES, TOPIC, WORDING, term_effects
from raysys.forecast.scoring.results import Score
from raysys.records import Record
from raysys.stats import Floats
from raysys.workspace.folder import Tensors

BASELINE = "an average recent paper"
_RECENT_PERIODS, _RECENT_YEARS, _RIPE_YEARS = 3, 5, 1
_RESEMBLING, _NAMED, _THIRD = 40, 3, 1 / 3
_MOST_SENTENCES = 40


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


def reasons(
    score: Score, method: Method, model: Tensors, paper: Papers, baseline: float, trend: str
) -> list[Reason]:
    """The parts of one paper's score. A method that reads only vectors has its topic alone."""
    parts, terms = {BASELINE: baseline, TOPIC: score.score - baseline}, {}
    if method.reads_words:
        parts |= {name: float(own[0]) for name, own in method.parts(model, paper).items()}
        parts[WORDING] -= baseline
        terms = term_effects(model, paper)
    cited = len(paper.references.flatten())
    liked = sorted((term for term in terms if terms[term] > 0), key=lambda term: -terms[term])
    disliked = sorted((term for term in terms if terms[term] < 0), key=terms.__getitem__)
    details = {
        BASELINE: "What a recent paper of this field scores on average.",
        TOPIC: f'How papers on this subject fared lately. Its topic is "{score.topic}".{trend}',
        WORDING: "How papers with the same words have fared."
        + _listed(" Most in its favour:", liked)
        + _listed(" Most against it:", disliked),
        NOVELTY: "How close it is to earlier papers, and how familiar its words are.",
        REFERENCES: "How many papers of the corpus it cites, and how recent they are. The most "
        f"famous have no say. References found in the corpus: {cited:,}."
        if cited
        else "It cites no paper of the corpus that has a say.",
    }
    return [Reason(part=p, effect=round(e, 6) + 0.0, detail=details[p]) for p, e in parts.items()]


def sentence_effects(
    draft: Draft, score: Score, rescore: Callable[[Sequence[Draft]], Floats] | None
) -> list[SentenceEffect]:
    """Of the title and each sentence. Without `rescore`, or far down a long text, it is unknown."""
    sentences = split_sentences(draft.abstract)
    texts = [draft.title] * bool(draft.title) + sentences
    effects: list[float | None] = [None] * len(texts)
    if rescore and len(texts) > 1:
        without = [replace(draft, title="")] * bool(draft.title) + [
            replace(draft, abstract=" ".join(sentences[:n] + sentences[n + 1 :]))
            for n in range(min(len(sentences), _MOST_SENTENCES))
        ]
        effects[: len(without)] = ((score.score - rescore(without)).round(4) + 0.0).tolist()
    return [SentenceEffect(text=t, effect=e) for t, e in zip(texts, effects, strict=True)]


def trend(timeline: pa.Table, topic: int) -> str:
    """A sentence on the topic's share of papers, and their standing, in the latest periods."""
    period, papers, standing = (timeline[c].to_numpy() for c in ("period", "papers", "standing"))
    age = np.unique(-period.astype(np.int64), return_inverse=True)[1] // _RECENT_PERIODS
    own, now, before = timeline["topic"].to_numpy() == topic, age == 0, age == 1
    if not (papers[own & now].any() and before.any()):
        return ""
    shares = [papers[own & span].sum() / papers[span].sum() for span in (now, before)]
    usual = 100 * np.average(standing[own & now], weights=papers[own & now])
    return (
        f" That has {shares[0]:.0%} of the papers since {str(period[now].min())[:7]}, against "
        f"{shares[1]:.0%} in as long a time before, and they stand at percentile {usual:.0f} in "
        "impact."
    )


class RecentPapers:
    """The latest papers that have had time to be cited, with their standing in their cohorts."""

    def __init__(self, papers: pa.Table) -> None:
        start, end = (days.astype(np.float64) for days in periods(papers))
        citations = papers["citations"].to_numpy().astype(np.float64)
        age = (end.max() - end) / DAYS_A_YEAR
        least = min(_RIPE_YEARS, np.median(age))
        self._rows = rows = np.flatnonzero(
            (age >= least) & (age < least + _RECENT_YEARS) & ~np.isnan(citations)
        )
        cohort = cohorts((start + end)[rows] / 2, (end - start)[rows] > 31, end.max())
        self._standing = cohort_percentile(citations[rows], cohort)

    def resembling(self, similarity: Floats, but: int | None) -> tuple[list[int], list[int]]:
        """The closest in the top third by citations, and the closest in the bottom third."""
        order = np.argsort(-similarity[self._rows], kind="stable")[:_RESEMBLING]
        order = order[self._rows[order] != but]
        rows, standing = self._rows[order], self._standing[order]
        well, little = rows[standing > 1 - _THIRD], rows[standing < _THIRD]
        return well[:_NAMED].tolist(), little[:_NAMED].tolist()


def _listed(lead: str, terms: Sequence[str]) -> str:
    quoted = ", ".join(f'"{term}"' for term in terms[:_NAMED])
    return f"{lead} {quoted}." if terms else ""
