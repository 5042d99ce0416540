"""The reward model's features: words, and vectors for what words miss. They read every pair."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import pyarrow as pa

from raysys.ideate.reward.details import require_files
from raysys.ideate.reward.vectors import VECTORS, VectorWeights
from raysys.ideate.reward.words import WORDS, WordWeights
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Folder

_GAIN_A_YEAR = 0.04  # in rank score: papers that are like later ones are cited more
_LEFT_TO_WORDS = 0.6  # the share of their score that the vectors need not explain
_WORDS, _VECTORS = 0.75, 0.6


@dataclass(frozen=True)
class Features:
    words: WordWeights
    vectors: VectorWeights | None

    @classmethod
    def fit(cls, pairs: pa.Table, vectors: Vectors | None) -> tuple[Self, Floats]:
        """Fits the rank score. Also returns each pair's score, for the network to improve on."""
        years = pairs["year"].to_numpy()
        target = pairs["rank_score"].to_numpy() + _GAIN_A_YEAR * (years - years.max())
        words, by_words = WordWeights.fit(pairs, target)
        if vectors is None:
            return cls(words, None), by_words
        left = target - _LEFT_TO_WORDS * by_words
        fitted = VectorWeights.fit(vectors, left, pairs["weight"].to_numpy())
        return cls(words, fitted), _blended(by_words, fitted.scores(vectors))

    def scores(self, goals: Sequence[str], ideas: Sequence[str], vectors: Vectors) -> Floats:
        by_words = self.words.scores(goals, ideas)
        if self.vectors is None:
            return by_words
        return _blended(by_words, self.vectors.scores(vectors))

    @classmethod
    def read(cls, model: Folder, has_vectors: bool) -> Self:
        require_files(model, WORDS, *[VECTORS] * has_vectors)
        vectors = VectorWeights(**model.read_tensors(VECTORS)) if has_vectors else None
        return cls(WordWeights(**model.read_tensors(WORDS)), vectors)

    def write(self, model: Folder) -> None:
        model.write_tensors(WORDS, asdict(self.words))
        if self.vectors:
            model.write_tensors(VECTORS, asdict(self.vectors))


def _blended(by_words: Floats, by_vectors: Floats) -> Floats:
    return _WORDS * by_words + _VECTORS * by_vectors
