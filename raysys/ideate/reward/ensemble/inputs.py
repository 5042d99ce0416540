"""Pairs as the ensemble reads them: the goal whole, and the idea sentence by sentence."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.text import split_sentences
from raysys.forecast.embeddings.encoder import Encoder
from raysys.ideate.reward.ensemble.lexicon import Lexicon
from raysys.stats import Floats, Indices, unit


class Texts:
    def __init__(self, goals: Sequence[str], ideas: Sequence[str]) -> None:
        split = pa.array(split_sentences(idea) or [""] for idea in ideas)
        self.goals = pa.array(goals, pa.large_string())
        self.sentences = split.flatten().cast(pa.large_string())
        self.owner: Indices = split.value_parent_indices().to_numpy()
        """The pair that each sentence is in. An empty idea has one empty sentence."""

    def pieces(self) -> pa.Array:
        return pa.concat_arrays([self.goals, self.sentences])


class Words:
    def __init__(self, texts: Texts, lexicon: Lexicon) -> None:
        count = len(texts.goals)
        self.goals, self.sentences = lexicon.tokens(texts.goals), lexicon.tokens(texts.sentences)
        self.goal_terms = lexicon.terms(self.goals, np.arange(count), count)
        self.terms = self.goal_terms.maximum(lexicon.terms(self.sentences, texts.owner, count))


class Embeddings:
    def __init__(self, texts: Texts, encoder: Encoder) -> None:
        """A text that occurs more than once is encoded once."""
        coded = texts.pieces().dictionary_encode()
        vectors = encoder.encode(coded.dictionary.to_pylist())[coded.indices.to_numpy()]
        self.goals, self.sentences = vectors[: len(texts.goals)], vectors[len(texts.goals) :]
        self.owner = texts.owner
        self.ideas = unit(totals(self.sentences, self.owner))
        self.pairs = unit(self.goals + self.ideas)


def totals(rows: Floats, owner: Indices) -> Floats:
    """Sums each owner's rows. Owners are in order, and each has a row."""
    return np.asarray(np.add.reduceat(rows, np.flatnonzero(np.diff(owner, prepend=-1))))
