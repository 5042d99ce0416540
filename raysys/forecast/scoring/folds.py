"""Models that each leave out a third of the corpus, and its newest papers.

They score the corpus's own papers fairly, and show how far a score depends on the papers at hand.
"""

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import Field
from raysys.forecast.scoring.scale import HeldOut
from raysys.workspace.folder import Folder, Tensors

_FOLDS, _COVERED = 3, 0.8


def write_folds(folder: Folder, field: Field, held_out: HeldOut, settings: Settings) -> float:
    """Returns the noise of a score: how far four in five of the held-out papers' scores move."""
    forecaster, rows = held_out.method.forecaster, np.arange(len(field.texts))
    learnt = np.isin(rows, held_out.history.rows)
    scores, moves = held_out.predict(held_out.papers), []
    for fold in range(_FOLDS):
        history = field.history(learnt & (rows % _FOLDS != fold), settings.impact)
        model = forecaster.fit(history, settings, settings.fit.seed)
        folder.write_tensors(f"folds/{fold}.safetensors", model)
        del history
        moves.append(forecaster.predict(model, held_out.papers) - scores)
    return float(np.quantile(np.abs(moves), _COVERED))


def read_folds(folder: Folder) -> list[Tensors]:
    """The model at place `row % len(folds)` has not learnt from that row. There may be none."""
    names = (f"folds/{fold}.safetensors" for fold in range(_FOLDS))
    return [folder.read_tensors(name) for name in names if folder.exists(name)]
