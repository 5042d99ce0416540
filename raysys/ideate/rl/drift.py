"""A drift of the whole policy: towards stock words, another length or less variety.

No one rollout shows such a drift, so the guards read the recent rollouts together.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from raysys.config.alignment import RewardWeights
from raysys.ideate.later.later_work import Ideas, cut_to, equal_lengths
from raysys.ideate.rl.guards import distinct_share, phrases
from raysys.ideate.rl.rewards import Scored
from raysys.stats import Floats

RECENT = 128
_LEAST = 32
_SLACK, _GOALS_OF_SLACK = 0.05, 2  # a goal's own words are in all of its group
_LENGTH_GAIN, _LEAST_SPREAD = 5, 0.05
_MOST_LENGTH_CHANGE, _MOST_VARIETY_LOST = 0.2, 0.1


def word_uses(ideas: Iterable[str]) -> Counter[str]:
    """How many of the ideas have each word."""
    return Counter(word for idea in ideas for (word,) in set(phrases(idea, 1)))


class DriftGuard:
    def __init__(
        self,
        real: Sequence[str],
        words: float | None,
        weights: RewardWeights,
        earlier: Iterable[str] = (),
    ) -> None:
        """`real` are the papers' ideas, `words` is SFT's mean length, if that is known, and
        `earlier` are the rollouts before a checkpoint."""
        self._usual = {word: uses / len(real) for word, uses in word_uses(real).items()}
        self._words, self._weights, self._recent = words, weights, deque(earlier, RECENT)

    def apply(self, groups: Sequence[Scored]) -> list[Scored]:
        """Charges each idea its part in the drift, and then counts it as recent."""
        ideas = [rollout.idea for scored in groups for rollout in scored.group.rollouts]
        totals, parts = np.array([scored.total for scored in groups]), {}
        if self._weights.stock_words and self._usual:
            parts["stock_words"] = self._for_stock_words(ideas, totals.shape[1]).reshape(
                totals.shape
            )
            totals = totals + self._weights.stock_words * parts["stock_words"]
        if self._weights.length and self._words:
            parts["length"] = self._for_length(ideas, totals, self._words)
            totals = totals + self._weights.length * parts["length"]
        self._recent.extend(ideas)
        return [
            replace(
                scored,
                parts=scored.parts | {name: part[n].tolist() for name, part in parts.items()},
                total=totals[n].tolist(),
            )
            for n, scored in enumerate(groups)
        ]

    def _for_stock_words(self, ideas: Sequence[str], group: int) -> Floats:
        """Sums, over an idea's words, how much more often the policy uses each than people do."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        excess = {
            word: (count - _GOALS_OF_SLACK * group) / len(self._recent) - self._usual.get(word, 0)
            for word, count in word_uses(self._recent).items()
            if len(self._recent) >= _LEAST and word not in ENGLISH_STOP_WORDS
        }
        charges = [
            sum(max(excess.get(word, 0) - _SLACK, 0) for word in sorted(word_uses([idea])))
            for idea in ideas
        ]
        return np.asarray(-np.minimum(charges, 1.0))

    def _for_length(self, ideas: Sequence[str], totals: Floats, usual: float) -> Floats:
        """Takes back what length earned in these groups, and leans against any drift in it.

        It sums to zero in each group. The drift is that of earlier steps, so it is met late.
        """
        lengths = np.log([max(len(idea.split()), 1) for idea in ideas]).reshape(totals.shape)
        lengths -= lengths.mean(axis=1, keepdims=True)
        earned = (lengths * totals).sum() / max((lengths**2).sum(), _LEAST_SPREAD)
        drift = 0.0
        if len(self._recent) >= _LEAST:
            words = max(len(" ".join(self._recent).split()), 1) / len(self._recent)
            drift = math.log(words / usual)
        return np.asarray(-(earned / self._weights.length + _LENGTH_GAIN * drift) * lengths)


def variety(ideas: Ideas) -> dict[str, float]:
    """The share of each source's word pairs that are distinct, over all goals, at one length."""
    equal = cut_to(ideas, equal_lengths(ideas))
    return {name: distinct_share(list(filter(None, texts)), 2) for name, texts in equal.items()}


def drifts(sft: Sequence[str], rl: Sequence[str]) -> list[str]:
    """Says how RL's ideas have strayed in form from SFT's, for the same goals."""
    before, after = (max(len(" ".join(ideas).split()), 1) for ideas in (sft, rl))
    shares, faults = variety({"sft": sft, "rl": rl}), []
    if abs(change := after / before - 1) > _MOST_LENGTH_CHANGE:
        faults.append(f"they are {abs(change):.0%} {'longer' if change > 0 else 'shorter'}")
    if (lost := 1 - shares["rl"] / shares["sft"]) > _MOST_VARIETY_LOST:
        faults.append(f"they are {lost:.0%} less varied")
    return faults
