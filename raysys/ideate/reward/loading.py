"""A stored reward model of either method, as a function from pairs to CORN's logits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from raysys.ideate.reward.files import DETAILS, require_files
from raysys.ideate.reward.ordinal import Scale
from raysys.stats import Floats
from raysys.workspace.folder import Folder


@dataclass(frozen=True)
class Prediction:
    logits: Floats
    cautious: Floats
    """The logits of the ensemble's least favourable member. A single network has only its own."""
    cut: list[int]
    """The tokens that each pair was cut to, or 0 if all of it was read."""


class Predictor(Protocol):
    def predict(self, goals: Sequence[str], ideas: Sequence[str]) -> Prediction: ...


def load_predictor(model: Folder, device: str, most_tokens: int) -> Predictor:
    """`most_tokens` bounds one forward pass of a network."""
    require_files(model, DETAILS)
    if "scale" in json.loads(model.read(DETAILS)):
        return EnsemblePredictor(model, device)
    return NetworkPredictor(model, device, most_tokens)


class EnsemblePredictor:
    def __init__(self, model: Folder, device: str) -> None:
        from raysys.forecast.embeddings.encoder import load_encoder
        from raysys.ideate.reward.ensemble.model import WEIGHTS, WORDS, Ensemble

        require_files(model, WEIGHTS, WORDS)
        details = json.loads(model.read(DETAILS))
        self._ensemble, self._scale = Ensemble.load(model), Scale(**details["scale"])
        self._encoder = load_encoder(details["settings"]["model"], details["runtime"], device)

    def predict(self, goals: Sequence[str], ideas: Sequence[str]) -> Prediction:
        scores = self._ensemble.scores(goals, ideas, self._encoder)
        mean, least = (self._scale.logits(side(scores, axis=1)) for side in (np.mean, np.min))
        return Prediction(mean, least, [0] * len(goals))


class NetworkPredictor:
    def __init__(self, model: Folder, device: str, most_tokens: int) -> None:
        from raysys.ideate.reward.network import RewardNetwork

        with model.on_disk() as folder:
            self._network, self._most_tokens = RewardNetwork.load(folder, device), most_tokens

    def predict(self, goals: Sequence[str], ideas: Sequence[str]) -> Prediction:
        logits, encoder = (
            self._network.logits(goals, ideas, self._most_tokens),
            self._network.encoder,
        )
        cut = [encoder.most * is_cut for is_cut in encoder.encode(goals, ideas)[1]]
        return Prediction(logits, logits, cut)
