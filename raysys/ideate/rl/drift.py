"""Guards against a drift of the whole policy: towards stock words, or to another length.

No one rollout shows such a drift, so these guards read the recent rollouts together.
"""

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from raysys.config.alignment import RewardWeights
from raysys.ideate.rl.guards import phrases
from raysys.ideate.rl.rewards import Scored

RECENT = 128
_LEAST = 32
_SLACK = 0.05
_LENGTH_GAIN = 20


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
