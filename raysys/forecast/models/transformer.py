"""A baseline: a Transformer encoder from the text vector, spread into tokens, to the raw weight."""

from functools import partial

from torch import Tensor, nn

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.models.networks import outputs, regress
from raysys.stats import Floats
from raysys.workspace.folder import Tensors

_TOKENS, _WIDTH, _HEADS, _LAYERS = 6, 48, 4, 2


class Encoder(nn.Module):
    """Each token has its own projection and bias, which also serves as its position."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.tokens = nn.Linear(size, _TOKENS * _WIDTH)
        layers = [
            nn.TransformerEncoderLayer(_WIDTH, _HEADS, 2 * _WIDTH, 0.0, "gelu", batch_first=True)
            for _ in range(_LAYERS)
        ]
        self.layers, self.head = nn.Sequential(*layers), nn.Linear(_WIDTH, 1)

    def forward(self, vectors: Tensor) -> Tensor:
        tokens = self.layers(self.tokens(vectors).unflatten(1, (_TOKENS, _WIDTH)))
        weight: Tensor = self.head(tokens.mean(dim=1))
        return weight


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    build = partial(Encoder, history.vectors.shape[1])
    return regress(build, history.vectors.__getitem__, history.weight, settings.networks, seed)


def predict(model: Tensors, papers: Papers) -> Floats:
    build = partial(Encoder, papers.vectors.shape[1])
    return outputs(build, model, papers.vectors.__getitem__, len(papers.vectors))
