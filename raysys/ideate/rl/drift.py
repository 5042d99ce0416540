"""A drift of the whole policy: towards stock words, another length or less variety.

No one rollout shows such a drift, so the guards read the recent rollouts together.
"""

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from raysys.config.alignment import RewardWeights
from raysys.ideate.later.later_work import Ideas, cut_to, equal_lengths
from raysys.ideate.rl.guards import distinct_share, phrases
from raysys.ideate.rl.rewards import Scored

RECENT = 128
_LEAST = 32
_SLACK = 0.05
_LENGTH_GAIN = 20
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
        charges = {}
        if self._weights.stock_words and self._usual:
            charges["stock_words"] = self._for_stock_words(ideas)
        if self._weights.length and self._words:
            charges["length"] = self._for_length(ideas, self._words)
        is_known = len(self._recent) >= _LEAST
        self._recent.extend(ideas)
        guarded = []
        for number, scored in enumerate(groups):
            parts, total = dict(scored.parts), np.array(scored.total)
            for name, values in charges.items():
                penalties = -np.clip(values, 0, is_known * 1.0).reshape(len(groups), -1)[number]
                parts[name] = penalties.tolist()
                total = total + getattr(self._weights, name) * penalties
            guarded.append(replace(scored, parts=parts, total=total.tolist()))
        return guarded

    def _for_stock_words(self, ideas: Sequence[str]) -> list[float]:
        """Sums, over an idea's words, how much more often the policy uses each than people do."""
        excess = {
            word: max(count / len(self._recent) - self._usual.get(word, 0) - _SLACK, 0)
            for word, count in word_uses(self._recent).items()
        }
        return [sum(excess.get(word, 0) for word in sorted(word_uses([idea]))) for idea in ideas]

    def _for_length(self, ideas: Sequence[str], usual: float) -> list[float]:
        """While the policy writes at more length, the longer ideas pay; at less, the shorter."""

        def log_ratio(texts: Collection[str]) -> float:
            return math.log(
                max(sum(len(text.split()) for text in texts), 1) / max(len(texts), 1) / usual
            )

        drift = log_ratio(self._recent)
        excess = math.copysign(max(abs(drift) - _SLACK, 0), drift)
        return [_LENGTH_GAIN * excess * log_ratio([idea]) for idea in ideas]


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
