"""The guard against stock words: those that the policy writes for more goals than people do.

A learnt reward pays for some words whatever the idea, and no one rollout shows that. This guard
reads the recent rollouts together, so it needs no list of words.
"""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from raysys.ideate.rl.guards import phrases
from raysys.ideate.rl.rewards import Scored

NAME = "stock_words"
RECENT = 128
_LEAST = 32
_SLACK = 0.05


def word_uses(ideas: Iterable[str]) -> Counter[str]:
    """How many of the ideas have each word."""
    return Counter(word for idea in ideas for (word,) in set(phrases(idea, 1)))


class StockWordGuard:
    def __init__(self, real: Sequence[str], weight: float, earlier: Iterable[str] = ()) -> None:
        """`real` are the papers' ideas, and `earlier` the rollouts before a checkpoint."""
        self._usual = {word: uses / len(real) for word, uses in word_uses(real).items()}
        self._weight, self._recent = weight, deque(earlier, RECENT)

    def apply(self, groups: Sequence[Scored]) -> list[Scored]:
        """Charges each idea the excess share of its words, and then counts it as recent."""
        uses = word_uses(self._recent) if len(self._recent) >= _LEAST else {}
        excess = {
            word: max(count / len(self._recent) - self._usual.get(word, 0) - _SLACK, 0)
            for word, count in uses.items()
        }
        guarded = []
        for scored in groups:
            ideas = [rollout.idea for rollout in scored.group.rollouts]
            charges = [sum(excess.get(w, 0) for w in sorted(word_uses([i]))) for i in ideas]
            penalties = [-min(charge, 1.0) for charge in charges]
            total = [a + self._weight * b for a, b in zip(scored.total, penalties, strict=True)]
            guarded.append(replace(scored, parts=scored.parts | {NAME: penalties}, total=total))
            self._recent.extend(ideas)
        return guarded
