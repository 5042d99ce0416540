"""Models that each leave out a third of the corpus, so that its own papers are scored fairly."""

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import Field
from raysys.forecast.models import Method
from raysys.workspace.folder import Folder, Tensors

_FOLDS = 3


def write_folds(folder: Folder, field: Field, method: Method, settings: Settings) -> None:
    counted = field.calendar.counted
    for fold in range(_FOLDS):
        history = field.history(
            counted & (np.arange(len(counted)) % _FOLDS != fold), settings.impact
        )
        model = method.forecaster.fit(history, settings, settings.fit.seed)
        folder.write_tensors(f"folds/{fold}.safetensors", model)
        del history


def read_folds(folder: Folder) -> list[Tensors]:
    """The model at place `row % len(folds)` has not learnt from that row. There may be none."""
    names = (f"folds/{fold}.safetensors" for fold in range(_FOLDS))
    return [folder.read_tensors(name) for name in names if folder.exists(name)]
