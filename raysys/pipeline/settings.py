"""The one rule for settings: defaults, what the workspace remembers, a preset, a file and flags."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from raysys.config.forecasting import FameSettings
from raysys.config.ideation import RewardSettings
from raysys.config.load import SettingsOverrides, flattened, preset_values
from raysys.config.presets import PRESETS
from raysys.config.settings import Settings
from raysys.config.sources import Selection
from raysys.corpus.ingest.sources import is_fetched
from raysys.errors import UserError
from raysys.forecast.data.windows import parse_cutoffs, parse_length
from raysys.forecast.models import method_named
from raysys.ideate.data.extraction import instructions_for
from raysys.notices import Kind, Notice
from raysys.pipeline import checks
from raysys.pipeline.choices import Choices, likely_chosen
from raysys.pipeline.graph import STAGES, upstream
from raysys.pipeline.stage import Arguments, Run
from raysys.study.sweep import BEST_FILE, SweepSummary
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_TUNED = ("fit", "backtest", "study", "forecast")
_NEVER_STORED = ("ingest.", "extract.pairs", "judge.judges", "judge.sources")
"""These say what one command is to read or ask, and not how the workspace is built."""


def stored_for(
    command: str, targets: Sequence[str], workspace: Workspace, overrides: SettingsOverrides
) -> dict[str, Manifest]:
    """The artefacts that the targets rest on, oldest first, so that newer settings win."""
    found = filter(None, (workspace.manifest(stage.name) for stage in upstream(targets)))
    stored = {made.name: made for made in sorted(found, key=lambda made: made.created)}
    extracts = "llm.model" in overrides.overrides and command != "judge"
    is_own_file = "pairs" in stored and "source:pairs" in stored["pairs"].inputs
    if is_own_file and (extracts or command == "align"):
        del stored["pairs"]  # the command asks for pairs from the papers
    return stored


def choices_of(workspace: Workspace) -> Choices:
    """The stored choices. Without any, those that the artefacts show."""
    if choices := Choices.read(workspace):
        return choices
    chosen: dict[str, Any] = {}
    for manifest in sorted(filter(None, map(workspace.manifest, STAGES)), key=lambda m: m.created):
        built_with = remembered({manifest.name: manifest})
        chosen = {key: value for key, value in chosen.items() if key not in built_with}
        chosen |= likely_chosen(built_with)
    return Choices(chosen=chosen)


def kept_values(
    overrides: SettingsOverrides, stored: Mapping[str, Manifest], choices: Choices, own: Set[str]
) -> dict[str, Any]:
    """The user's choices, over what the stored artefacts were built with.

    A named preset takes the place of what presets gave to those. Without one, only the command's
    `own` stages take the choices, so that nothing which it rests on is trained again unasked.
    """
    built_with = remembered(stored)
    if overrides.preset:
        of_presets = preset_values()
        return dict(item for item in built_with.items() if item not in of_presets) | choices.chosen
    inputs = remembered({name: stored[name] for name in stored if name not in own})
    settled = set(map(_section, inputs))
    return built_with | {k: v for k, v in choices.chosen.items() if _section(k) not in settled}


def own_stages(command: str, targets: Sequence[str]) -> set[str]:
    named_after_it = (s.name for s in STAGES.values() if s.command == command and not s.part_of)
    return {*targets, *named_after_it}


def _section(key: str) -> str:
    return key.partition(".")[0]


def store_choices(run: Run, before: Choices, is_finished: bool) -> None:
    """Of a command that did not finish, only the choices that something was built with are kept."""
    built_with = remembered(run.built)
    values = flattened(run.settings.to_json()) | built_with
    chosen = {
        key: values[key]
        for key in flattened(run.overrides.by_hand)
        if key in values and _is_storable(key) and (is_finished or key in built_with)
    }
    chosen = _without_paid_forecasters(chosen)
    preset = run.overrides.preset if is_finished else None
    choices = Choices(preset=preset or before.preset, chosen=before.chosen | chosen)
    if choices != before:
        choices.write(run.workspace)


def _is_storable(key: str) -> bool:
    """Whether it decides what some stage makes, and not just how or where that runs."""
    section, field, *_ = key.split(".")
    return (
        any(section in stage.settings for stage in STAGES.values())
        and field not in getattr(Settings(), section).placement
        and not key.startswith(_NEVER_STORED)
    )


def overruled(overrides: SettingsOverrides, choices: Choices) -> Iterator[Notice]:
    """Tells of the stored choices that a named preset outranks for this command."""
    preset, by_hand = flattened(PRESETS.get(overrides.preset or "", {})), overrides.by_hand
    keys = (preset.keys() & choices.chosen.keys()) - flattened(by_hand).keys()
    differing = sorted(key for key in keys if preset[key] != choices.chosen[key])
    if differing:
        message = (
            f"The {overrides.preset} preset outranks your own {', '.join(differing)} in this "
            "command. Your values stay in the workspace, for commands that name no preset."
        )
        yield Notice(Kind.SETTINGS, message)


def remembered(stored: Mapping[str, Manifest]) -> dict[str, Any]:
    """The settings that these artefacts were built with, by dotted name."""
    found: dict[str, Any] = {}
    for name, made in stored.items():
        stage, recorded = STAGES[name], made.settings
        if "fame" in recorded:
            recorded = recorded | {"fame": FameSettings.completed(recorded["fame"])}
        found |= flattened({key: recorded[key] for key in stage.settings if key in recorded})
        found |= {dotted: recorded[key] for key, dotted in stage.single_settings.items()}
    for retired in ("trends.topics", "trends.under_cited"):
        found.pop(retired, None)
    if "reward" in stored:  # the method is kept only where its settings would not imply it
        recorded = stored["reward"].settings["reward"]
        if (was_ensemble := "members" in recorded) != RewardSettings(**recorded).is_ensemble:
            found["reward.method"] = "ensemble" if was_ensemble else "lora"
    if "rl" in stored:  # a recipe records this guard only if it was on
        found.setdefault("rl.rewards.stock_words", 0)
    return _without_paid_forecasters(found)


def _without_paid_forecasters(values: dict[str, Any]) -> dict[str, Any]:
    """A stored setting must not spend money."""
    names = values.pop("backtest.forecasters", ())
    unpaid = [name for name in names if not method_named(name).prompted]
    return values | ({"backtest.forecasters": unpaid} if unpaid else {})


def for_command(command: str, settings: Settings, given: Arguments) -> Settings:
    """The settings as this command uses them. A mistyped one is refused before any work."""
    tested, scorer = settings.backtest, method_named(settings.fit.forecaster)
    if scorer not in list(map(method_named, tested.forecasters)) and command == "forecast":
        names = (settings.fit.forecaster, *tested.forecasters)
        settings = settings.model_copy(
            update={"backtest": tested.model_copy(update={"forecasters": names})}
        )
    if scorer.prompted:
        raise UserError(
            f"{settings.fit.forecaster} is not fitted, so cannot score drafts: "
            "name it in --forecasters, or choose another --forecaster."
        )
    if tested.cutoffs:
        parse_cutoffs(tested.cutoffs)
    if tested.window:
        parse_length(tested.window)
    instructions_for(settings.extract.prompt, settings.extract)
    if command == "align" and any(map(is_fetched, given.sources)):  # fetch only what is sampled
        wanted = settings.sample.model_dump(include={"since", "until", "fields", "open_access"})
        return settings.model_copy(update={"select": settings.select.over(Selection(**wanted))})
    return settings


def with_tuned_fame(run: Run, kept: Mapping[str, Any], preset: str | None) -> Settings:
    """FAME's settings come from the sweep, unless it has seen papers that are to be tested on."""
    made, settings = run.workspace.manifest("sweep"), run.settings
    tested = settings.backtest.forecasters
    by_command = {"fit": [settings.fit.forecaster], "backtest": tested, "forecast": tested}
    uses_fame = any(
        "fame" in method_named(n).sections for n in by_command.get(run.command, ["fame"])
    )
    by_preset = "fame" in PRESETS.get(run.overrides.preset or "", {})
    if not made or run.command not in _TUNED or not uses_fame or by_preset:
        return settings
    sweep, untuned = SweepSummary.of(made), FameSettings.completed(made.settings["fame"])
    # A stored result may have been built with the winner, so what the sweep changed is put back.
    best = {
        k: untuned[k] for k, v in sweep.changed.items() if kept.get(f"fame.{k}", untuned[k]) == v
    }
    first = sweep.windows[0].cutoff
    if not run.arguments.sources:
        run.built["papers"] = run.workspace.require("papers", "ingest SOURCE")
    if run.command == "forecast":
        message = (
            "FAME is untuned: `forecast` may test it on papers that the sweep has seen. For the "
            f"sweep's settings, add --config {run.workspace.folder(made)}/{BEST_FILE}, and test on "
            f"--cutoffs from {first[:7]}."
        )
    elif run.workspace.is_stale(made):
        message = "FAME is untuned: the sweep is older than the corpus."
    elif run.command != "fit" and checks.windows(run)[0].label < first:
        message = f"FAME is untuned: the sweep has seen the papers up to {first}."
    else:
        message = "FAME starts from the settings that `raysys sweep` chose."
        later = remembered({n: own for n, own in run.stored.items() if own.created > made.created})
        winner = FameSettings.completed(sweep.best)
        best = {
            key: winner[key]
            for key, usual in FameSettings()
            if later.get(f"fame.{key}", usual) in (usual, winner[key])
        }
    run.notices.append(Notice(Kind.SETTINGS, message))
    tuned = run.overrides.resolve({**kept, **flattened({"fame": best})}, preset)
    return settings.model_copy(update={"fame": tuned.fame})
