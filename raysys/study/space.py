"""The settings of FAME that a sweep tries."""

from collections.abc import Collection
from typing import Any

import numpy as np

from raysys.config.forecasting import FameSettings

WEIGHTS = ("spine_weight", "inspiration_weight", "vanguard_weight")
CHOICES: dict[str, tuple[Any, ...]] = {
    "topics": (1, 2, 4, 8),
    "neighbourhood": (0.02, 0.05, 0.1, 0.2),
    "half_life_years": (1.5, 3.0, 6.0, None),
    "time_turn": (0.05, 0.1, 0.25, 0.5),
    "dropout": (0.2, 0.4, 0.55, 0.7),
    "learning_rate": (3e-4, 5e-4, 1e-3, 2e-3),
    "weight_decay": (0.0, 3.0, 8.0),
    "steps": (200, 300, 450),
    "base_margin": (0.0, 0.25, 0.5),
    "align_margin": (0.0, 0.25, 0.5),
    "latent_dim": (32, 64, 128),
}

_CHANGE = 0.5
_LEAST_WEIGHT = 0.02


def simplex(start: FameSettings, divisions: int) -> list[FameSettings]:
    """The start, then a grid of loss weights that sum to one. None is zero: that is an ablation."""
    steps = range(divisions + 1) if divisions else ()
    grid = [(a, b, divisions - a - b) for a in steps for b in steps if a + b <= divisions]
    points = (_LEAST_WEIGHT + (1 - 3 * _LEAST_WEIGHT) * np.array(grid) / max(divisions, 1)).round(3)
    shares = [dict(zip(WEIGHTS, point, strict=True)) for point in points.tolist()]
    return [start, *(start.model_copy(update=weights) for weights in shares)]


def variations(
    start: FameSettings, count: int, fixed: Collection[str], seed: int
) -> list[FameSettings]:
    """Each redraws about half of the settings. A longer list starts with a shorter one."""
    draw, drawn = np.random.default_rng(seed), []
    for _ in range(count):
        values = {name: options[draw.integers(len(options))] for name, options in CHOICES.items()}
        changed = {n: v for n, v in values.items() if draw.random() < _CHANGE and n not in fixed}
        drawn.append(start.model_copy(update=changed))
    return [options for options in dict.fromkeys(drawn) if options != start]
