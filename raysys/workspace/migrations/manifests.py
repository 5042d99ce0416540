"""Manifests of format 1, which left out the settings that its first release did not have."""

from collections.abc import Mapping
from typing import Any

from raysys.workspace.migrations.judging import with_one_judge

LEFT_OUT: dict[str, dict[str, Any]] = {
    "graph": {"candidates": "references", "min_confidence": 0.6},
    "impact": {"horizon": None},
    "kernel": {"title_weight": 0.2, "drift": 0.4},
    "fit": {"audit_papers": 50},
    "backtest": {"labels": "hindsight"},
    "policy": {"context_papers": 0},
    "rl": {
        "mask_cut_off": True,
        "check_every": 0,
        "check_goals": 48,
        "rewards": {"stock_words": 0.0, "length": 0.0},
    },
}
"""Format 1 recorded each of these only if it had another value."""
_RECORDED_IN_FULL = ("verdicts",)
FAME_IN_FORMAT_1 = {
    "half_life_years": 3.0,
    "weight_decay": 0.0,
    "time_turn": 0.1,
    "passes": 0.0,
    "graded_vanguard": False,
    "rising_edges": False,
    "pace": 0.0,
    "softness": 0.0,
    "extrapolate": True,
}
"""The values that were in force before these became settings."""


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """A stored manifest's JSON as this release would have written it. The file stays as it is."""
    if manifest["format"] > 1:  # format 2 began without RL's checks
        if manifest["name"] == "rl":
            return manifest | {"settings": _filled(manifest["settings"], {"rl": LEFT_OUT["rl"]})}
        return manifest
    manifest = with_one_judge(manifest)
    if manifest["name"] in _RECORDED_IN_FULL:
        return manifest | {"format": 2}
    settings = dict(manifest["settings"])
    for section, values in (LEFT_OUT | {"fame": FAME_IN_FORMAT_1}).items():
        if section in settings:
            settings[section] = _filled(settings[section], values)
    summary = manifest["summary"]
    if manifest["name"] == "papers":
        summary = {"counted_by": _counted_by(summary)} | summary
    return manifest | {"format": 2, "settings": settings, "summary": summary}


def _counted_by(corpus: Mapping[str, Any]) -> dict[str, int]:
    """Format 1 began without this. All of a corpus's counts were then from one database."""
    databases, counted = corpus.get("databases", []), corpus["signals"].get("citations")
    database = databases[0] if len(databases) == 1 else "an unnamed database"
    return {database: counted} if counted else {}


def as_in_format_1(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Fingerprints are of this form, so that a new setting changes none at its old value."""
    return settings if name in _RECORDED_IN_FULL else _without(settings, LEFT_OUT)


def _without(settings: Mapping[str, Any], left_out: Mapping[str, Any]) -> dict[str, Any]:
    recorded = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and isinstance(left_out.get(key), Mapping):
            recorded[key] = _without(value, left_out[key])
        elif key not in left_out or value != left_out[key]:
            recorded[key] = value
    return recorded


def _filled(stored: Mapping[str, Any], left_out: Mapping[str, Any]) -> dict[str, Any]:
    filled = {**left_out, **stored}
    for key, inner in left_out.items():
        if isinstance(inner, Mapping):
            filled[key] = _filled(filled[key], inner)
    return filled
