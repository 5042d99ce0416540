"""Measures of texts that tell a real paper from an altered one.

A real paper's well-paid terms fit its subject, recur, and sit well in their sentences. Added ones
mostly do not.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from raysys.forecast.data.field import Mask
from raysys.forecast.screening.lexicon import Lexicon, incidence
from raysys.forecast.screening.tokens import Stream, Text
from raysys.stats import Floats, Indices, unit

_TITLE_WORDS, _FRAGMENT = 12, 3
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
    """Some texts, read with a lexicon. `paid` has the occurrences of its best paid terms."""

    def __init__(self, lexicon: Lexicon, texts: Sequence[Text]) -> None:
        self.lexicon, self.stream = lexicon, Stream.of(texts)
        stream, size = self.stream, len(lexicon.terms)
        self._known, self.paid = known, paid = lexicon.occurrences(stream)
        self.paid_text = stream.text[paid.first]

        self._token_counts = lexicon.counts(stream)
        self._affinity = lexicon.affinity(stream, self._token_counts)
        self._word_uses = _repeats(stream.text, stream.hashes)
        self._words = np.maximum(self._total(stream.is_main, stream.text), 1)

        has = incidence(stream.text[known.first], known.ids, (stream.texts, size))
        self._norm = np.sqrt(has @ lexicon.idf**2).clip(_SHORTEST)
        self.imitated: Floats = has @ lexicon.effect / self._norm
        """Each text's score as the lexicon's effects give it."""
        uses = _repeats(self.paid_text, paid.ids)
        self.pay: Floats = lexicon.effect[paid.ids] / self._norm[self.paid_text] / uses
        """What each paid occurrence adds to its text's score."""

        cells = np.ones(len(known.ids), np.float32), (stream.sentence[known.first], known.ids)
        subjects = sparse.coo_matrix(cells, (len(stream.sentences), size)) @ lexicon.subject
        whole = np.add.reduceat(subjects, np.flatnonzero(stream.is_title))
        self._context = unit(whole[stream.text_of_sentence] - 0.99 * subjects)
        """For each sentence, the subject of the rest of its text; or its own, if it is alone."""
        self._coherence = np.vecdot(unit(subjects), self._context)
        main_words = np.bincount(stream.sentence, stream.is_main, len(subjects))
        self.relevance: Floats = np.vecdot(subjects, self._context) / (main_words + 3)
        """For each sentence: how much each of its words says, on average, of its text's subject."""
        self.term_features = self._term_features(uses)

    def filler_pay(self, usual_relevance: float) -> Floats:
        """What each text earns by sentences that could stand in any paper of the field."""
        stream, (term, first, _) = self.stream, self._known
        text = stream.text[first]
        pay = self.lexicon.effect[term] / self._norm[text] / _repeats(text, term)
        by_sentence = np.bincount(stream.sentence[first], pay, len(stream.sentences))
        emptiness = np.exp(-((self.relevance.clip(0) / (_FILLER * usual_relevance)) ** 2))
        filler = by_sentence.clip(0) * emptiness * ~stream.is_title
        return np.minimum(self._total(filler, stream.text_of_sentence), _MOST_FILLER_PAY)

    def _term_features(self, uses: Indices) -> Floats:
        """A row for each paid occurrence. `uses` is how often its term is in its text."""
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
            np.log(uses),
            np.log(np.minimum(self._word_uses[first], self._word_uses[last])),
            stream.is_title[sentence],
            first != last,
            np.minimum(before, after),
            np.maximum(before, after),
            np.log(self._words[self.paid_text]),
        )
        return np.column_stack(columns)

    def of_texts(self, suspicion: Floats) -> TextMeasures:
        """`suspicion` is each paid occurrence's chance of being added."""
        stream, words, size = self.stream, self._words, np.log(self._words)
        text, sentence = self.paid_text, stream.sentence[self.paid.first]
        by_sentence = np.bincount(sentence, suspicion, len(stream.sentences)) * 1.0
        tokens = np.maximum(self._total(1.0, stream.text), 1)
        sentences = np.bincount(stream.text_of_sentence)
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
            self._total(self._coherence, stream.text_of_sentence) / sentences,
            self._total(is_rare, stream.text) / words * sure,
            self._total(stream.is_main * (self._word_uses > 1), stream.text) / words,
            (self._favourite_words() / words - _USUAL_FAVOURITES).clip(0) * sure,
            size,
            sure,
        )
        return TextMeasures(np.column_stack(columns), suspects, pay, familiar, is_fragment)

    def _title_support(self) -> Floats:
        """For each paid occurrence: how close its subject is to that of any word of the title."""
        stream, (term, first, last) = self.stream, self._known
        in_title = (first == last) & stream.is_title[stream.sentence[first]]
        text, direction = stream.text[first[in_title]], self.lexicon.direction
        place = np.arange(len(text)) - text.searchsorted(text)
        titles = np.zeros((stream.texts, _TITLE_WORDS), np.int64)  # term 0 has no subject
        titles[text, place.clip(max=_TITLE_WORDS - 1)] = term[in_title]
        order = np.argsort(self.paid_text, kind="stable")
        by_text = np.split(order, np.bincount(self.paid_text).cumsum())
        support = np.empty(len(order), np.float32)
        for title, rows in zip(direction[titles], by_text, strict=False):
            support[rows] = (title @ direction[self.paid.ids[rows]].T).max(axis=0)
        return support

    def _total(self, values: ArrayLike, text: Indices) -> Floats:
        return np.bincount(text, np.broadcast_to(values, text.shape), self.stream.texts) * 1.0

    def _favourite_words(self) -> Floats:
        """How many of each text's words are in the best paid terms, or best known of those."""
        term, first, last = self.paid
        is_favourite = self.lexicon.ranks.min(axis=0)[term] < _FAVOURITES
        is_in_one = np.zeros(len(self.stream.text))
        is_in_one[first[is_favourite]] = is_in_one[last[is_favourite]] = 1
        return self._total(is_in_one, self.stream.text)


def _repeats(text: Indices, item: Indices) -> Indices:
    """How often each item occurs in its text."""
    _, kind, counts = np.unique(text * 2**32 + item, return_inverse=True, return_counts=True)
    return counts[kind]
