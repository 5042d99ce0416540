"""The paper's table 9: five classical models on four sets of TF-IDF features."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from raysys.ideate.data.labels import CLASSES
from raysys.ideate.reward import ordinal
from raysys.stats import Floats, Indices

FEATURES = ("goal", "idea", "goal+idea", "goal+idea+diff")
_TERMS = {"ngram_range": (1, 2), "max_features": 100_000, "token_pattern": r"\w+"}
_LEVELS = np.arange(len(CLASSES) - 1)
_PAIRS_A_TREE = 2000

Prediction = tuple[Indices, Floats]
"""Classes, and scores that order the pairs more finely."""
Predictor = Callable[[Any], Prediction]
Fit = Callable[["Examples", float], Predictor]


@dataclass(frozen=True)
class Examples:
    x: Any
    labels: Indices
    target: Floats
    """What a regression fits."""
    weights: Floats | None


def baseline_predictions(
    features: str,
    train: pa.Table,
    validation: pa.Table,
    test: pa.Table,
    only: Sequence[str] = (),
    class_rule: str | None = None,
) -> dict[str, Prediction]:
    """Each model's regularisation is the one with the best validation QWK plus Spearman.

    With a `class_rule`, they are treated as the ensemble is: `train` has each pair's `standing`
    and `weight`, and the validation pairs turn scores into classes.
    """
    x, x_validation, x_test = _matrices(features, train, validation, test)
    labels, truth = train["label"].to_numpy(), validation["label"].to_numpy()
    examples = Examples(x, labels, labels * 1.0, None)
    if class_rule:
        examples = Examples(x, labels, train["standing"].to_numpy(), train["weight"].to_numpy())

    def merit(predictor: Predictor) -> float:
        classes = predictor(x_validation)[0]
        return sum(ordinal.point(metric, classes, truth) for metric in ordinal.AGREEMENTS.values())

    def best(fit: Fit, strengths: Sequence[float]) -> Predictor:
        fitted = (fit(examples, c) for c in strengths)
        if not class_rule:
            return max(fitted, key=merit)
        return _first_peak(
            (_classed(own, x_validation, truth, class_rule) for own in fitted), merit
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return {
            f"{features}/{name}": best(*model)(x_test)
            for name, model in _MODELS.items()
            if name in only or not only
        }


def _first_peak(fitted: Iterator[Predictor], merit: Callable[[Predictor], float]) -> Predictor:
    """Stops at the first that is no better, since weaker regularisation takes longest to fit."""
    best = next(fitted)
    for candidate in fitted:
        if merit(candidate) <= merit(best):
            break
        best = candidate
    return best


def _classed(predictor: Predictor, x_validation: Any, truth: Indices, rule: str) -> Predictor:
    seen = predictor(x_validation)[1]
    scale = ordinal.Scale.fit(seen, truth)
    cuts = ordinal.cuts_by(rule, ordinal.chance_above(scale.logits(seen)), truth)

    def predict(x: Any) -> Prediction:
        scores = predictor(x)[1]
        return ordinal.predicted_class(ordinal.chance_above(scale.logits(scores)), cuts), scores

    return predict


def _matrices(features: str, *tables: pa.Table) -> list[Any]:
    goals, ideas = ([table[name].to_pylist() for table in tables] for name in ("goal", "idea"))
    joined = [list(map("{} {}".format, *own)) for own in zip(goals, ideas, strict=True)]
    texts = {"goal": goals, "idea": ideas}.get(features, joined)
    least = 2 if len(texts[0]) > 100 else 1
    words = TfidfVectorizer(**_TERMS, min_df=least, sublinear_tf=True).fit(texts[0])
    if features != "goal+idea+diff":
        return [words.transform(own) for own in texts]
    return [
        sparse.hstack([words.transform(both), words.transform(idea) - words.transform(goal)], "csr")
        for both, goal, idea in zip(joined, goals, ideas, strict=True)
    ]


def _by_probability(model: Any) -> Predictor:
    return lambda x: (model.predict(x), model.predict_proba(x) @ model.classes_)


def _logistic(seen: Examples, c: float) -> Predictor:
    model = LogisticRegression(C=c, max_iter=200)
    return _by_probability(model.fit(seen.x, seen.labels, seen.weights))


def _forest(seen: Examples, _: float) -> Predictor:
    most = None if seen.weights is None else min(_PAIRS_A_TREE, len(seen.labels))
    model = RandomForestClassifier(200, random_state=0, max_samples=most)
    return _by_probability(model.fit(seen.x, seen.labels, seen.weights))


def _svm(seen: Examples, c: float) -> Predictor:
    model = LinearSVC(C=c, random_state=0).fit(seen.x, seen.labels, seen.weights)

    def predict(x: Any) -> Prediction:
        margins = model.decision_function(x)
        centred = model.classes_ - model.classes_.mean()
        return model.predict(x), margins @ centred if margins.ndim > 1 else margins

    return predict


def _ridge(seen: Examples, c: float) -> Predictor:
    model = Ridge(1 / c).fit(seen.x, seen.target, seen.weights)
    return lambda x: (np.clip(np.rint(s := model.predict(x)), 0, len(_LEVELS)).astype(np.int64), s)


def _ordinal(seen: Examples, c: float) -> Predictor:
    """All-threshold logistic regression: one weight vector, and an intercept for each level."""

    def stacked(x: Any) -> Any:
        intercepts = sparse.kron(sparse.eye(len(_LEVELS)), np.ones((x.shape[0], 1)))
        return sparse.hstack([sparse.vstack([x] * len(_LEVELS)), intercepts], "csr")

    is_above = (seen.labels > _LEVELS[:, None]).ravel()
    weights = None if seen.weights is None else np.tile(seen.weights, len(_LEVELS))
    model = LogisticRegression(C=c, max_iter=200).fit(stacked(seen.x), is_above, weights)

    def predict(x: Any) -> Prediction:
        above = model.predict_proba(stacked(x))[:, 1].reshape(len(_LEVELS), -1).T
        return ordinal.predicted_class(above), ordinal.expected_class(above)

    return predict


_MODELS: dict[str, tuple[Fit, tuple[float, ...]]] = {
    "logistic": (_logistic, (0.3, 1, 3, 10)),
    "svm": (_svm, (0.03, 0.1, 0.3, 1)),
    "forest": (_forest, (0,)),
    "ridge": (_ridge, (0.3, 1, 3, 10)),
    "ordinal": (_ordinal, (0.3, 1, 3, 10)),
}
