"""FAME's strongest baseline: support vector regression of the raw weight on the text vector."""

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.models.rbf import rbf_times
from raysys.stats import Floats
from raysys.workspace.folder import Tensors


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    from sklearn.svm import SVR

    newest = slice(-settings.baselines.svr_max_papers, None)
    vectors = history.vectors[newest].astype(np.float64)
    gamma = 1 / (vectors.shape[1] * (vectors.var() or 1))  # scikit-learn's default
    model = SVR(gamma=gamma).fit(vectors, history.weight[newest])
    return {
        "support": model.support_vectors_.astype(np.float32),
        "weights": model.dual_coef_[0],
        "intercept": model.intercept_,
        "gamma": np.array(gamma),
    }


def predict(model: Tensors, papers: Papers) -> Floats:
    scores = rbf_times(papers.vectors, model["support"], float(model["gamma"]), model["weights"])
    return np.asarray(scores + model["intercept"])
