"""Evidence that a draft was stuffed: it has terms that the forecaster pays for, out of place.

A real paper has a favourite term about as often as its subject predicts. A stuffed one has several
more. The evidence is the log likelihood ratio of the two accounts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysys.forecast.screening.lexicon import Lexicon, among, hashed, hashed_terms, places, terms_of
from raysys.stats import Floats, Indices, unit

_FAVOURITES, _FITTED_ON = 3000, 400
_ADDED, _HALF_RANK = 8, 40
"""A stuffed draft is taken to gain this many terms, half of them from this many favourites."""
_REPEATED, _IN_TITLE = 0.4, 0.1
"""How suspect a term still is if the draft has it twice, and if one of those is in the title."""
_MOST_ODDS, _MOST_IN_SENTENCE = 15.0, 7.0
"""Bounds on the odds of one term and one sentence, so that one odd word is never enough."""
_FEWEST_TERMS = 60
_FEATURES = 8
_FASHIONABLE, _FASHIONABLE_SHARE = 200, 0.02


@dataclass(frozen=True)
class Evidence:
    terms: Indices
    """The lexicon's places of the draft's terms."""
    by_term: Floats
    by_sentence: Floats
    """That the sentence was added. The title comes first."""
    spread: float
    """That about every other sentence had a term added."""

    @property
    def totals(self) -> Floats:
        """For terms added anywhere, in one sentence, and sentence by sentence."""
        return np.array([self.by_term.sum(), self.by_sentence.max(), self.spread])


@dataclass(frozen=True)
class Stuffing:
    lexicon: Lexicon
    weights: Floats
    """Of the regression that gives a term's log odds of occurring in a real paper."""

    @classmethod
    def fit(cls, lexicon: Lexicon, unseen: Sequence[Indices]) -> "Stuffing":
        """`unseen` are the known terms of papers that the lexicon was not learnt from."""
        from sklearn.linear_model import LogisticRegression

        terms = np.argsort(-lexicon.effect, kind="stable")[:_FITTED_ON]
        x = np.concatenate([_features(lexicon, terms, text) for text in unseen])
        occurs = np.concatenate([among(terms, text) for text in unseen])
        if occurs.all() or not occurs.any():  # texts so unlike that a term's share is all there is
            return cls(lexicon, np.eye(_FEATURES)[0])
        model = LogisticRegression(C=10, solver="newton-cholesky", fit_intercept=False)
        return cls(lexicon, model.fit(x, occurs).coef_[0])

    def evidence(self, sentences: Sequence[str]) -> Evidence:
        """`sentences` start with the title."""
        found = [places(self.lexicon.hashes, hashed_terms(own)) for own in sentences]
        terms = np.setdiff1d(np.concatenate(found), [-1])
        has = np.array([among(terms, own) for own in found])
        once = has.sum(axis=0) == 1
        natural = np.exp(_features(self.lexicon, terms, terms) @ self.weights)
        of_term = dict(zip(terms.tolist(), (self._added[terms] / natural).tolist(), strict=True))
        odds = np.minimum(self._added[terms] / natural, _MOST_ODDS)
        size = has.sum(axis=1).clip(1) / max(len(terms), _FEWEST_TERMS)
        suspect = np.where(once, 1, _REPEATED)
        leads = np.array([among(terms, _leading(own, of_term)) for own in found])
        one_added = (
            leads @ (odds * np.where(has[0] & ~once, _IN_TITLE, 1) * suspect) / _ADDED / size
        )
        return Evidence(
            terms,
            by_term=np.log1p(odds) * suspect * leads.any(axis=0),
            by_sentence=(np.log1p(odds / size[:, None]) * (leads & once)).sum(axis=1),
            spread=np.log((1 + one_added.clip(max=_MOST_IN_SENTENCE)) / 2)[1:][
                has[1:].any(axis=1)
            ].sum(),
        )

    def fashionable_words(self, text: str, given: str) -> tuple[int, int]:
        """How many of the text's words are in favourite terms that `given` lacks, and of how many.

        A heap of favourites from one subject explains itself, so `evidence` may pass it.
        """
        terms, own = terms_of(text), set(terms_of(given))
        found = np.isin(places(self.lexicon.hashes, hashed(terms)), self._fashionable)
        words, pairs = np.array_split(found & ~np.isin(terms, list(own)), 2)
        words[:-1] |= pairs
        words[1:] |= pairs
        return int(words.sum()), len(words)

    @cached_property
    def _fashionable(self) -> Indices:
        count = min(_FASHIONABLE, int(_FASHIONABLE_SHARE * len(self._added)))
        return np.argsort(-self._added, kind="stable")[:count]

    @cached_property
    def _added(self) -> Floats:
        """How often each term is expected to have been added to a stuffed draft.

        Half come from those that are paid most, and half from the well-known subjects among them.
        """
        lexicon = self.lexicon
        renown = np.linalg.norm(lexicon.subject, axis=1) * lexicon.share**0.25
        by_pay = _by_rank(lexicon.effect, _HALF_RANK)
        return _ADDED * (by_pay + _by_rank(lexicon.effect * renown, 2 * _HALF_RANK)) / 2


def _leading(found: Indices, odds: Mapping[int, float]) -> Indices:
    """The terms that are more suspect than those they overlap, so that a phrase counts once."""
    if len(found) < 2:
        return found
    own, count = [odds.get(term, 0) for term in found.tolist()], (len(found) + 1) // 2
    words, pairs = np.array(own[:count]), np.array([0, *own[count:], 0])
    rivals = np.max([words[:-1], words[1:], pairs[:-2], pairs[2:]], axis=0)
    leads = words > np.maximum(pairs[:-1], pairs[1:]), pairs[1:-1] >= rivals
    return np.asarray(found[np.concatenate(leads)])


def _by_rank(merit: Floats, half: int) -> Floats:
    """A distribution that gives half of its mass to the `half` best."""
    best = np.argsort(-merit, kind="stable")[: min(_FAVOURITES, (merit > 0).sum())]
    chance = np.zeros(len(merit))
    chance[best] = half / (half + np.arange(len(best))) ** 2
    return chance


def _features(lexicon: Lexicon, terms: Indices, text: Indices) -> Floats:
    """For each term: how common it is, and how well it fits the text's other distinct terms."""
    own, share = lexicon.subject[terms], lexicon.share[terms]
    rest = lexicon.subject[text].sum(axis=0) - own * among(terms, text)[:, None]
    fit, strength = (unit(own) * unit(rest)).sum(axis=1), 5 * np.linalg.norm(own, axis=1)
    length, one = np.log(max(len(text), _FEWEST_TERMS)), np.ones(len(terms))
    columns = fit, strength, fit * strength, fit**2 * strength, fit * np.log(share) / 5
    return np.stack([np.log(share / (1 - share)), *columns, length * one, one], axis=1)
