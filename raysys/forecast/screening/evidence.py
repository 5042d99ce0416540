"""Measures of texts that tell a real paper from an altered one.

A real paper's well-paid terms fit its subject, recur, and sit well in their sentences. Added ones
mostly do not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from raysys.forecast.data.field import Mask
from raysys.forecast.screening.lexicon import Lexicon
from raysys.forecast.screening.tokens import Stream, Terms, places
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


@dataclass(frozen=True)
class Evidence:
    lexicon: Lexicon
    stream: Stream

    @cached_property
    def known(self) -> Terms:
        """The occurrences of the lexicon's terms, with each term's place there for its hash."""
        terms = self.stream.terms
        place = places(self.lexicon.terms, terms.hashes)
        return Terms(*(column[place >= 0] for column in terms._replace(hashes=place)))

    @cached_property
    def paid(self) -> Terms:
        """The occurrences of the terms that raise a score most."""
        effect = self.lexicon.effect
        is_paid = effect[self.known.hashes] > np.quantile(effect, 1 - _PAID_SHARE).clip(0)
        return Terms(*(column[is_paid] for column in self.known))

    @cached_property
    def imitated(self) -> Floats:
        """Each text's score as the lexicon's effects give it."""
        return np.asarray(self._counts.sign() @ self.lexicon.effect / self._norm)

    @cached_property
    def pay(self) -> Floats:
        """What each paid occurrence adds to its text's score."""
        return self._pay_of(self.paid, self._uses)

    @cached_property
    def relevance(self) -> Floats:
        """For each sentence: how much each of its words says, on average, of its text's subject."""
        words = np.bincount(self.stream.sentence, self.stream.is_main, len(self._subjects))
        return np.asarray((self._subjects * self._context).sum(axis=1) / (words + 3))

    def filler_pay(self, usual_relevance: float) -> Floats:
        """What each text earns by sentences that could stand in any paper of the field."""
        stream, known = self.stream, self.known
        pay = self._pay_of(known, _repeats(stream.text[known.first], known.hashes))
        by_sentence = np.bincount(stream.sentence[known.first], pay, len(self._subjects))
        emptiness = np.exp(-((self.relevance.clip(0) / (_FILLER * usual_relevance)) ** 2))
        filler = by_sentence.clip(0) * emptiness * ~stream.is_title
        return np.minimum(self._total(filler, stream.text_of_sentence), _MOST_FILLER_PAY)

    def of_terms(self) -> Floats:
        """A row for each paid occurrence."""
        lexicon, stream, (term, first, last) = self.lexicon, self.stream, self.paid
        subject, sentence = lexicon.subject[term], stream.sentence[first]
        strength = np.linalg.norm(subject, axis=1)
        fit = (unit(subject) * self._context[sentence]).sum(axis=1)
        affinity = np.append(self._affinity, 0)
        before, after = affinity[first], affinity[last + 1]
        support = np.where(stream.is_title[sentence], fit, self._title_support())
        columns = (
            support,
            support * strength,
            support.clip(0) ** 4,
            np.log(self._rank[term] + 10),
            np.log(self._renown_rank[term] + 10),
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
        by_sentence = np.bincount(sentence, suspicion, len(stream.text_of_sentence)) * 1.0
        tokens = np.maximum(self._total(1.0, stream.text), 1)
        sentences = np.bincount(stream.text_of_sentence)
        coherence = (unit(self._subjects) * self._context).sum(axis=1)
        is_rare = stream.is_main & (self.lexicon.counts(stream) < 5)
        familiar = self._total(stream.is_main & ~is_rare, stream.text)
        is_untitled = self._total(stream.is_title[stream.sentence], stream.text) == 0
        is_fragment = is_untitled & (sentences <= 1 + _FRAGMENT)
        sure = np.sqrt(words / (words + 30))  # a share of a few words says little
        suspects, pay = self._total(suspicion, text), self._total(suspicion * self.pay, text)
        columns = (
            np.log1p(suspects),
            np.log1p(self._total(suspicion**2, text)),
            np.sqrt(pay),
            np.sqrt(self._most(by_sentence)),
            self._total(np.tanh(by_sentence), stream.text_of_sentence) / (sentences + 1),
            self._total(self._affinity, stream.text) / tokens * sure,
            (0.55 - words / tokens) * sure,
            self._total(coherence, stream.text_of_sentence) / sentences,
            self._total(is_rare, stream.text) / words * sure,
            self._total(stream.is_main * (self._word_uses > 1), stream.text) / words,
            (self._favourite_words / words - _USUAL_FAVOURITES).clip(0) * sure,
            size,
            sure,
        )
        return TextMeasures(np.column_stack(columns), suspects, pay, familiar, is_fragment)

    def _title_support(self) -> Floats:
        """For each paid occurrence: how close its subject is to that of any word of the title."""
        stream, (term, first, last) = self.stream, self.known
        in_title = (first == last) & stream.is_title[stream.sentence[first]]
        text, directions = stream.text[first[in_title]], unit(self.lexicon.subject)
        place = np.arange(len(text)) - text.searchsorted(text)
        words = np.zeros((stream.texts, _TITLE_WORDS), np.int64)  # term 0 has no subject
        words[text, place.clip(max=_TITLE_WORDS - 1)] = term[in_title]
        paid, titles = directions[self.paid.hashes], words[stream.text[self.paid.first]]
        return np.asarray(np.max([(paid * directions[w]).sum(axis=1) for w in titles.T], axis=0))

    def _pay_of(self, terms: Terms, uses: Indices) -> Floats:
        norm = self._norm[self.stream.text[terms.first]]
        return np.asarray(self.lexicon.effect[terms.hashes] / norm / uses)

    def _total(self, values: ArrayLike, text: Indices) -> Floats:
        return np.bincount(text, np.broadcast_to(values, text.shape), self.stream.texts) * 1.0

    def _most(self, by_sentence: Floats) -> Floats:
        return np.maximum.reduceat(by_sentence, np.flatnonzero(self.stream.is_title))

    @cached_property
    def _counts(self) -> sparse.csr_matrix:
        cells = self.stream.text[self.known.first], self.known.hashes
        shape = self.stream.texts, len(self.lexicon.terms)
        return sparse.csr_matrix((np.ones(len(cells[0])), cells), shape)

    @cached_property
    def _norm(self) -> Floats:
        return np.asarray(np.sqrt(self._counts.sign() @ self.lexicon.idf**2).clip(_SHORTEST))

    @cached_property
    def _words(self) -> Floats:
        return np.maximum(self._total(self.stream.is_main, self.stream.text), 1)

    @cached_property
    def _favourite_words(self) -> Floats:
        """How many of each text's words are in the best paid terms, or best known of those."""
        term, first, last = self.paid
        is_favourite = np.minimum(self._rank, self._renown_rank)[term] < _FAVOURITES
        return self._total(1, self.stream.text[np.union1d(first[is_favourite], last[is_favourite])])

    @cached_property
    def _uses(self) -> Indices:
        """How often the term of each paid occurrence is in its text."""
        return _repeats(self.stream.text[self.paid.first], self.paid.hashes)

    @cached_property
    def _word_uses(self) -> Indices:
        return _repeats(self.stream.text, self.stream.hashes)

    @cached_property
    def _affinity(self) -> Floats:
        return self.lexicon.affinity(self.stream)

    @cached_property
    def _subjects(self) -> Vectors:
        """Of each sentence."""
        cells = self.stream.sentence[self.known.first], self.known.hashes
        shape = len(self.stream.text_of_sentence), len(self.lexicon.terms)
        has = sparse.csr_matrix((np.ones(len(cells[0]), np.float32), cells), shape)
        return np.asarray(has @ self.lexicon.subject)

    @cached_property
    def _context(self) -> Vectors:
        """For each sentence, the subject of the rest of its text; or its own, if it is alone."""
        whole = np.add.reduceat(self._subjects, np.flatnonzero(self.stream.is_title))
        return unit(whole[self.stream.text_of_sentence] - 0.99 * self._subjects)

    @cached_property
    def _rank(self) -> Indices:
        return np.argsort(np.argsort(-self.lexicon.effect))

    @cached_property
    def _renown_rank(self) -> Indices:
        return np.argsort(np.argsort(-self.lexicon.renown))


def _repeats(text: Indices, item: Indices) -> Indices:
    """How often each item occurs in its text."""
    _, kind, counts = np.unique(text * 2**32 + item, return_inverse=True, return_counts=True)
    return counts[kind]
