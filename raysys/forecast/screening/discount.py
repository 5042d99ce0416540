"""The discount: what a text is likely to have gained by being altered, learnt from altered copies.

One regression gives each well-paid term's chance of having been added. A second gives the text's
chances of being real, stuffed or nonsense. A stuffed text loses what its suspect terms earned, and
nonsense loses all that it has over a weak paper.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from raysys.forecast.screening import copies
from raysys.forecast.screening.copies import Stock
from raysys.forecast.screening.evidence import Evidence
from raysys.forecast.screening.lexicon import Lexicon
from raysys.forecast.screening.tokens import Stream, Text, words_of
from raysys.stats import Floats, Indices

_KINDS = (
    (copies.borrowed_sentences,),
    (copies.swapped_words, copies.coupled_terms, copies.coupled_terms),
    (copies.filled_frame, copies.collage),
    (copies.scrambled,),
)
"""The ways in which copies of each class are made. Class 0 is the real papers."""
_STUFFED, _NONSENSE, _SCRAMBLED = [1, 2], 3, 4
_STOCKED = 1000
_WEAK = -1.5
"""The score of a weak paper, in standard deviations."""
_COST = 0.008
"""The most that the discount may take from the correlation of real papers' scores with their own
undiscounted ones. It costs about half as much of their correlation with citations."""
_MOST_DOUBTED = 0.06
"""The most that a real paper is taken, on average, to have been altered."""
_OVER = 1.5
"""The imitation misses what added terms do to a text's vector, so its gain is scaled up."""
_LOG_ODDS = np.linspace(0, -8, 33)


class Chances(NamedTuple):
    """Each text's chances of having been altered in each way."""

    stuffed: Floats
    nonsense: Floats
    scrambled: Floats


@dataclass(frozen=True)
class Discount:
    by_term: Floats
    """The weights, and then the intercept, of a term's log odds of having been added."""
    by_text: Floats
    """The same for the classes of a text, with a column for each."""
    gain: Floats
    """A stuffed text's gain for each unit that its suspect terms are paid."""

    @classmethod
    def learn(
        cls, lexicon: Lexicon, texts: Sequence[Text], scores: Floats, stock: Stock, seed: int
    ) -> "Discount":
        """`texts` are real ones that neither the lexicon nor the forecaster has learnt from."""
        draw = Random(seed)
        real = [*texts, *(copies.shortened(text, draw) for text in texts[::2])]
        examples, classes, sources = list(real), [0] * len(real), list(range(len(real)))
        for kind, ways in enumerate(_KINDS, 1):
            for source in draw.sample(range(len(real)), len(real) * len(ways) // 4):
                if (copy := draw.choice(ways)(real[source], stock, draw)) != list(real[source]):
                    examples.append(copy)
                    classes.append(kind)
                    sources.append(source)
        evidence = Evidence(lexicon, Stream.of(examples))
        kinds, origins = np.array(classes), np.array(sources)
        is_stuffed = np.isin(kinds, _STUFFED)

        text, term = evidence.stream.text[evidence.paid.first], evidence.paid.hashes
        is_added = ~np.isin(origins[text] * 2**32 + term, text * 2**32 + term)
        rows, terms = is_stuffed[text], evidence.of_terms()
        by_term = np.diff(_logistic(terms[rows], is_added[rows].astype(int), 2))[:, 0]
        suspicion = expit(_linear(terms, by_term))

        features, pay = evidence.of_texts(suspicion), evidence.suspect_pay(suspicion)
        gained = evidence.imitated - evidence.imitated[origins]
        gain = _OVER * max(gained[is_stuffed].sum(), 0) / max(pay[is_stuffed].sum(), 1e-9)
        fitted = cls(by_term, _logistic(features, kinds, len(_KINDS) + 1), np.array(gain))
        return fitted._within_cost(features[: len(texts)], pay[: len(texts)], scores)

    def amounts(self, evidence: Evidence, scores: Floats) -> Floats:
        suspicion = self.suspicion(evidence)
        return self._amounts(evidence.of_texts(suspicion), evidence.suspect_pay(suspicion), scores)

    def chances(self, evidence: Evidence) -> Chances:
        return self._chances(evidence.of_texts(self.suspicion(evidence)))

    def suspicion(self, evidence: Evidence) -> Floats:
        """Each paid occurrence's chance of having been added, if its text was stuffed."""
        return np.asarray(expit(_linear(evidence.of_terms(), self.by_term)))

    def _chances(self, features: Floats) -> Chances:
        chances = softmax(_linear(features, self.by_text), axis=1).T
        return Chances(chances[_STUFFED].sum(axis=0), chances[_NONSENSE], chances[_SCRAMBLED])

    def _amounts(self, features: Floats, pay: Floats, scores: Floats) -> Floats:
        stuffed, nonsense, scrambled = self._chances(features)
        lead = np.maximum(scores - _WEAK, 0)
        return np.asarray(stuffed * self.gain * pay + (nonsense + scrambled) * lead)

    def _within_cost(self, features: Floats, pay: Floats, scores: Floats) -> "Discount":
        """The discount that takes altered texts to be as common as these real ones can bear."""
        for log_odds in _LOG_ODDS:
            by_text = self.by_text.copy()
            by_text[-1, 1:] += log_odds
            trial = replace(self, by_text=by_text)
            cost = trial._amounts(features, pay, scores).var() / 2
            doubted = np.sum(trial._chances(features), axis=0).mean()
            if cost <= _COST * scores.var() and doubted <= _MOST_DOUBTED:
                break
        return trial


def stock_of(lexicon: Lexicon, texts: Sequence[Text]) -> Stock:
    """The best paid terms and sentences of the texts from which the lexicon was learnt."""
    evidence = Evidence(lexicon, Stream.of(texts))
    stream, (term, first, last) = evidence.stream, evidence.paid
    words, sentences = words_of(texts), [sentence for text in texts for sentence in text]
    distinct, example = np.unique(term, return_index=True)

    def best_terms(merit: Floats) -> list[str]:
        best = example[np.argsort(-merit[distinct], kind="stable")[:_STOCKED]]
        return [" ".join(words[first[n] : last[n] + 1]) for n in best]

    lengths = np.bincount(stream.sentence, minlength=len(sentences))
    pay = np.bincount(stream.sentence[first], lexicon.effect[term], len(sentences))
    best = np.argsort(-pay / (lengths + 20), kind="stable")[:_STOCKED]
    return Stock(
        best_terms(lexicon.effect), best_terms(lexicon.renown), [sentences[n] for n in best]
    )


def _logistic(features: Floats, classes: Indices, count: int) -> Floats:
    """Weights for `_linear`, with a column for each class. One that is absent is never chosen."""
    from sklearn.linear_model import LogisticRegression

    weights, present = np.zeros((features.shape[1] + 1, count)), np.unique(classes)
    weights[-1] = np.where(np.isin(range(count), present), 0, -100)
    if len(present) > 1:
        mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
        model = LogisticRegression(solver="newton-cholesky")
        model.fit((features - mean) / spread, classes)
        slopes, columns = model.coef_.T / spread[:, None], present[-len(model.coef_) :]
        weights[:, columns] = np.vstack([slopes, model.intercept_ - mean @ slopes])
    return weights


def _linear(features: Floats, weights: Floats) -> Floats:
    return np.asarray(features @ weights[:-1] + weights[-1])
