"""The paper's table 9: five classical models on four sets of TF-IDF features."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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

_TERMS = {"ngram_range": (1, 2), "max_features": 100_000, "token_pattern": r"\w+"}
_LEVELS = np.arange(len(CLASSES) - 1)
_PAIRS_A_TREE, _PAIRS_A_CLASSIFIER = 500, 3500

Prediction = tuple[Indices, Floats]
"""Classes, and scores that order the pairs more finely."""


@dataclass(frozen=True)
class Problem:
    train: sparse.csr_matrix
    held_out: sparse.csr_matrix
    """The features of the validation pairs, and then of the test pairs."""
    labels: Indices
    target: Floats
    """What a regression fits."""
    weights: Floats | None

    def first(self, count: int) -> "Problem":
        """The problem of the first training pairs, without the terms that they lack."""
        terms, rows = np.unique(self.train[:count].indices), slice(count)
        weights = None if self.weights is None else self.weights[rows]
        train, held_out = self.train[rows][:, terms], self.held_out[:, terms]
        return Problem(train, held_out, self.labels[rows], self.target[rows], weights)


def baseline_predictions(
    features: str,
    train: pa.Table,
    validation: pa.Table,
    test: pa.Table,
    only: Sequence[str] = (),
    class_rule: str | None = None,
) -> dict[str, Prediction]:
    """Each model's regularisation is the one with the best validation QWK plus Spearman.

    With a `class_rule`, they get the reward model's data: `train` has each pair's `rank_score` and
    `weight`, newest first, and the validation pairs turn scores into classes. Ridge regression
    then reads all of it. The classifiers are weaker and far slower, so they read the newest.
    """
    labels, truth = train["label"].to_numpy(), validation["label"].to_numpy()
    target = train["rank_score"].to_numpy() if class_rule else labels * 1.0
    weights = train["weight"].to_numpy() if class_rule else None
    matrix = _features(features, train, validation, test)
    problem = Problem(matrix[: len(train)], matrix[len(train) :], labels, target, weights)

    predictions, validated, tested = {}, slice(len(truth)), slice(len(truth), None)
    for name in only or _MODELS:
        (model, strengths), best = _MODELS[name], -np.inf
        given = problem.first(_PAIRS_A_CLASSIFIER) if class_rule and name != "ridge" else problem
        for strength in strengths:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                classes, scores = model(given, strength)
            if class_rule:
                scale = ordinal.Scale.fit(scores[validated, None], truth)
                above = ordinal.chance_above(scale.logits(scores[:, None]))
                cuts = ordinal.cuts_by(class_rule, above[validated], truth)
                classes = ordinal.predicted_class(above, cuts)
            metrics = ordinal.class_metrics(classes[validated], truth)
            if (merit := metrics.spearman + metrics.qwk) > best:
                best, predictions[f"{features}/{name}"] = merit, (classes[tested], scores[tested])
            elif class_rule:  # on so many pairs, weaker regularisation takes long to fit
                break
    return predictions


def ridge_scores(features: str, train: pa.Table, validation: pa.Table, test: pa.Table) -> Floats:
    """The strongest kind of baseline. `train` has each pair's `rank_score` and `weight`."""
    [(_, scores)] = baseline_predictions(
        features, train, validation, test, ["ridge"], "shares"
    ).values()
    return scores


def _features(kind: str, train: pa.Table, *held_out: pa.Table) -> sparse.csr_matrix:
    """Returns a row for each pair of all the tables. Only `train` decides the terms."""
    pairs = pa.concat_tables(table.select(["goal", "idea"]) for table in (train, *held_out))
    goals, ideas = pairs["goal"].to_pylist(), pairs["idea"].to_pylist()
    texts = {"goal": goals, "idea": ideas}.get(kind) or list(map("{} {}".format, goals, ideas))
    words = TfidfVectorizer(**_TERMS, min_df=2 if len(train) > 100 else 1, sublinear_tf=True)
    matrix = words.fit(texts[: len(train)]).transform(texts)
    if kind == "goal+idea+diff":
        return sparse.hstack([matrix, words.transform(ideas) - words.transform(goals)], "csr")
    return matrix


def _classified(problem: Problem, model: LogisticRegression | RandomForestClassifier) -> Prediction:
    model.fit(problem.train, problem.labels, problem.weights)
    probabilities = model.predict_proba(problem.held_out)
    return model.classes_[probabilities.argmax(axis=1)], probabilities @ model.classes_


def _logistic(problem: Problem, strength: float) -> Prediction:
    return _classified(problem, LogisticRegression(C=strength, max_iter=200))


def _forest(problem: Problem, _: float) -> Prediction:
    most = None if problem.weights is None else min(_PAIRS_A_TREE, len(problem.labels))
    return _classified(problem, RandomForestClassifier(200, random_state=0, max_samples=most))


def _svm(problem: Problem, strength: float) -> Prediction:
    model = LinearSVC(C=strength, random_state=0)
    model.fit(problem.train, problem.labels, problem.weights)
    margins = model.decision_function(problem.held_out)
    if margins.ndim > 1:
        margins = margins @ (model.classes_ - model.classes_.mean())
    return model.predict(problem.held_out), margins


def _ridge(problem: Problem, strength: float) -> Prediction:
    model = Ridge(1 / strength).fit(problem.train, problem.target, problem.weights)
    scores = model.predict(problem.held_out)
    return np.rint(scores).clip(0, len(_LEVELS)).astype(np.int64), scores


def _ordinal(problem: Problem, strength: float) -> Prediction:
    """All-threshold logistic regression has one weight vector, and an intercept for each level."""

    def stacked(rows: sparse.csr_matrix) -> sparse.csr_matrix:
        intercepts = sparse.kron(sparse.eye(len(_LEVELS)), np.ones((rows.shape[0], 1)))
        return sparse.hstack([sparse.vstack([rows] * len(_LEVELS)), intercepts], "csr")

    is_above = (problem.labels > _LEVELS[:, None]).ravel()
    weights = None if problem.weights is None else np.tile(problem.weights, len(_LEVELS))
    model = LogisticRegression(C=strength, max_iter=200)
    model.fit(stacked(problem.train), is_above, weights)
    above = model.predict_proba(stacked(problem.held_out))[:, 1].reshape(len(_LEVELS), -1).T
    return ordinal.predicted_class(above), ordinal.expected_class(above)


_MODELS: dict[str, tuple[Callable[[Problem, float], Prediction], Sequence[float]]] = {
    "logistic": (_logistic, (0.3, 1, 3, 10)),
    "svm": (_svm, (0.03, 0.1, 0.3, 1)),
    "forest": (_forest, (0,)),
    "ridge": (_ridge, (0.3, 1, 3, 10)),
    "ordinal": (_ordinal, (0.3, 1, 3, 10)),
}
