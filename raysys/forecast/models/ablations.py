"""FAME without one of its losses, or on another graph (the paper's appendix D)."""

from dataclasses import dataclass, replace

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.models import fame
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

RANDOM_INSPIRATIONS = 8


@dataclass(frozen=True)
class Ablated:
    name: str

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        if self.name == "full-graph":
            history = replace(history, edges=history.citations())
        elif self.name == "random-graph":
            history = replace(history, edges=random_edges(history.days, seed))
        else:
            options = settings.fame.model_copy(update={f"{self.name[3:]}_weight": 0.0})
            settings = settings.model_copy(update={"fame": options})
        return fame.fit(history, settings, seed)

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        return fame.predict(model, papers)


def random_edges(days: Floats, seed: int) -> Indices:
    """Joins each paper to eight different earlier ones, or to all if there are fewer."""
    order, draw = np.argsort(days, kind="stable"), np.random.default_rng(seed)
    earlier = days[order].searchsorted(days)
    sizes = np.minimum(earlier, RANDOM_INSPIRATIONS)
    chosen = [draw.choice(n, size, replace=False) for n, size in zip(earlier, sizes, strict=True)]
    return np.stack([order[np.concatenate(chosen)], np.repeat(np.arange(len(days)), sizes)])
