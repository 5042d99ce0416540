"""How the reward model's two heads and its word features make one set of CORN's logits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from raysys.config.ideation import RewardSettings
from raysys.records import Record
from raysys.stats import Floats

if TYPE_CHECKING:
    from raysys.ideate.reward.words import WordWeights

_SURROUNDINGS = 3  # tokens
_DOUBTFUL, _LIKELY = (0.14, 0.5), 0.2
_ON_GOAL, _OFF_GOAL = 0.35, 0.1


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
    def without_filler(self) -> str:
        if not self.ends:
            return ""
        smooth = np.convolve(self.chances, np.ones(_SURROUNDINGS) / _SURROUNDINGS)[1:-1]
        # A head that has had few examples doubts every token a little.
        doubtful = np.clip(2 * np.median(self.chances), *_DOUBTFUL)
        words = list(re.finditer(r"\S+", self.idea))
        tokens = np.searchsorted(self.ends, [word.start() for word in words]).clip(
            max=len(smooth) - 1
        )
        return " ".join(
            word[0] for word, chance in zip(words, smooth[tokens], strict=True) if chance < doubtful
        )


class Shaping(Record):
    """The weight of each part in every logit."""

    head: float
    words: float
    substance: float = 0
    filler: float = 0
    off_goal: float = 0

    @classmethod
    def of_settings(cls, settings: RewardSettings) -> Self:
        """What a small network adds to the words holds badly on later papers, so it is shrunk."""
        guards = (
            {"substance": 0.15, "filler": -0.15, "off_goal": 0.7} if settings.altered_share else {}
        )
        return cls(head=0.15 if settings.word_weight else 1, words=settings.word_weight, **guards)

    def logits(
        self,
        head: Floats,
        words: "WordWeights",
        goals: Sequence[str],
        readings: Sequence[Reading],
        similarity: Floats,
    ) -> Floats:
        """`similarity` is the cosine of each goal and its idea."""
        ideas = [reading.idea for reading in readings]
        by_words = words.scores(goals, ideas)
        if self.filler:  # the words of filler can lower the score, and never raise it
            by_words = np.minimum(
                by_words, words.scores(goals, [reading.without_filler for reading in readings])
            )
        shift = (
            self.words * by_words
            + self.substance * np.array([reading.substance for reading in readings])
            + self.filler * np.array([reading.filler for reading in readings])
            + self.off_goal * off_goal(similarity)
        )
        return np.asarray(self.head * head + shift[:, None])


def off_goal(similarity: Floats) -> Floats:
    """A penalty from 0 to -1, for the cosine of a goal and an idea under all-MiniLM-L6-v2."""
    return np.asarray(np.interp(similarity, [_OFF_GOAL, _ON_GOAL], [-1, 0]))
