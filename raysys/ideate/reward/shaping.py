"""How the reward model's two heads and its features make one set of CORN's logits."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from raysys.config.ideation import RewardSettings
from raysys.corpus.clean.text import split_sentences
from raysys.ideate.data.sentences import is_claim
from raysys.records import Record
from raysys.stats import Floats

_SURROUNDINGS = 3  # tokens
_LIKELY, _SURE, _PEAK_POWER = 0.2, 0.5, 8
_ON_GOAL, _OFF_GOAL = 0.35, 0.1
_GUARDS = {"substance": 0.15, "peak": -0.25, "stuffing": -0.35, "off_goal": 0.6, "least_doubt": 0.4}

Measure = Callable[[list[str]], tuple[Floats, Floats]]
"""From ideas to their scores by the features, and their cosines with their goals."""


@dataclass(frozen=True)
class Reading:
    """What the filler head made of one idea."""

    idea: str
    ends: Sequence[int]
    """The place in the idea of each token's last character."""
    chances: Floats
    """That each token is filler."""

    @property
    def substance(self) -> float:
        """The log of the number of tokens that are not filler."""
        return float(np.log1p((1 - self.chances).sum()))

    @property
    def filler(self) -> float:
        """The log of the number of tokens that are, leaving out slight doubts."""
        return float(np.log1p(np.maximum(self.chances - _LIKELY, 0).sum()))

    @property
    def peak(self) -> float:
        """Near 1 if any token is surely filler, and near 0 for the doubts that real ideas raise."""
        return float(self.chances.max(initial=0) ** _PEAK_POWER)

    def with_claims_as_filler(self) -> Self:
        chances, end = self.chances.copy(), 0
        for sentence in split_sentences(self.idea):
            start = max(self.idea.find(sentence, end), end)
            end = start + len(sentence)
            if is_claim(sentence):
                chances[slice(*np.searchsorted(self.ends, [start, end]))] = 1
        return replace(self, chances=chances)

    def without_filler(self, least: float) -> str:
        """A word needs at least this chance of being filler to be left out."""
        if not self.ends:
            return ""
        smooth = np.convolve(self.chances, np.ones(_SURROUNDINGS) / _SURROUNDINGS)[1:-1]
        # A head that has had few examples doubts every token a little.
        doubtful = np.clip(2 * np.median(self.chances), least, _SURE)
        words = list(re.finditer(r"\S+", self.idea))
        tokens = np.searchsorted(self.ends, [word.start() for word in words]).clip(
            max=len(smooth) - 1
        )
        return " ".join(
            word[0] for word, chance in zip(words, smooth[tokens], strict=True) if chance < doubtful
        )


class Shaping(Record):
    """The weight of each part in every logit. A stored model keeps those that it was made with."""

    head: float
    words: float
    substance: float = 0
    filler: float = 0
    peak: float = 0
    stuffing: float = 0
    off_goal: float = 0
    least_doubt: float = 0.14
    has_vectors: bool = False

    @classmethod
    def of_settings(cls, settings: RewardSettings) -> Self:
        weight, guards = settings.word_weight, _GUARDS if settings.altered_share else {}
        head = settings.head_weight if weight else 1
        return cls(head=head, words=weight, has_vectors=weight > 0, **guards)

    def logits(
        self,
        head: Floats,
        readings: Sequence[Reading],
        measured: Measure,
        stuffing: Callable[[str], float],
    ) -> Floats:
        if self.peak:
            readings = [reading.with_claims_as_filler() for reading in readings]
        score, similarity = measured([reading.idea for reading in readings])
        if self.filler or self.peak:  # filler can lower the features' score, and never raise it
            kept = [reading.without_filler(self.least_doubt) for reading in readings]
            score = np.minimum(score, measured(kept)[0])
        shift = self.words * score + self.off_goal * off_goal(similarity)
        for place, reading in enumerate(readings):
            shift[place] += (
                self.substance * reading.substance
                + self.filler * reading.filler
                + self.peak * reading.peak
                + (self.stuffing and self.stuffing * stuffing(reading.idea))
            )
        return np.asarray(self.head * head + shift[:, None])


def off_goal(similarity: Floats) -> Floats:
    """A penalty from 0 to -1, for the cosine of a goal and an idea under all-MiniLM-L6-v2."""
    return np.asarray(np.interp(similarity, [_OFF_GOAL, _ON_GOAL], [-1, 0]))
