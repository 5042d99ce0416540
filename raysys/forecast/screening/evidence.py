"""Measures of texts that tell a real paper from an altered one.

A real paper's well-paid terms fit its subject, recur, and sit well in their sentences. Added ones
mostly do not.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from raysys.forecast.data.field import Mask
from raysys.forecast.screening.lexicon import Lexicon, incidence
from raysys.forecast.screening.tokens import Stream, Terms, Text, places
from raysys.stats import Floats, Indices, Vectors, unit

_PAID_SHARE, _TITLE_WORDS, _FRAGMENT = 0.15, 12, 3
_FAVOURITES, _USUAL_FAVOURITES = 500, 0.35
"""A real paper seldom has more than this share of its words among so many favourites."""
_FILLER = 0.3
"""A sentence is filler if its relevance is under about this share of the usual."""
_MOST_FILLER_PAY = 0.5
"""In standard deviations. Sentences that earn more than this do say something."""
_SHORTEST = 12.0
"""A text's TF-IDF norm is taken to be at least this, about that of a title."""


class TextMeasures(NamedTuple):
    """Each has a place for each text."""

    features: Floats
    suspects: Floats
    """How many of its terms are likely to have been added, if any was."""
    suspect_pay: Floats
    """What those terms add to its score."""
    familiar_words: Floats
    is_fragment: Mask
    """Whether it is a few sentences with no title, so that little can vouch for its terms."""


class Evidence:
    """Some texts, read with a lexicon. A term's id is its place there."""

    def __init__(self, lexicon: Lexicon, texts: Sequence[Text]) -> None:
        self.lexicon = lexicon
        self.stream = stream = Stream.of(texts)
        ids = places(lexicon.terms, stream.terms.ids)
        self.known = known = stream.terms._replace(ids=ids).where(ids >= 0)
        least_paid = np.quantile(lexicon.effect, 1 - _PAID_SHARE).clip(0)
        self.paid = known.where(lexicon.effect[known.ids] > least_paid)
        """The occurrences of the terms that raise a score most."""
        self._words = np.maximum(self._total(stream.is_main, stream.text), 1)

        shape = stream.texts, len(lexicon.terms)
        has = incidence(stream.text[known.first], known.ids, shape)
        self._norm = np.sqrt(has @ lexicon.idf**2).clip(_SHORTEST)
        self.imitated: Floats = has @ lexicon.effect / self._norm
        """Each text's score as the lexicon's effects give it."""

    @cached_property
    def pay(self) -> Floats:
        """What each paid occurrence adds to its text's score."""
        return self._pay_of(self.paid, self._uses)

    @cached_property
    def relevance(self) -> Floats:
        """For each sentence: how much each of its words says, on average, of its text's subject."""
        words = np.bincount(self.stream.sentence, self.stream.is_main, len(self._subjects))
        return np.asarray(np.vecdot(self._subjects, self._context) / (words + 3))

    def filler_pay(self, usual_relevance: float) -> Floats:
        """What each text earns by sentences that could stand in any paper of the field."""
        stream, known = self.stream, self.known
        pay = self._pay_of(known, _repeats(stream.text[known.first], known.ids))
        by_sentence = np.bincount(stream.sentence[known.first], pay, len(self._subjects))
        emptiness = np.exp(-((self.relevance.clip(0) / (_FILLER * usual_relevance)) ** 2))
        filler = by_sentence.clip(0) * emptiness * ~stream.is_title
        return np.minimum(self._total(filler, stream.text_of_sentence), _MOST_FILLER_PAY)

    @cached_property
    def of_terms(self) -> Floats:
        """A row for each paid occurrence."""
        lexicon, stream, (term, first, last) = self.lexicon, self.stream, self.paid
        sentence, strength = stream.sentence[first], lexicon.strength[term]
        fit = np.vecdot(lexicon.direction[term], self._context[sentence])
        affinity = np.append(self._affinity, 0)
        before, after = affinity[first], affinity[last + 1]
        support = np.where(stream.is_title[sentence], fit, self._title_support())
        columns = (
            support,
            support * strength,
            support.clip(0) ** 4,
            np.log(lexicon.ranks[0, term] + 10),
            np.log(lexicon.ranks[1, term] + 10),
            np.log(lexicon.share[term]),
            strength,
            fit,
            fit * strength,
            np.log(self._uses),
            np.log(np.minimum(self._word_uses[first], self._word_uses[last])),
            stream.is_title[sentence],
            first != last,
            np.minimum(before, after),
            np.maximum(before, after),
            np.log(self._words[stream.text[first]]),
        )
        return np.column_stack(columns)

    def of_texts(self, suspicion: Floats) -> TextMeasures:
        """`suspicion` is each paid occurrence's chance of being added."""
        stream, words, size = self.stream, self._words, np.log(self._words)
        text, sentence = stream.text[self.paid.first], stream.sentence[self.paid.first]
        by_sentence = np.bincount(sentence, suspicion, len(stream.sentences)) * 1.0
        tokens = np.maximum(self._total(1.0, stream.text), 1)
        sentences = np.bincount(stream.text_of_sentence)
        coherence = np.vecdot(unit(self._subjects), self._context)
        is_rare = stream.is_main & (self._token_counts < 5)
        familiar = self._total(stream.is_main & ~is_rare, stream.text)
        is_untitled = self._total(stream.is_title[stream.sentence], stream.text) == 0
        is_fragment = is_untitled & (sentences <= 1 + _FRAGMENT)
        sure = np.sqrt(words / (words + 30))  # a share of a few words says little
        suspects, pay = self._total(suspicion, text), self._total(suspicion * self.pay, text)
        columns = (
            np.log1p(suspects),
            np.log1p(self._total(suspicion**2, text)),
            np.sqrt(pay),
            np.sqrt(np.maximum.reduceat(by_sentence, np.flatnonzero(stream.is_title))),
            self._total(np.tanh(by_sentence), stream.text_of_sentence) / (sentences + 1),
            self._total(self._affinity, stream.text) / tokens * sure,
            (0.55 - words / tokens) * sure,
            self._total(coherence, stream.text_of_sentence) / sentences,
            self._total(is_rare, stream.text) / words * sure,
            self._total(stream.is_main * (self._word_uses > 1), stream.text) / words,
            (self._favourite_words() / words - _USUAL_FAVOURITES).clip(0) * sure,
            size,
            sure,
        )
        return TextMeasures(np.column_stack(columns), suspects, pay, familiar, is_fragment)

    def _title_support(self) -> Floats:
        """For each paid occurrence: how close its subject is to that of any word of the title."""
        stream, (term, first, last) = self.stream, self.known
        in_title = (first == last) & stream.is_title[stream.sentence[first]]
        text, direction = stream.text[first[in_title]], self.lexicon.direction
        place = np.arange(len(text)) - text.searchsorted(text)
        titles = np.zeros((stream.texts, _TITLE_WORDS), np.int64)  # term 0 has no subject
        titles[text, place.clip(max=_TITLE_WORDS - 1)] = term[in_title]
        paid_text = stream.text[self.paid.first]
        by_text = np.split(np.argsort(paid_text, kind="stable"), np.bincount(paid_text).cumsum())
        support = np.empty(len(paid_text), np.float32)
        for title, rows in zip(direction[titles], by_text, strict=False):
            support[rows] = (title @ direction[self.paid.ids[rows]].T).max(axis=0)
        return support

    def _pay_of(self, terms: Terms, uses: Indices) -> Floats:
        norm = self._norm[self.stream.text[terms.first]]
        return np.asarray(self.lexicon.effect[terms.ids] / norm / uses)

    def _total(self, values: ArrayLike, text: Indices) -> Floats:
        return np.bincount(text, np.broadcast_to(values, text.shape), self.stream.texts) * 1.0

    def _favourite_words(self) -> Floats:
        """How many of each text's words are in the best paid terms, or best known of those."""
        term, first, last = self.paid
        is_favourite = self.lexicon.ranks.min(axis=0)[term] < _FAVOURITES
        is_in_one = np.zeros(len(self.stream.text))
        is_in_one[first[is_favourite]] = is_in_one[last[is_favourite]] = 1
        return self._total(is_in_one, self.stream.text)

    @cached_property
    def _uses(self) -> Indices:
        """How often the term of each paid occurrence is in its text."""
        return _repeats(self.stream.text[self.paid.first], self.paid.ids)

    @cached_property
    def _word_uses(self) -> Indices:
        return _repeats(self.stream.text, self.stream.hashes)

    @cached_property
    def _token_counts(self) -> Indices:
        return self.lexicon.counts(self.stream)

    @cached_property
    def _affinity(self) -> Floats:
        return self.lexicon.affinity(self.stream, self._token_counts)

    @cached_property
    def _subjects(self) -> Vectors:
        """Of each sentence."""
        shape = len(self.stream.sentences), len(self.lexicon.terms)
        cells = self.stream.sentence[self.known.first], self.known.ids
        has = sparse.coo_matrix((np.ones(len(self.known.ids), np.float32), cells), shape)
        return np.asarray(has @ self.lexicon.subject)

    @cached_property
    def _context(self) -> Vectors:
        """For each sentence, the subject of the rest of its text; or its own, if it is alone."""
        whole = np.add.reduceat(self._subjects, np.flatnonzero(self.stream.is_title))
        return unit(whole[self.stream.text_of_sentence] - 0.99 * self._subjects)


def _repeats(text: Indices, item: Indices) -> Indices:
    """How often each item occurs in its text."""
    _, kind, counts = np.unique(text * 2**32 + item, return_inverse=True, return_counts=True)
    return counts[kind]
