"""Classical baselines, which regress the raw impact weight on the text vector."""

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.models.kernel import rbf, rbf_times
from raysys.stats import Floats
from raysys.workspace.folder import Tensors

_MOST_PRECOMPUTED = 10_000


class RidgeBaseline:
    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        from sklearn.linear_model import Ridge

        model = Ridge(settings.baselines.ridge_penalty).fit(history.vectors, history.weight)
        return {"weights": model.coef_.astype(np.float64), "intercept": np.array(model.intercept_)}

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        return np.asarray(papers.vectors @ model["weights"] + model["intercept"])


class SvrBaseline:
    """Support vector regression, the strongest baseline of the FAME paper."""

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        from sklearn import svm

        newest = slice(-settings.baselines.svr_max_papers, None)
        vectors = history.vectors_of(newest).astype(np.float64)
        gamma = 1 / (vectors.shape[1] * (vectors.var() or 1))  # scikit-learn's default
        if len(vectors) <= _MOST_PRECOMPUTED:  # BLAS is many times as fast as libsvm's own loop
            model, given = svm.SVR(kernel="precomputed"), rbf(vectors, vectors, gamma)
        else:
            model, given = svm.SVR(gamma=gamma), vectors
        model.fit(given, history.weight[newest])
        return {
            "support": vectors[model.support_].astype(np.float32),
            "weights": model.dual_coef_[0],
            "intercept": model.intercept_,
            "gamma": np.array(gamma),
        }

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        sums = rbf_times(papers.vectors, model["support"], float(model["gamma"]), model["weights"])
        return np.asarray(sums + model["intercept"])


class XgboostBaseline:
    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        import xgboost

        options = settings.boosting
        chosen = {"max_depth": options.depth, "eta": options.learning_rate, "seed": seed}
        fixed = {"subsample": 0.8, "colsample_bytree": 0.3, "max_bin": 64, "nthread": 1}
        data = xgboost.DMatrix(history.vectors, history.weight, nthread=1)
        booster = xgboost.train(chosen | fixed, data, options.trees)
        return {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        import xgboost

        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(model["booster"].tobytes()))
        return np.asarray(booster.inplace_predict(papers.vectors), np.float64)


RIDGE, SVR, XGBOOST = RidgeBaseline(), SvrBaseline(), XgboostBaseline()
