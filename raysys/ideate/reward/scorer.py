"""Scores (goal, idea) pairs with a stored reward model. It starts no Ray and writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysys.corpus.pairs import Pair
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.reward.details import RewardDetails
from raysys.runtime.models import best_device
from raysys.runtime.progress import progress
from raysys.stats import Floats
from raysys.workspace.folder import Folder

_BATCH = 256
MICRO_BATCH_TOKENS = {"cpu": 512, "cuda": 2048}


@dataclass(frozen=True)
class RewardScore:
    id: str
    reward: float
    """From 0 to 5."""
    probabilities: list[float]
    """Of the five classes, lowest first."""
    label: int
    """The predicted class, from 0 to 4."""
    impact: str
    """Its name."""
    percentile: float
    """From 0 to 100, among the validation pairs, in which the classes were balanced."""
    note: str | None


class TrainedReward:
    def __init__(self, model: Folder, device: str | None = None, most_tokens: int = 0) -> None:
        """`most_tokens` bounds one forward pass of a network, and by default suits the device."""
        self._details, device = RewardDetails.read(model), device or best_device()
        self.notices = audit_notices(model)
        if self._details.method == "ensemble":
            from raysys.ideate.reward.ensemble.model import StoredEnsemble

            self._predict = StoredEnsemble(model, device).predict
        else:
            from raysys.ideate.reward.network import RewardNetwork

            most_tokens = most_tokens or MICRO_BATCH_TOKENS[device]
            self._predict = RewardNetwork.load(model, device, most_tokens).predict

    def chances(self, goals: Sequence[str], ideas: Sequence[str]) -> tuple[Floats, list[int]]:
        """Returns each pair's chances above each class, and the tokens it was cut to, or 0."""
        (logits, cut_to), scale = self._predict(goals, ideas), self._details.scale
        return ordinal.chance_above(scale.logits(logits) if scale else logits), cut_to

    def rewards(self, goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        above, _ = self.chances(goals, ideas)
        return self._details.rewards(above)

    def score(self, pairs: Sequence[Pair]) -> list[RewardScore]:
        scores: list[RewardScore] = []
        with progress("Scoring", len(pairs), quiet=len(pairs) <= _BATCH) as advance:
            for start in range(0, len(pairs), _BATCH):
                scores += self._score(pairs[start : start + _BATCH], start)
                advance(len(scores) - start)
        return scores

    def _score(self, pairs: Sequence[Pair], before: int) -> list[RewardScore]:
        above, cut_to = self.chances([pair.goal for pair in pairs], [pair.idea for pair in pairs])
        rewards, probabilities = self._details.rewards(above), ordinal.probabilities(above)
        labels = ordinal.predicted_class(above, self._details.cuts)
        percentiles = np.interp(ordinal.expected_class(above), self._details.reference, range(101))
        return [
            RewardScore(
                id=pair.id or str(before + place + 1),
                reward=round(float(rewards[place]), 6),
                probabilities=probabilities[place].round(6).tolist(),
                label=int(labels[place]),
                impact=CLASSES[labels[place]],
                percentile=round(float(percentiles[place]), 1),
                note=f"It was cut to {cut_to[place]:,} tokens." if cut_to[place] else None,
            )
            for place, pair in enumerate(pairs)
        ]
