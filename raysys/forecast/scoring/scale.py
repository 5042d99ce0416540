"""What gives a score its meaning: recent papers' scores, and how past forecasts turned out."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.forecast.data.field import History, Mask, Papers
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.embeddings.encoder import Encoder
from raysys.forecast.models.form import has_form
from raysys.forecast.scoring.calibration import (
    CALIBRATION,
    TOP_HALF,
    TOP_TENTH,
    Calibration,
    standardised,
)
from raysys.forecast.scoring.folds import HeldOut
from raysys.forecast.scoring.results import ABSTRACT, REFERENCES, SHORT, UNTITLED
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Tensors

_SHORT_SHARE, _BARE_SHARE = 1 / 3, 1 / 5
"""A short text as a share of the usual one; and a negligible abstract, as a share of that."""
_MOST_COMPARED, _MOST_IN_CENTRE = 300, 2000
_OFF_CENTRE_SHARE, _OFF_CENTRE_DEVIATIONS = 0.4, 4
_SAME_PAPER = (0.9, 0.98)
"""The range of the similarity above which a draft is taken for a paper of the corpus."""


@dataclass(frozen=True)
class Outlook:
    """What is forecast for each paper. A chance is NaN where nothing was calibrated."""

    basis: list[str]
    brief: Mask
    """Whether its text is much shorter than those that the chances were learnt from."""
    top_tenth: Floats
    top_half: Floats


@dataclass(frozen=True)
class Centre:
    """The mean of a field's vectors, and the least similarity to it that is usual."""

    vector: Vectors
    least: float

    @classmethod
    def of(cls, vectors: Vectors) -> "Centre":
        newest = vectors[-_MOST_IN_CENTRE:]
        similarity = newest @ (centre := newest.mean(axis=0))
        usual, spread = np.median(similarity), similarity.std()
        return cls(centre, max(_OFF_CENTRE_SHARE * usual, usual - _OFF_CENTRE_DEVIATIONS * spread))


@dataclass(frozen=True)
class Scale:
    arrays: Tensors
    """Those of `limits`, and where they were learnt, the calibration and the noise."""

    @classmethod
    def of(cls, arrays: Tensors, model: Tensors) -> "Scale":
        """A forecaster's own reference scores share its offset, so they are the steadier ones."""
        reference = model.get("reference", ())
        is_larger = len(reference) >= len(arrays["reference"])
        return cls(arrays | {"reference": model["reference"]} if is_larger else arrays)

    def percentile(self, scores: Floats) -> Floats:
        reference = self.arrays["reference"]
        below = (reference.searchsorted(scores) + reference.searchsorted(scores, "right")) / 2
        return np.asarray(100 * below / len(reference))

    def standardised(self, scores: Floats) -> Floats:
        return standardised(scores, self.arrays["reference"])

    def is_far(self, papers: Papers, closest: Floats, centre: Centre) -> Mask:
        """Whether each is far both from its `closest` paper of the corpus and from the centre."""
        whole, titles = self.arrays["far"]
        has_no_neighbour = closest < np.where(self._is_brief(papers), titles, whole)
        return np.asarray(has_no_neighbour & (papers.vectors @ centre.vector < centre.least))

    def outlook(self, papers: Papers, scores: Floats) -> Outlook:
        brief, abstract = self._is_brief(papers), _lengths(papers.texts) - _lengths(papers.titles)
        whole = has_form(papers) & (abstract >= _BARE_SHARE * self.arrays["short"])
        cites = papers.references.is_valid().to_numpy(zero_copy_only=False)
        basis = np.select([whole & cites, whole, brief], [REFERENCES, ABSTRACT, SHORT], UNTITLED)
        basis[~whole & (abstract == 0)] = SHORT
        chances = np.full((2, len(scores)), np.nan)
        if CALIBRATION in self.arrays:
            calibration = Calibration.unpack(self.arrays[CALIBRATION])
            z = self.standardised(scores)
            stated = [calibration.chance(z, top) for top in (TOP_TENTH, TOP_HALF)]
            chances = np.where(basis == SHORT, np.nan, stated)
        return Outlook(basis.tolist(), brief, *chances)

    def _is_brief(self, papers: Papers) -> Mask:
        return np.asarray(_lengths(papers.texts) < self.arrays["short"])

    @property
    def noise(self) -> float | None:
        """How far a score moves, at most, in four refits of five on other papers of the field."""
        return float(self.arrays["noise"]) if "noise" in self.arrays else None

    @property
    def same_paper(self) -> float:
        return float(self.arrays["same"])


def limits(held_out: HeldOut, encoder: Encoder | None, seed: int) -> Tensors:
    """The scores of the held-out papers, and the limits of what is usual among them.

    Without an encoder, titles are held to the limits of whole texts.
    """
    history, papers = held_out.history, held_out.papers
    whole = papers.take(sample_rows(len(papers.days), seed, _MOST_COMPARED))
    titles = rewritten(whole, titles_of(whole), encoder, whole.titles) if encoder else whole
    closest, closest_to_titles = _closest(whole, history), _closest(titles, history)
    far = _far_below(whole, closest, history), _far_below(titles, closest_to_titles, history)
    return {
        "reference": np.sort(held_out.predict(papers)),
        "far": np.array(far),
        "same": np.array(np.clip(np.quantile(closest, 0.99), *_SAME_PAPER)),
        "short": np.array(_SHORT_SHARE * np.median(_lengths(papers.texts))),
    }


def titles_of(papers: Papers) -> list[str]:
    """A paper without a title gives its text."""
    pairs = zip(papers.titles.to_pylist(), papers.texts.to_pylist(), strict=True)
    return [title or text for title, text in pairs]


def rewritten(papers: Papers, texts: list[str], encoder: Encoder, titles: pa.Array) -> Papers:
    """The papers as drafts that have only these texts."""
    plain = papers.without_references()
    return replace(plain, texts=pa.array(texts), vectors=encoder.encode(texts), titles=titles)


def _closest(papers: Papers, history: History) -> Floats:
    """Each paper's similarity with the closest of the history."""
    by_block = [(papers.vectors @ block.T).max(axis=1) for _, block in history.vector_blocks()]
    return np.asarray(np.max(by_block, axis=0))


def _far_below(papers: Papers, closest: Floats, history: History) -> float:
    """The similarity of a far draft: below 99% of new papers, and nearer chance than usual."""
    total = sum(block.sum(axis=0) for _, block in history.vector_blocks())
    by_chance = papers.vectors.mean(axis=0) @ total / len(history.rows)
    return float(min(np.quantile(closest, 0.01), (by_chance + np.median(closest)) / 2))


def _lengths(texts: pa.Array) -> Floats:
    return np.asarray(pc.utf8_length(texts).to_numpy())
