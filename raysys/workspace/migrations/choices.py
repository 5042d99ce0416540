"""A workspace of format 1 has no settings.json, so its choices are read from its artefacts."""

from collections.abc import Mapping
from typing import Any

from raysys.config.ideation import RewardSettings
from raysys.config.load import flattened
from raysys.workspace.manifest import Manifest

Values = dict[str, Any]

_UNDER_OTHER_NAMES = {
    "backtest": {"seed": "fit.seed"},
    "sweep": {"seed": "fit.seed"},
    "prompts": {"papers": "pick.papers", "full_text": "extract.full_text"},
    "baselines": {"most": "evaluation.baseline_pairs"},
    "evaluation": {"probe_pairs": "evaluation.probe_pairs"},
    "judge": {"judged_goals": "judge.judged_goals", "audit_goals": "judge.audit_goals"},
}
_OLD_DEFAULTS = {"kernel.max_papers": 100_000}
"""Nobody chose these, and nothing that is trained for hours or paid for rests on them."""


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
    if artefact.name == "reward":  # the method is a choice only if its settings do not imply it
        recorded = artefact.settings["reward"]
        method = artefact.summary.get("method", "lora")
        is_implied = RewardSettings(**recorded).is_ensemble == (method == "ensemble")
        values |= {} if is_implied else {"reward.method": method}
    return values
