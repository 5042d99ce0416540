"""A baseline: gradient-boosted trees from the text vector to the raw weight."""

import numpy as np
import xgboost

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.stats import Floats
from raysys.workspace.folder import Tensors


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    options = settings.boosting
    parameters = {
        "max_depth": options.depth,
        "eta": options.learning_rate,
        "subsample": 0.8,
        "colsample_bytree": 0.3,
        "max_bin": 64,
        "seed": seed,
        "nthread": 1,
    }
    data = xgboost.DMatrix(history.vectors, history.weight, nthread=1)
    booster = xgboost.train(parameters, data, options.trees)
    return {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}


def predict(model: Tensors, papers: Papers) -> Floats:
    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(model["booster"].tobytes()))
    return np.asarray(booster.inplace_predict(papers.vectors), np.float64)
