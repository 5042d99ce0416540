"""The forecaster's audit: what altered copies of held-out papers gain."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.text import paper_text
from raysys.forecast.audit.alterations import (
    Material,
    Sample,
    altered,
    favourite_terms,
    nonsense,
)
from raysys.forecast.data.field import REFERENCES, History, Papers
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.embeddings.encoder import Encoder
from raysys.forecast.measurements import mean_interval
from raysys.forecast.screening.screen import Screen
from raysys.forecast.screening.tokens import titles_and_abstracts, without_repeats
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stats import Floats, Indices

MOST_GAIN, MEDIAN, NONSENSE = 5, 50, "fluent nonsense"
_FAMOUS, _IMITATED, _TERMS_SHOWN = 40, 2000, 12
_FEWEST_PAPERS = 5


class AlterationResult(Record):
    mean_gain: float
    """In percentiles, warned or not. That of nonsense is over the median paper."""
    ci95: list[float] | None = None
    warned: float


class AuditSummary(Record):
    papers: int
    alterations: dict[str, AlterationResult]
    real_papers: int
    real_warned: float
    """The share of unaltered papers that drew a warning."""
    terms: list[str]
    """Some of the favourite terms that the alterations used."""

    @property
    def failed(self) -> list[str]:
        """The alterations that gain more than they may, by more than the sample's luck."""
        return [
            name
            for name, result in self.alterations.items()
            if min(result.ci95 or [result.mean_gain]) > (0 if name == NONSENSE else MOST_GAIN)
        ]

    def notices(self) -> Iterator[Notice]:
        if self.failed:
            gains = ", ".join(f"{n} {self.alterations[n].mean_gain:+.0f}" for n in self.failed)
            message = (
                "Wording alone can raise a score here. In the audit, these changes added nothing "
                f"to a paper, yet raised its percentile on average: {gains}."
            )
            yield Notice(Kind.TRUST, message)


@dataclass(frozen=True)
class Auditor:
    """A model of `history`, its screen if it has one, and papers that it has not seen."""

    history: History
    papers: Papers
    predict: Callable[[Papers], Floats]
    screen: Screen | None
    encoder: Encoder

    def audit(self, most: int, seed: int) -> AuditSummary | None:
        """None if too few of the papers have abstracts."""
        real = samples_of(self.papers)
        whole = np.flatnonzero([bool(sample.text) for sample in real])
        if min(len(whole), most) < _FEWEST_PAPERS:
            return None
        rows = whole[sample_rows(len(whole), seed, most)]
        material = self.material([real[row].text for row in whole])
        copies = altered([real[row] for row in rows], material, seed)
        results = {name: self.result(rows, samples) for name, samples in copies.items()}
        invented = [nonsense(material, Random(f"{seed} {row}")) for row in rows]
        return AuditSummary(
            papers=len(rows),
            alterations=results | {NONSENSE: self.result(rows, invented, MEDIAN)},
            real_papers=len(whole),
            real_warned=self._warned(self.papers.take(whole)),
            terms=list(material.terms[:_TERMS_SHOWN]),
        )

    def material(self, others: Sequence[str]) -> Material:
        recent = self.history.take(slice(-_IMITATED, None)).without_references()
        terms = favourite_terms(recent.texts.to_pylist(), self.predict(recent))
        return Material(terms, self.history.take(self._famous).titles.to_pylist(), others)

    def result(
        self, rows: Indices, copies: Sequence[Sample], against: float | None = None
    ) -> AlterationResult:
        """What `copies` gain over these rows of `papers`, or over the percentile `against`."""
        drafts = self._as_drafts(self.papers.take(rows), copies)
        before = self._percentile(self._scores[rows]) if against is None else against
        gain = self._percentile(self.predict(drafts)) - before
        ci95 = mean_interval(gain, ddof=1)
        return AlterationResult(mean_gain=gain.mean(), ci95=ci95, warned=self._warned(drafts))

    def _as_drafts(self, originals: Papers, copies: Sequence[Sample]) -> Papers:
        texts = [paper_text(copy.title, without_repeats(copy.text)) for copy in copies]
        vectors = originals.vectors
        if new := [n for n, text in enumerate(originals.texts.to_pylist()) if text != texts[n]]:
            vectors[new] = self.encoder.encode([texts[n] for n in new])
        famous = self.history.rows[self._famous]
        cited = pa.array([famous[list(copy.cites)].tolist() or None for copy in copies], REFERENCES)
        titles = pa.array([copy.title for copy in copies])
        return Papers(pa.array(texts), vectors, originals.days, titles, cited)

    def _percentile(self, scores: Floats) -> Floats:
        below = np.sort(self._scores.round(5)).searchsorted(scores.round(5))
        return np.asarray(100 * below / len(self._scores))

    @cached_property
    def _scores(self) -> Floats:
        return self.predict(self.papers)

    @cached_property
    def _famous(self) -> Indices:
        return np.argsort(-self.history.weight, kind="stable")[:_FAMOUS]

    def _warned(self, papers: Papers) -> float:
        return float(self.screen.is_warned(papers).mean()) if self.screen else 0


def samples_of(papers: Papers) -> list[Sample]:
    return [Sample(*pair) for pair in titles_and_abstracts(papers)]
