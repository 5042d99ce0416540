"""Pairs as the ensemble reads them: the goal whole, and the idea sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from scipy import sparse

from raysys.corpus.clean.text import split_sentences
from raysys.forecast.embeddings.encoder import Encoder
from raysys.ideate.reward.ensemble.lexicon import Lexicon, Tokens
from raysys.stats import Floats, Indices, Vectors, unit


@dataclass(frozen=True)
class Texts:
    goals: pa.Array
    sentences: pa.Array
    owner: Indices
    """The pair that each sentence is in. An empty idea has one empty sentence."""

    @classmethod
    def of(cls, goals: Sequence[str], ideas: Sequence[str]) -> Self:
        split = pa.array(split_sentences(idea) or [""] for idea in ideas)
        owner = split.value_parent_indices().to_numpy()
        return cls(pa.array(goals, pa.large_string()), split.flatten().cast("large_string"), owner)

    def of_pairs(self, chosen: npt.NDArray[np.bool_]) -> pa.Array:
        """The goals and sentences of the chosen pairs."""
        return pa.concat_arrays(
            [self.goals.filter(chosen), self.sentences.filter(chosen[self.owner])]
        )


@dataclass(frozen=True)
class Words:
    goals: Tokens
    sentences: Tokens
    goal_terms: sparse.csr_matrix
    idea_terms: sparse.csr_matrix

    @classmethod
    def of(cls, texts: Texts, lexicon: Lexicon) -> Self:
        goals, sentences = lexicon.tokens(texts.goals), lexicon.tokens(texts.sentences)
        count = len(texts.goals)
        goal_terms = lexicon.terms(goals, np.arange(count), count)
        return cls(goals, sentences, goal_terms, lexicon.terms(sentences, texts.owner, count))

    @cached_property
    def terms(self) -> sparse.csr_matrix:
        return self.goal_terms.maximum(self.idea_terms)


@dataclass(frozen=True)
class Embeddings:
    goals: Vectors
    sentences: Vectors
    owner: Indices

    @classmethod
    def of(cls, texts: Texts, encoder: Encoder) -> Self:
        """A text that occurs more than once is encoded once."""
        coded = pa.concat_arrays([texts.goals, texts.sentences]).dictionary_encode()
        vectors = encoder.encode(coded.dictionary.to_pylist())[coded.indices.to_numpy()]
        return cls(vectors[: len(texts.goals)], vectors[len(texts.goals) :], texts.owner)

    def __getitem__(self, pairs: slice) -> "Embeddings":
        own = slice(*self.owner.searchsorted([pairs.start, pairs.stop]))
        return Embeddings(self.goals[pairs], self.sentences[own], self.owner[own] - pairs.start)

    @cached_property
    def ideas(self) -> Vectors:
        return unit(totals(self.sentences, self.owner))

    @cached_property
    def pairs(self) -> Vectors:
        return unit(self.goals + self.ideas)


def totals(rows: Floats, owner: Indices) -> Floats:
    """The sum of each owner's rows. Owners are in order, and each has a row."""
    return np.asarray(np.add.reduceat(rows, np.flatnonzero(np.diff(owner, prepend=-1))))


def means(rows: Floats, owner: Indices) -> Floats:
    return np.asarray(totals(rows, owner) / np.bincount(owner)[:, None])
