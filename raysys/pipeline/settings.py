"""The one rule for settings, and the one place where a workspace keeps the user's choices."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from raysys.config.load import SettingsOverrides, flattened
from raysys.config.presets import PRESETS, SYNTHETIC, default_preset
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.workspace.migrations.choices import choices_shown_by, kept_as_built
from raysys.workspace.migrations.demo import is_earlier_demo
from raysys.workspace.store import Workspace

FILE = "settings.json"
_NEVER_STORED = (
    *("ingest.", "select.", "shards.", "services.", "signals.", "extract.pairs"),
    *("llm.", "llms.", "calls.", "judge.judges", "judge.sources", "evaluation.zero_shot"),
    *("pick.judges", "pick.prompts", "ideate.", "ray.", "serve."),
)
"""These say what one command is to read or ask, or where, and not how the workspace is built."""


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = 2
    preset: str | None = None
    """The last that was named, or else the one of the machine that first built a stage."""
    chosen: dict[str, Any] = {}
    """Values from flags and files, by dotted name."""


def settings_for(
    workspace: Workspace, overrides: SettingsOverrides, sources: Sequence[str | Path] = ()
) -> Settings:
    """Defaults, the workspace's preset, its stored choices, a named preset, a file and flags."""
    choices = read_choices(workspace)
    is_laptop = (overrides.preset or choices.preset or default_preset()) == "laptop"
    smaller = SYNTHETIC if is_laptop and _is_demo(workspace, sources) else {}
    return overrides.resolve(smaller | choices.chosen, choices.preset)


def _is_demo(workspace: Workspace, sources: Sequence[str | Path]) -> bool:
    """Whether the corpus is the synthetic field, once these sources are read."""
    papers = workspace.manifest("papers")
    if papers and is_earlier_demo(papers):
        return False
    if sources:
        return all(str(source).partition(":")[0] == "demo" for source in sources)
    return bool(papers and papers.summary["synthetic"])


def read_choices(workspace: Workspace) -> Choices:
    if not workspace.root.exists(FILE):
        return _choices_of_artefacts(workspace)
    try:
        choices = Choices.model_validate_json(workspace.root.read(FILE))
    except ValidationError:
        raise UserError(
            f"{workspace.root}/{FILE} is damaged: mend it, or delete it to go on with the "
            "settings that the stages were built with."
        ) from None
    if "format" not in choices.model_fields_set:
        preset = _values_of(choices.preset or "laptop")
        choices.chosen = _storable(kept_as_built(choices.chosen, workspace.manifests(), preset))
    return choices


def store_choices(
    workspace: Workspace, before: Choices, overrides: SettingsOverrides, settings: Settings
) -> None:
    values = flattened(settings.to_json())
    by_hand = {key: values[key] for key in flattened(overrides.by_hand) if key in values}
    preset = overrides.preset or before.preset
    if not preset and workspace.manifests().keys() - {"papers"}:  # no preset bears on a corpus
        preset = default_preset()
    choices = Choices(preset=preset, chosen=before.chosen | _storable(by_hand))
    content = choices.model_dump_json(indent=2).encode()
    if not workspace.root.exists(FILE) or workspace.root.read(FILE) != content:
        workspace.root.write(FILE, content)


def overruled(overrides: SettingsOverrides, choices: Choices) -> Iterator[Notice]:
    """Tells of the stored choices that a named preset outranks for this command."""
    preset = flattened(PRESETS.get(overrides.preset or "", {}))
    shared = (preset.keys() & choices.chosen.keys()) - flattened(overrides.by_hand).keys()
    differing = sorted(key for key in shared if preset[key] != choices.chosen[key])
    if differing:
        message = (
            f"The {overrides.preset} preset outranks your own {', '.join(differing)} in this "
            "command. Your values stay in the workspace, for commands that name no preset."
        )
        yield Notice(Kind.SETTINGS, message)


def _choices_of_artefacts(workspace: Workspace) -> Choices:
    presets = {name: _values_of(name) for name in PRESETS}
    preset, chosen = choices_shown_by(workspace.manifests(), presets)
    return Choices(preset=preset, chosen=_storable(chosen))


def _values_of(preset: str) -> dict[str, Any]:
    return flattened(SettingsOverrides(preset).resolve().to_json())


def _storable(values: dict[str, Any]) -> dict[str, Any]:
    """The values that decide what a stage makes. A stored one must not spend money."""
    from raysys.forecast.models import method_named

    storable, defaults = {}, Settings()
    for key, value in values.items():
        section, _, field = key.partition(".")
        if key.startswith(_NEVER_STORED) or field in getattr(defaults, section).placement:
            continue
        if key == "backtest.forecasters":
            value = [name for name in value if not method_named(name).prompted]
            if not value:
                continue
        storable[key] = value
    return storable
