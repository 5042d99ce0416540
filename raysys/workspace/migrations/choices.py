"""The choices of an older workspace, read from its artefacts. Format 1 had no settings.json."""

from collections.abc import Mapping
from typing import Any

from raysys.config.load import flattened
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.rewards import REMOVED_SETTINGS

Values = dict[str, Any]

_UNDER_OTHER_NAMES = {
    "backtest": {"seed": "fit.seed"},
    "sweep": {"seed": "fit.seed"},
    "prompts": {"papers": "pick.papers", "full_text": "extract.full_text"},
    "baselines": {"most": "evaluation.baseline_pairs"},
    "evaluation": {"probe_pairs": "evaluation.probe_pairs"},
    "judge": {"judged_goals": "judge.judged_goals", "audit_goals": "judge.audit_goals"},
}
_OLD_DEFAULTS = {
    "kernel.max_papers": 100_000,
    "reward.epochs": 2,
    "reward.learning_rate": 5e-4,
    "reward.head_learning_rate": None,
}
"""Nobody chose these, and no change in them has anything trained for hours or paid for again."""
_WITH_NEW_DEFAULTS = ("sample", "pairs", "evaluation", "sft", "rl", "ideas")


def kept_as_built(chosen: Values, artefacts: Mapping[str, Manifest], preset: Values) -> Values:
    """The choices of a settings.json from before it had a `format`.

    Some defaults have changed since, so the values that its artefacts have become choices.
    """
    built_with = Values()
    for name in _WITH_NEW_DEFAULTS:
        built_with |= _settings_of(artefacts[name]) if name in artefacts else {}
    kept = {key: value for key, value in built_with.items() if preset.get(key, value) != value}
    removed = {f"reward.{name}" for name in REMOVED_SETTINGS}
    return kept | {key: value for key, value in chosen.items() if key not in removed}


def choices_shown_by(
    artefacts: Mapping[str, Manifest], presets: Mapping[str, Values]
) -> tuple[str | None, Values]:
    """The preset that the artefacts agree with most, and their values that differ from it.

    Each of `presets` has every setting, by dotted name. Where artefacts disagree, the newest wins.
    """
    known, built_with = presets["laptop"].keys(), Values()
    for artefact in sorted(artefacts.values(), key=lambda artefact: artefact.created):
        built_with |= _settings_of(artefact)
    if sweep := artefacts.get("sweep"):  # its winner is no choice of the user's
        for key, value in sweep.summary["changed"].items():
            if built_with[f"fame.{key}"] == value:
                built_with[f"fame.{key}"] = sweep.settings["fame"][key]
    built_with = {
        key: value
        for key, value in built_with.items()
        if key in known and (key, value) not in _OLD_DEFAULTS.items()
    }
    if not built_with:
        return None, {}
    departures = {
        preset: {key: value for key, value in built_with.items() if value != values[key]}
        for preset, values in presets.items()
    }
    nearest = min(departures, key=lambda preset: len(departures[preset]))
    return nearest, departures[nearest]


def _settings_of(artefact: Manifest) -> Values:
    values = flattened(artefact.settings)
    for key, dotted in _UNDER_OTHER_NAMES.get(artefact.name, {}).items():
        values[dotted] = values[key]
    return values
