"""Scoring (goal, idea) pairs with a stored reward model. It starts no Ray and writes nothing."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysys.corpus.pairs import Pair
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.reward.files import DETAILS
from raysys.ideate.reward.loading import load_predictor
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
    def __init__(self, model: Folder) -> None:
        device = best_device()
        self._predictor = load_predictor(model, device, MICRO_BATCH_TOKENS[device])
        self._details = json.loads(model.read(DETAILS))
        self.notices = audit_notices(model)

    def cautious(self, goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        """Rewards by the least favourable member, which are harder to raise by a trick."""
        return self._rewards(ordinal.chance_above(self._predictor.predict(goals, ideas).cautious))

    def _rewards(self, above: Floats) -> Floats:
        return ordinal.reward(above, self._details["settings"]["discrete"], self._details["cuts"])

    def score(self, pairs: Sequence[Pair]) -> list[RewardScore]:
        if len(pairs) <= _BATCH:
            return self._score(pairs, 0)
        scores: list[RewardScore] = []
        with progress("Scoring", len(pairs)) as advance:
            for start in range(0, len(pairs), _BATCH):
                scores += self._score(pairs[start : start + _BATCH], start)
                advance(len(scores) - start)
        return scores

    def _score(self, pairs: Sequence[Pair], before: int) -> list[RewardScore]:
        goals, ideas = [pair.goal for pair in pairs], [pair.idea for pair in pairs]
        found = self._predictor.predict(goals, ideas)
        above = ordinal.chance_above(found.logits)
        rewards, cuts = self._rewards(above), self._details["cuts"]
        labels, probabilities = ordinal.predicted_class(above, cuts), ordinal.probabilities(above)
        percentiles = np.interp(
            ordinal.expected_class(above), self._details["reference"], range(101)
        )
        return [
            RewardScore(
                id=pair.id or str(before + place + 1),
                reward=round(float(rewards[place]), 6),
                probabilities=probabilities[place].round(6).tolist(),
                label=int(labels[place]),
                impact=CLASSES[labels[place]],
                percentile=round(float(percentiles[place]), 1),
                note=f"It was cut to {most:,} tokens." if (most := found.cut[place]) else None,
            )
            for place, pair in enumerate(pairs)
        ]
