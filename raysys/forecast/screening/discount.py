"""The discount: what a text is likely to have gained by being altered, learnt from altered copies.

One regression gives each well-paid term's chance of having been added. A second gives the text's
chances of being real, stuffed or nonsense. A stuffed text loses what its suspect terms earned, and
nonsense loses all that it has over a weak paper. Any text loses what it earns by filler.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from raysys.forecast.screening import copies
from raysys.forecast.screening.copies import Stock
from raysys.forecast.screening.evidence import Evidence, TextMeasures
from raysys.forecast.screening.lexicon import Lexicon
from raysys.forecast.screening.tokens import Stream, Text, places
from raysys.stats import Floats, Indices, unit

_KINDS = (
    (copies.borrowed_sentences,),
    (copies.swapped_words, copies.coupled_terms, copies.coupled_terms),
    (copies.filled_frame, copies.filled_frame, copies.recited_terms, copies.recited_terms),
    (copies.scrambled,),
)
"""The ways in which copies of each class are made. Class 0 is the real papers."""
_STUFFED, _NONSENSE, _SCRAMBLED = [1, 2], 3, 4
_STOCKED = 1000
_WEAK = -1.5
"""The score of a weak paper, in standard deviations."""
_MOST_MOVED, _MOST_DOUBTED, _USUAL_TRIAL = 0.04, 0.03, 500
"""Of the trial's real papers: the spread of what doubt costs them, and their mean doubt. Both are
low, since real papers take up a new fashion faster than a small trial on the past can show."""
_LOG_ODDS = np.linspace(0, -8, 33)
_OVER = 1.5
"""The imitation misses what added words do to a text's vector, so their pay is scaled up."""
_FILLER_MOVED, _FILLER_COST = 0.1, 0.002
"""The same spread for the loss of filler's pay, and the most that it may take from real papers'
correlation with their impact."""
_MOST_ALTERED, _FEWEST_SUSPECTS, _FEWEST_WORDS = 400, 2, 12
_LEAST_SPREAD = 0.03
"""So that a feature which hardly varies in a field gets no weight that is wild outside it."""


class Chances(NamedTuple):
    """Each text's chances of having been altered in each way."""

    stuffed: Floats
    nonsense: Floats
    scrambled: Floats


class RealPapers(NamedTuple):
    """Papers that neither the lexicon nor the forecaster has learnt from, in a random order."""

    texts: Sequence[Text]
    scores: Floats
    impact: Floats


@dataclass(frozen=True)
class Discount:
    by_term: Floats
    """The weights, and then the intercept, of a term's log odds of having been added."""
    by_text: Floats
    """The same for the classes of a text, with a column for each."""
    gain: Floats
    """A stuffed text's gain for each unit that its suspect terms are paid."""
    filler: Floats
    """The usual relevance of a sentence, and what a text loses for each unit of filler's pay."""
    log_odds: Floats
    """Added to those of every alteration: for a whole text, and for a fragment."""

    @classmethod
    def learn(cls, lexicon: Lexicon, real: RealPapers, stock: Stock, seed: int) -> "Discount":
        examples, classes, origins = _examples(real.texts[:_MOST_ALTERED], stock, Random(seed))
        evidence, is_stuffed = Evidence(lexicon, examples), np.isin(classes, _STUFFED)

        text, term = evidence.paid_text, evidence.paid.ids
        is_added = places(np.sort(text * 2**32 + term), origins[text] * 2**32 + term) < 0
        rows, terms = is_stuffed[text], evidence.term_features
        by_term = np.diff(_logistic(terms[rows], is_added[rows].astype(int), 2))[:, 0]
        measures = evidence.of_texts(expit(_linear(terms, by_term)))
        by_text = _logistic(measures.features, classes, len(_KINDS) + 1)

        gained = (evidence.imitated - evidence.imitated[origins])[is_stuffed].sum()
        paid = measures.suspect_pay[is_stuffed].sum()
        gain = np.array(_OVER * max(gained, 0) / paid if paid else 0)
        unaltered = Evidence(lexicon, real.texts)
        fitted = cls(by_term, by_text, gain, _filler(unaltered, real), np.zeros(2))
        openings = Evidence(lexicon, [["", *text[1:3]] for text in real.texts])
        whole, fragment = (fitted._bearable(texts, real.scores) for texts in (unaltered, openings))
        return replace(fitted, log_odds=np.array([whole, min(whole, fragment)]))

    def amounts(self, evidence: Evidence, scores: Floats) -> Floats:
        """What each text loses of its score."""
        relevance, rate = self.filler
        doubt = self._doubt(evidence.of_texts(self.suspicion(evidence)), scores)
        return np.asarray(doubt + rate * evidence.filler_pay(relevance))

    def chances(self, evidence: Evidence) -> Chances:
        return self._chances(evidence.of_texts(self.suspicion(evidence)))

    def suspicion(self, evidence: Evidence) -> Floats:
        """Each paid occurrence's chance of having been added, if its text was stuffed."""
        return np.asarray(expit(_linear(evidence.term_features, self.by_term)))

    def _chances(self, texts: TextMeasures) -> Chances:
        """Whatever else is odd about a text, stuffing takes terms and scrambling takes words."""
        logits = _linear(texts.features, self.by_text)
        logits[:, 0] -= self.log_odds[texts.is_fragment.astype(int)]
        chances = softmax(logits, axis=1).T
        has_terms = -np.expm1(-((texts.suspects / _FEWEST_SUSPECTS) ** 2))
        has_words = -np.expm1(-((texts.familiar_words / _FEWEST_WORDS) ** 2))
        stuffed, nonsense = chances[_STUFFED].sum(axis=0), chances[_NONSENSE]
        return Chances(stuffed * has_terms, nonsense * has_terms, chances[_SCRAMBLED] * has_words)

    def _doubt(self, texts: TextMeasures, scores: Floats) -> Floats:
        stuffed, nonsense, scrambled = self._chances(texts)
        lead = np.maximum(scores - _WEAK, 0)
        return np.asarray(stuffed * self.gain * texts.suspect_pay + (nonsense + scrambled) * lead)

    def _bearable(self, real: Evidence, scores: Floats) -> float:
        """The log odds that take altered texts to be as common as real ones can bear."""
        texts = real.of_texts(self.suspicion(real))
        most_moved = _MOST_MOVED * np.sqrt(max(len(scores) / _USUAL_TRIAL, 1))
        for log_odds in _LOG_ODDS:
            trial = replace(self, log_odds=np.full(2, log_odds))
            moved = trial._doubt(texts, scores).std() / (scores.std() or 1)
            doubted = np.sum(trial._chances(texts), axis=0).mean()
            if moved <= most_moved and doubted <= _MOST_DOUBTED:
                break
        return float(log_odds)


def _examples(
    texts: Sequence[Text], stock: Stock, draw: Random
) -> tuple[list[Text], Indices, Indices]:
    """Real texts and altered copies, with each one's class and the place of its original."""
    real = [*texts, *(copies.shortened(text, draw) for text in texts[::2])]
    real += [copies.unfamiliar(text, draw) for text in real[::5]]
    examples, classes, origins = list(real), [0] * len(real), list(range(len(real)))
    for kind, ways in enumerate(_KINDS, 1):
        for origin in draw.sample(range(len(real)), len(real) * len(ways) // 4):
            if (copy := draw.choice(ways)(real[origin], stock, draw)) != list(real[origin]):
                examples.append(copy)
                classes.append(kind)
                origins.append(origin)
    return examples, np.array(classes), np.array(origins)


def _filler(evidence: Evidence, real: RealPapers) -> Floats:
    """Filler loses its pay, as far as real papers can bear: in some fields it tells of quality."""
    relevance = max(float(np.median(evidence.relevance)), 1e-6)
    pay = evidence.filler_pay(relevance)
    most = min(_OVER, _FILLER_MOVED * real.scores.std() / (pay.std() or 1))
    rates = np.linspace(0, most, 16)
    scores = real.scores - rates[:, None] * pay
    centred = scores - scores.mean(axis=1, keepdims=True)
    skill = unit(centred) @ unit([real.impact - real.impact.mean()])[0]
    return np.array([relevance, rates[skill >= skill[0] - _FILLER_COST].max()])


def stock_of(lexicon: Lexicon, texts: Sequence[Text]) -> Stock:
    """The best paid terms and sentences of the texts from which the lexicon was learnt."""
    stream = Stream.of(texts)
    _, (term, first, last) = lexicon.occurrences(stream)
    distinct, example = np.unique(term, return_index=True)

    def best_terms(merit: Floats) -> list[str]:
        best = example[np.argsort(-merit[distinct], kind="stable")[:_STOCKED]]
        return list(map(stream.spelling, first[best], last[best]))

    lengths = np.bincount(stream.sentence, minlength=len(stream.sentences))
    pay = np.bincount(stream.sentence[first], lexicon.effect[term], len(lengths))
    best = np.argsort(-pay / (lengths + 20), kind="stable")[:_STOCKED]
    sentences = [stream.sentences[number] for number in best]
    return Stock(best_terms(lexicon.effect), best_terms(lexicon.renown), sentences)


def _logistic(features: Floats, classes: Indices, count: int) -> Floats:
    """Weights for `_linear`, with a column for each class. One that is absent is never chosen."""
    from sklearn.linear_model import LogisticRegression

    weights, present = np.zeros((features.shape[1] + 1, count)), np.unique(classes)
    weights[-1] = np.where(np.isin(range(count), present), 0, -100)
    if len(present) > 1:
        mean, spread = features.mean(axis=0), features.std(axis=0) + _LEAST_SPREAD
        model = LogisticRegression(solver="newton-cholesky")
        model.fit((features - mean) / spread, classes)
        slopes, columns = model.coef_.T / spread[:, None], present[-len(model.coef_) :]
        weights[:, columns] = np.vstack([slopes, model.intercept_ - mean @ slopes])
    return weights


def _linear(features: Floats, weights: Floats) -> Floats:
    return np.asarray(features @ weights[:-1] + weights[-1])
