"""The arrays of a stored `model` or `guide`, as the present revision would have written them."""

import json

import numpy as np

from raysys.workspace.folder import Tensors
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.manifests import FAME_IN_FORMAT_1

_WEIGHTS = ("landmark_weights", "term_weights", "title_weights", "intercept")
_NEUTRAL = {"blend": 0, "centre": 0, "spread": np.inf, "range": 0, "offset": 0}
"""The values with which a feature of the default forecaster has no effect."""
_DRIFT_PLACE, _NEWNESS_PLACE = 4, 1


def migrated_forecaster(model: Tensors, manifest: Manifest) -> Tensors:
    """It gives the scores that it gave."""
    method, revision = manifest.summary["method"], manifest.revision
    if method == "kernel" and revision < 2:
        model = _with_titles(model)
    if method.startswith("fame") and revision < 4:
        model = _with_all_settings(model, time_turn=0.5 if revision < 2 else 0.1)
    is_blended = method == "stack" and "blend" in model  # a short history has no blend
    if is_blended and revision < 3:
        model = _with_drift(model)
    if is_blended and revision < 4:
        model = _with_newness(model)
    return model


def migrated_scale(scale: Tensors, manifest: Manifest) -> Tensors:
    if manifest.revision < 2:  # no draft was far or short
        scale = scale | {"far": np.full(2, -np.inf), "short": np.array(0)}
    if manifest.revision < 3:
        scale = scale | {"same": np.array(0.98)}
    return scale


def _with_titles(model: Tensors) -> Tensors:
    nothing = np.zeros(0, np.float32)
    return model | {
        "title_terms": np.zeros(0, np.int32),
        "title_idf": nothing,
        "title_weights": nothing,
        "counts_stop_words": np.array(True),
    }


def _with_all_settings(model: Tensors, time_turn: float) -> Tensors:
    settings = FAME_IN_FORMAT_1 | {"time_turn": time_turn} | json.loads(model["settings"].tobytes())
    return model | {"settings": np.frombuffer(json.dumps(settings).encode(), np.uint8)}


def _with_drift(model: Tensors) -> Tensors:
    """Every feature but the first was clipped at three deviations, and none had an offset."""
    features = len(model["centre"])
    model = model | {
        "range": np.array([(-np.inf, np.inf), *[(-3.0, 3.0)] * (features - 1)]).T,
        "offset": np.zeros(features),
        "drift": np.zeros(model["sample"].shape[1]),
    }
    return _with_feature(model, _DRIFT_PLACE)


def _with_newness(model: Tensors) -> Tensors:
    two_targets = {name: np.stack([model[name]] * 2, axis=-1) for name in _WEIGHTS}
    return _with_feature(model | two_targets, _NEWNESS_PLACE)


def _with_feature(model: Tensors, place: int) -> Tensors:
    return model | {key: np.insert(model[key], place, value, -1) for key, value in _NEUTRAL.items()}
