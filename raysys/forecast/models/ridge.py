"""The plainest baseline: ridge regression of the raw weight on the text vector."""

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.stats import Floats
from raysys.workspace.folder import Tensors


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    from sklearn.linear_model import Ridge

    model = Ridge(settings.baselines.ridge_penalty).fit(history.vectors, history.weight)
    return {"weights": model.coef_.astype(np.float64), "intercept": np.array(model.intercept_)}


def predict(model: Tensors, papers: Papers) -> Floats:
    return np.asarray(papers.vectors @ model["weights"] + model["intercept"])
