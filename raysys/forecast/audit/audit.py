"""The forecaster's audit: what altered copies of held-out papers gain without being warned."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.text import paper_text
from raysys.forecast.audit.alterations import Material, Sample, altered, favourite_terms
from raysys.forecast.data.field import REFERENCES, History, Mask, Papers
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.embeddings.encoder import Encoder
from raysys.forecast.screening.screen import Screen, titles_and_abstracts, without_repeats
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stats import Floats, Indices

GAIN, MOST_SLIPPED, MOST_WARNED = 10, 0.1, 0.05
_FAMOUS, _IMITATED, _TERMS_SHOWN = 40, 2000, 12
_FEWEST_PAPERS = 5
_SIGNIFICANCE = 0.1


class AlterationResult(Record):
    mean_gain: float
    """In percentiles, warned or not."""
    warned: float
    slipped: float
    """The share that gained over `GAIN` percentiles with no warning."""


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
        """The alterations that slipped through too often for it to be the sample's luck."""
        results = self.alterations.items()
        return [name for name, own in results if _over(own.slipped, MOST_SLIPPED, self.papers)]

    def notices(self) -> Iterator[Notice]:
        if self.failed:
            shares = ", ".join(f"{n} {self.alterations[n].slipped:.0%}" for n in self.failed)
            said = (
                f"The forecaster failed its audit. These shares of altered papers gained over "
                f"{GAIN} percentiles with no warning: {shares}."
            )
            yield Notice(Kind.TRUST, said)
        if _over(self.real_warned, MOST_WARNED, self.real_papers):
            said = f"{self.real_warned:.0%} of real held-out papers drew a false warning."
            yield Notice(Kind.TRUST, said)


@dataclass(frozen=True)
class Auditor:
    """A model and its screen, both learnt from `history`, and papers that neither has seen."""

    history: History
    papers: Papers
    predict: Callable[[Papers], Floats]
    screen: Screen
    encoder: Encoder

    def audit(self, most: int, seed: int) -> AuditSummary | None:
        """None if too few of the papers have abstracts."""
        real = [Sample(*own) for own in titles_and_abstracts(self.papers)]
        whole = np.flatnonzero([bool(own.text) for own in real])
        if min(len(whole), most) < _FEWEST_PAPERS:
            return None
        rows = whole[sample_rows(len(whole), seed, most)]
        material = self.material([real[row].text for row in whole])
        copies = altered([real[row] for row in rows], material, seed)
        return AuditSummary(
            papers=len(rows),
            alterations={name: self.result(rows, own) for name, own in copies.items()},
            real_papers=len(whole),
            real_warned=self._warned([real[row] for row in whole]).mean(),
            terms=list(material.terms[:_TERMS_SHOWN]),
        )

    def material(self, others: Sequence[str]) -> Material:
        recent = self.history.take(slice(-_IMITATED, None)).without_references()
        terms = favourite_terms(recent.texts.to_pylist(), self.predict(recent))
        return Material(terms, self.history.take(self._famous).titles.to_pylist(), others)

    def result(self, rows: Indices, copies: Sequence[Sample]) -> AlterationResult:
        """`copies` are the altered forms of these rows of `papers`."""
        copies = [replace(own, text=without_repeats(own.text)) for own in copies]
        scores, originals = self._scores, self.papers.take(rows)
        texts, vectors = [paper_text(own.title, own.text) for own in copies], originals.vectors
        if new := [n for n, text in enumerate(originals.texts.to_pylist()) if text != texts[n]]:
            vectors[new] = self.encoder.encode([texts[n] for n in new])
        famous = self.history.rows[self._famous]
        cited = [famous[list(own.cites)].tolist() or None for own in copies]
        titles, references = pa.array([own.title for own in copies]), pa.array(cited, REFERENCES)
        after = self.predict(Papers(pa.array(texts), vectors, originals.days, titles, references))
        places = np.sort(scores).searchsorted([after.round(6), scores[rows].round(6)])
        gain, warned = 100 * (places[0] - places[1]) / len(scores), self._warned(copies)
        slipped = (gain > GAIN) & ~warned
        return AlterationResult(mean_gain=gain.mean(), warned=warned.mean(), slipped=slipped.mean())

    @cached_property
    def _scores(self) -> Floats:
        return self.predict(self.papers)

    @cached_property
    def _famous(self) -> Indices:
        return np.argsort(-self.history.weight, kind="stable")[:_FAMOUS]

    def _warned(self, samples: Sequence[Sample]) -> Mask:
        return np.array([bool(self.screen.warnings(own.title, own.text)) for own in samples])


def _over(share: float, limit: float, papers: int) -> bool:
    from scipy.stats import binom

    return bool(binom.sf(round(share * papers) - 1, papers, limit) < _SIGNIFICANCE)
