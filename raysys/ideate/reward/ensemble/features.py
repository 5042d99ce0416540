"""What a penalty network is shown of each word, each sentence and each idea.

No feature names a word. Each says how a piece fits its place, or how much it adds to the score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from raysys.ideate.reward.ensemble.inputs import Embeddings, Words, means, totals
from raysys.ideate.reward.ensemble.lexicon import END, UNKNOWN, Lexicon, Tokens
from raysys.stats import Floats, Indices, Vectors, unit

_TOPIC_SIZE, _PAIRS_A_DIMENSION = 64, 20
_PRIOR_USES = 10
_NEIGHBOURS = (-2, -1, 1, 2)


@dataclass(frozen=True)
class Features:
    words: Vectors
    sentences: Vectors
    ideas: Vectors
    word_owner: Indices
    """The idea that each word is in."""
    sentence_owner: Indices


@dataclass(frozen=True)
class FieldStatistics:
    """What real pairs are like."""

    centre: Vectors
    whitening: Vectors
    """From a pair's vector, less the centre, to its topic: a few numbers of unit variance."""
    topics: Vectors
    """For each word, the mean topic of the pairs that use it."""
    word_standing: Vectors
    """For each word, their mean standing."""
    fillers: Vectors
    """The directions of boasts and of platitudes."""

    @classmethod
    def of(
        cls, uses: sparse.csr_matrix, vectors: Vectors, standing: Floats, fillers: Sequence[Vectors]
    ) -> Self:
        """`uses` marks each pair's words."""
        centre, size = vectors.mean(axis=0), min(_TOPIC_SIZE, len(vectors) // _PAIRS_A_DIMENSION)
        variances, axes = np.linalg.eigh(np.cov(vectors.T))
        whitening = (axes / np.sqrt(np.maximum(variances, 1e-6)))[:, -max(size, 1) :]
        counts = np.asarray(uses.sum(axis=0)).ravel() + _PRIOR_USES
        return cls(
            centre,
            whitening.astype(np.float32),
            (uses.T @ ((vectors - centre) @ whitening) / counts[:, None]).astype(np.float32),
            (uses.T @ (standing - standing.mean()) / counts).astype(np.float32),
            unit([own.mean(axis=0) - centre for own in fillers]),
        )

    def topic_fit(self, words: Indices, owner: Indices, vectors: Vectors) -> Floats:
        """The log of how much likelier each word is for its owner's topic, if topics are normal."""
        own, topics = self.topics[words], (vectors - self.centre) @ self.whitening
        return np.asarray(np.einsum("wt,wt->w", own, topics[owner] - own / 2))


@dataclass(frozen=True)
class RegressionScores:
    terms: Floats
    """For each word of the lexicon, and then each word pair."""
    sentences: Floats
    """How far each sentence's vector scores above its whole idea's."""
    goals: Floats
    """For each pair's goal alone."""
    pairs: Floats


def features(
    words: Words,
    embedded: Embeddings,
    lexicon: Lexicon,
    field: FieldStatistics,
    scores: RegressionScores,
) -> Features:
    tokens, owner = words.sentences, embedded.owner[words.sentences.owner]
    own = [
        lexicon.rarity(tokens),
        lexicon.fluency(tokens),
        np.arcsinh(field.topic_fit(tokens.words, owner, embedded.pairs)),
        field.word_standing[tokens.words],
        tokens.words == END,
    ]
    seen = [*_repeats(tokens, owner, words.goals, 1), *_repeats(tokens, owner, words.goals, 3)]
    is_new = (1 - seen[0]) * (1 - seen[1])
    more = [
        np.arcsinh(field.topic_fit(tokens.words, owner, embedded.goals)),
        scores.terms[tokens.words] * is_new,
        np.where(tokens.pairs < 0, 0, scores.terms[len(lexicon.words) + tokens.pairs]),
        tokens.words == UNKNOWN,
    ]
    alone = _columns([*own, *seen, *more])
    around = [_shifted(alone[:, : len(own)], owner, step) for step in _NEIGHBOURS]

    goals, ideas, sentences = (
        unit(vectors - field.centre)
        for vectors in (embedded.goals, embedded.ideas, embedded.sentences)
    )
    others = unit(totals(sentences, embedded.owner)[embedded.owner] - sentences)
    of_sentence = [
        _dot(sentences, goals[embedded.owner]),
        _dot(sentences, others),
        np.bincount(embedded.owner)[embedded.owner] == 1,
        embedded.sentences @ field.centre,
        *(field.fillers @ sentences.T),
        scores.sentences,
        np.log(np.bincount(tokens.owner)),
        *means(alone, tokens.owner).T,
    ]
    of_idea = [
        _dot(goals, ideas),
        _dot(embedded.goals, embedded.ideas),
        scores.goals,
        scores.pairs - scores.goals,
        np.log(np.bincount(owner)),
        np.log(np.bincount(words.goals.owner)),
    ]
    of_word = np.hstack([alone, *around])
    return Features(of_word, _columns(of_sentence), _columns(of_idea), owner, embedded.owner)


def _repeats(tokens: Tokens, owner: Indices, goals: Tokens, length: int) -> list[Floats]:
    """Whether the phrase that ends at each word is in the goal, and is earlier in the idea."""
    own, of_goal = _phrases(tokens.words, owner, length), _phrases(goals.words, goals.owner, length)
    again, known = np.ones(len(own)), np.where(tokens.words > UNKNOWN, 1.0, 0.0)
    again[np.unique(own, return_index=True)[1]] = 0
    return [np.isin(own, of_goal) * known, again * known]


def _phrases(words: Indices, owner: Indices, length: int) -> Indices:
    """A hash of the owner and the last `length` words."""
    keys = owner.astype(np.uint64)
    for back in range(length):
        earlier = _shifted(words[:, None], owner, -back)[:, 0].astype(np.uint64)
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + earlier
    return keys


def _shifted(rows: Floats | Indices, owner: Indices, step: int) -> Floats:
    """The row `step` places on, or zeros where that is another owner's."""
    places = np.arange(len(owner)) + step
    inside = places.clip(0, len(owner) - 1)
    return np.asarray(rows[inside] * ((places == inside) & (owner[inside] == owner))[:, None])


def _columns(columns: Sequence[Floats]) -> Vectors:
    return np.stack(columns, axis=1, dtype=np.float32)


def _dot(first: Vectors, second: Vectors) -> Floats:
    return np.asarray(np.einsum("nd,nd->n", first, second))
