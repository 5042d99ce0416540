"""The default forecaster: the blend's score, less the discount for a text that looks altered."""

from dataclasses import dataclass

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.data.impact import normal_score, recency
from raysys.forecast.models import blend
from raysys.forecast.models.kernel import weighted_order
from raysys.forecast.models.novelty import nearest
from raysys.forecast.screening.discount import Discount, RealPapers, stock_of
from raysys.forecast.screening.lexicon import Lexicon
from raysys.forecast.screening.screen import Screen
from raysys.forecast.screening.tokens import Stream, sentences_of
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Tensors

SUBJECT_PAPERS = 20
_RECENT_SHARE, _FEWEST_RECENT, _MOST_RECENT, _HALF_LIFE_YEARS = 0.25, 2000, 8000, 3.0
_FEWEST_UNSEEN, _MOST_UNSEEN, _NEWEST = 500, 2000, 400
_LEAST_KNOWN = 2 / 3
"""Of the history, for the discount's trial: a much smaller lexicon would behave otherwise."""


@dataclass(frozen=True)
class Parts:
    """What adds up to each paper's score."""

    subject: Floats
    """What the closest recent papers score, beside recent papers at large."""
    draft: Floats
    """The rest of what its text earns."""
    references: Floats
    discount: Floats
    """Never above zero."""


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    model, past = blend.fit(history, settings, seed)
    if not past:
        return model
    recent, scores, lexicon = _recent_papers(history, len(history.days), model, seed)
    discount, reference = _trial(history, past, seed)
    screen = Screen(lexicon, discount)
    return model | screen.tensors() | _subjects(recent, scores) | {"reference": reference}


def predict(model: Tensors, papers: Papers) -> Floats:
    return discounted(model, papers).total


def discounted(model: Tensors, papers: Papers) -> blend.Blended:
    scores, screen = blend.predict(model, papers), Screen.within(model)
    discounts = screen.discounts(papers, scores.text) if screen else 0
    return blend.Blended(scores.text - discounts, scores.references)


def parts(model: Tensors, papers: Papers) -> Parts | None:
    """None if the history was too short to learn them, or an earlier release fitted the model."""
    if (screen := Screen.within(model)) is None:
        return None
    text, references = blend.predict(model, papers)
    subject = subject_scores(model, papers.vectors)
    return Parts(subject, text - subject, references, -screen.discounts(papers, text))


def subject_scores(model: Tensors, vectors: Vectors) -> Floats:
    """Zero, that of an average paper, for a model that has no parts."""
    if "subject.vectors" not in model:
        return np.zeros(len(vectors))
    rows, _ = nearest(vectors, model["subject.vectors"], SUBJECT_PAPERS)
    return np.asarray(model["subject.scores"][rows].mean(axis=1))


def _subjects(recent: Papers, scores: Floats) -> Tensors:
    """The recent papers' scores, shifted so that the newest papers' subjects earn nothing."""
    newest = recent.vectors[-_NEWEST:]
    others = nearest(newest, recent.vectors, SUBJECT_PAPERS + 1)[0][:, 1:]
    return {
        "subject.vectors": recent.vectors.astype(np.float16),
        "subject.scores": scores - scores[others].mean(),
    }


def _trial(history: History, past: list[blend.PastModel], seed: int) -> tuple[Discount, Floats]:
    """Learns the discount as it will be used: on papers later than all that its lexicon knows.

    Also gives those papers' sorted scores, each as it would have been in the paper's own day.
    """
    periods = np.cumsum([len(period.later) for period in past]).searchsorted(_FEWEST_UNSEEN) + 1
    least = _LEAST_KNOWN * len(history.days)
    latest = [past[0], *(period for period in past[1:periods] if period.papers >= least)]
    rows = np.concatenate([period.later for period in latest])
    scores = np.concatenate([period.scores for period in latest])
    drawn = np.random.default_rng(seed).permutation(len(rows))[:_MOST_UNSEEN]
    unseen, impact = history.take(rows[drawn]), normal_score(history.percentiles()[rows[drawn]])
    real = RealPapers(sentences_of(unseen), scores[drawn], impact)

    recent, _, lexicon = _recent_papers(history, latest[-1].papers, latest[-1].model, seed)
    discount = Discount.learn(lexicon, real, stock_of(lexicon, sentences_of(recent)), seed)
    discounts = Screen(lexicon, discount).discounts(unseen, real.scores)
    return discount, np.sort(real.scores - discounts)


def _recent_papers(
    history: History, size: int, model: Tensors, seed: int
) -> tuple[Papers, Floats, Lexicon]:
    """A sample of the first `size` papers that favours the newest, its scores and its lexicon."""
    drawn = weighted_order(recency(history.days[:size], _HALF_LIFE_YEARS), seed)
    count = int(np.clip(_RECENT_SHARE * size, _FEWEST_RECENT, _MOST_RECENT))
    papers = history.take(np.sort(drawn[:count]))
    scores = blend.predict(model, papers).text
    return papers, scores, Lexicon.learn(Stream.of(sentences_of(papers)), papers.vectors, scores)
