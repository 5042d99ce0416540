"""A stored ensemble. Each member is a regression, less the penalties of a network."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from raysys.forecast.embeddings.encoder import load_encoder
from raysys.ideate.reward.details import RewardDetails, require_files
from raysys.ideate.reward.ensemble.backbone import Backbone, FieldStatistics, Reading
from raysys.ideate.reward.ensemble.inputs import totals
from raysys.ideate.reward.ensemble.lexicon import Lexicon
from raysys.ideate.reward.ensemble.regression import Regression
from raysys.stats import Floats
from raysys.workspace.folder import Folder, Tensors

_WEIGHTS, _WORDS = "ensemble.safetensors", "words.parquet"
_BATCH = 512
_NO_IDEA = 4.0  # the penalty, in standard deviations of the rank score


class StoredEnsemble:
    def __init__(self, model: Folder, device: str) -> None:
        require_files(model, _WEIGHTS, _WORDS)
        details, parts = RewardDetails.read(model), defaultdict[str, Tensors](dict)
        for key, array in model.read_tensors(_WEIGHTS).items():
            part, _, name = key.partition("/")
            parts[part][name] = array
        lexicon = Lexicon(model.read_table(_WORDS)["word"].combine_chunks(), **parts["lexicon"])
        regression, field = Regression(**parts["regression"]), FieldStatistics(**parts["field"])
        self._backbone = Backbone(lexicon, regression, field)
        self._networks = [parts[f"network{n}"] for n in range(regression.term_weights.shape[1])]
        self._encoder = load_encoder(details.settings.model, details.runtime, device)

    def predict(self, goals: Sequence[str], ideas: Sequence[str]) -> tuple[Floats, list[int]]:
        """Returns the members' mean score, of shape (pairs, 1), and zeros, since no pair is cut."""
        batches = []
        for start in range(0, len(goals), _BATCH):
            rows = slice(start, start + _BATCH)
            reading = self._backbone.read(goals[rows], ideas[rows], self._encoder)
            penalties = np.stack([_penalty(network, reading) for network in self._networks], 1)
            is_empty = [[not any(map(str.isalnum, idea))] for idea in ideas[rows]]
            batches.append(
                np.where(is_empty, reading.goal_scores - _NO_IDEA, reading.scores - penalties)
            )
        return np.concatenate(batches).mean(axis=1, keepdims=True), [0] * len(goals)


def _penalty(network: Tensors, reading: Reading) -> Floats:
    """Sums the penalties of an idea's words, of its sentences and of the whole."""
    total = np.zeros(len(reading.scores))
    for kind, owner in reading.owners.items():
        rows = (reading.features[kind] - network[f"{kind}.mean"]) / network[f"{kind}.spread"]
        hidden = rows @ network[f"{kind}.hidden.weight"].T + network[f"{kind}.hidden.bias"]
        out = np.maximum(hidden, 0) @ network[f"{kind}.out.weight"][0] + network[f"{kind}.out.bias"]
        total += totals(np.logaddexp(0, out), owner)
    return total
