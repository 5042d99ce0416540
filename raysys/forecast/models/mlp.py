"""A baseline: a multilayer perceptron from the text vector to the raw weight."""

from functools import partial

from torch import nn

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.models.networks import outputs, regress
from raysys.stats import Floats
from raysys.workspace.folder import Tensors


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    build = partial(_network, history.vectors.shape[1])
    return regress(build, history.vectors.__getitem__, history.weight, settings.networks, seed)


def predict(model: Tensors, papers: Papers) -> Floats:
    build = partial(_network, papers.vectors.shape[1])
    return outputs(build, model, papers.vectors.__getitem__, len(papers.vectors))


def _network(size: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(size, 256), nn.GELU(), nn.Linear(256, 64), nn.GELU(), nn.Linear(64, 1)
    )
