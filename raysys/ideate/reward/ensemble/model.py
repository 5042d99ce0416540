"""The ensemble, and its files. Each member is a regression, less the penalties of a network."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from raysys.forecast.embeddings.encoder import Encoder, load_encoder
from raysys.ideate.reward.details import RewardDetails, require_files
from raysys.ideate.reward.ensemble.backbone import Backbone, FieldStatistics, Reading
from raysys.ideate.reward.ensemble.lexicon import Lexicon
from raysys.ideate.reward.ensemble.regression import Regression
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Folder, Tensors

_WEIGHTS, _WORDS = "ensemble.safetensors", "words.parquet"
_BATCH = 512
_HIDDEN = 32
_FIRST_PENALTIES = {"word": 0.002, "sentence": 0.02, "idea": 0.05}
_NO_IDEA = 4.0  # the penalty, in standard deviations of the rank score


class Penalty(nn.Module):
    """Gives each row of features a penalty, which is never negative."""

    def __init__(self, example: Vectors, first: float) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(example.mean(axis=0)))
        self.spread = nn.Buffer(torch.tensor(example.std(axis=0) + 1e-2))
        self.hidden, self.out = nn.Linear(example.shape[1], _HIDDEN), nn.Linear(_HIDDEN, 1)
        nn.init.constant_(self.out.bias, np.log(first))

    def forward(self, rows: Vectors) -> Tensor:
        standard = (torch.tensor(rows) - self.mean) / self.spread
        return nn.functional.softplus(self.out(self.hidden(standard).relu()))[:, 0]


class PenaltyNetwork(nn.ModuleDict):
    """Sums the penalties of an idea's words, of its sentences and of the whole."""

    def __init__(self, example: Mapping[str, Vectors]) -> None:
        """Features are standardised as the `example`'s would be."""
        super().__init__({k: Penalty(example[k], first) for k, first in _FIRST_PENALTIES.items()})

    def forward(self, reading: Reading) -> Tensor:
        total = torch.zeros(len(reading.scores))
        for kind, owner in reading.owners.items():
            total = total.index_add(0, torch.tensor(owner), self[kind](reading.features[kind]))
        return total


@dataclass(frozen=True)
class Ensemble:
    backbone: Backbone
    networks: list[PenaltyNetwork]

    @torch.no_grad()
    def scores(self, goals: Sequence[str], ideas: Sequence[str], encoder: Encoder) -> Floats:
        """Returns rank scores of shape (pairs, members).

        Pairs with no idea score far lower, and in the order of their goals alone.
        """
        batches = []
        for start in range(0, len(goals), _BATCH):
            rows = slice(start, start + _BATCH)
            reading = self.backbone.read(goals[rows], ideas[rows], encoder)
            penalties = torch.stack([network(reading) for network in self.networks], 1).numpy()
            is_empty = [[not any(map(str.isalnum, idea))] for idea in ideas[rows]]
            batches.append(
                np.where(is_empty, reading.goal_scores - _NO_IDEA, reading.scores - penalties)
            )
        return np.concatenate(batches)

    def save(self, model: Folder) -> None:
        parts = asdict(self.backbone)
        model.write_table(_WORDS, pa.table({"word": parts["lexicon"].pop("words")}))
        parts |= {f"network{n}": network.state_dict() for n, network in enumerate(self.networks)}
        tensors = {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}
        model.write_tensors(_WEIGHTS, tensors)


class StoredEnsemble:
    def __init__(self, model: Folder, device: str) -> None:
        require_files(model, _WEIGHTS, _WORDS)
        details, parts = RewardDetails.read(model), defaultdict[str, Tensors](dict)
        for key, array in model.read_tensors(_WEIGHTS).items():
            part, _, name = key.partition("/")
            parts[part][name] = array
        lexicon = Lexicon(model.read_table(_WORDS)["word"].combine_chunks(), **parts["lexicon"])
        regression, field = Regression(**parts["regression"]), FieldStatistics(**parts["field"])
        members = range(regression.term_weights.shape[1])
        networks = [_restored(parts[f"network{member}"]) for member in members]
        self._ensemble = Ensemble(Backbone(lexicon, regression, field), networks)
        self._encoder = load_encoder(details.settings.model, details.runtime, device)
        assert details.scale is not None
        self._scale = details.scale

    def predict(self, goals: Sequence[str], ideas: Sequence[str]) -> tuple[Floats, list[int]]:
        """Returns logits of shape (pairs, members, 4), and zeros, since no pair is cut."""
        scores = self._ensemble.scores(goals, ideas, self._encoder)
        return self._scale.logits(scores), [0] * len(goals)


def _restored(stored: Tensors) -> PenaltyNetwork:
    network = PenaltyNetwork({kind: stored[f"{kind}.mean"][None] for kind in _FIRST_PENALTIES})
    network.load_state_dict({name: torch.tensor(array) for name, array in stored.items()})
    return network
