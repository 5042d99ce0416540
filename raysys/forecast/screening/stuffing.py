"""Evidence that a draft was stuffed: it has terms that the forecaster pays for, out of place.

A real paper has a favourite term about as often as its subject predicts. A stuffed one has several
more. The evidence is the log likelihood ratio of the two accounts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysys.forecast.screening.lexicon import Lexicon
from raysys.stats import Floats, Indices, unit

_FAVOURITES, _FITTED_ON = 1500, 400
_ADDED, _HALF_RANK = 8, 40
"""A stuffed draft is taken to gain this many terms, half of them from this many favourites."""
_REPEATED = 0.5
_FEWEST_TERMS = 60
_FEATURES = 8


@dataclass(frozen=True)
class Evidence:
    """About one draft. Arrays by sentence start with the title."""

    terms: Indices
    """The lexicon's places of its favourite terms."""
    by_term: Floats
    by_sentence: Floats
    """That the sentence alone was added."""
    tie: Floats
    """How well each sentence's subject fits that of the rest, as a cosine."""
    pay: Floats
    """What each sentence is paid for terms that no other has."""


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
        x = np.concatenate([_features(lexicon, terms, np.unique(text)) for text in unseen])
        occurs = np.concatenate([np.isin(terms, text) for text in unseen])
        if occurs.all() or not occurs.any():  # texts so unlike that a term's share is all there is
            return cls(lexicon, np.eye(_FEATURES)[0])
        model = LogisticRegression(C=10, solver="newton-cholesky", fit_intercept=False)
        return cls(lexicon, model.fit(x, occurs).coef_[0])

    def evidence(self, sentences: Sequence[Indices]) -> Evidence:
        lexicon = self.lexicon
        each = list(map(np.unique, sentences))
        distinct, counts = np.unique(np.concatenate(each), return_counts=True)
        liked = self._added[distinct] > 0
        terms, once = distinct[liked], distinct[counts == 1]
        natural = np.exp(_features(lexicon, terms, distinct) @ self.weights)
        odds = self._added[terms] / natural
        whole = lexicon.subject[distinct].sum(axis=0)
        norm = np.sqrt((lexicon.idf[distinct] ** 2).sum()) or 1
        rows = []
        for own in each:
            alone = np.intersect1d(own, once)
            size = max(len(own), 1) / max(len(distinct), _FEWEST_TERMS)
            rest = whole - lexicon.subject[alone].sum(axis=0)
            tie = np.prod(unit([lexicon.subject[own].sum(axis=0), rest]), axis=0).sum()
            pay = lexicon.effect[alone].clip(0).sum() / norm
            rows.append((np.log1p(odds[np.isin(terms, alone)] / size).sum(), tie, pay))
        by_term = np.log1p(odds) * np.where(counts[liked] == 1, 1, _REPEATED)
        return Evidence(terms, by_term, *np.array(rows).T)

    @cached_property
    def _added(self) -> Floats:
        """How many times each term is expected to have been added to a stuffed draft."""
        effect, added = self.lexicon.effect, np.zeros(len(self.lexicon.effect))
        favourites = np.argsort(-effect, kind="stable")[: min(_FAVOURITES, (effect > 0).sum())]
        added[favourites] = _ADDED * _HALF_RANK / (_HALF_RANK + np.arange(len(favourites))) ** 2
        return added


def _features(lexicon: Lexicon, terms: Indices, text: Indices) -> Floats:
    """For each term: how common it is, and how well it fits the text's other distinct terms."""
    own, share = lexicon.subject[terms], lexicon.share[terms]
    rest = lexicon.subject[text].sum(axis=0) - own * np.isin(terms, text)[:, None]
    fit, strength = (unit(own) * unit(rest)).sum(axis=1), 5 * np.linalg.norm(own, axis=1)
    length, one = np.log(max(len(text), _FEWEST_TERMS)), np.ones(len(terms))
    columns = fit, strength, fit * strength, fit**2 * strength, fit * np.log(share) / 5
    return np.stack([np.log(share / (1 - share)), *columns, length * one, one], axis=1)
