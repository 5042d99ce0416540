"""The one rule for settings: defaults, what the workspace was built with, preset, file, flags."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from raysys.config.forecasting import FameSettings
from raysys.config.ideation import RewardSettings
from raysys.config.load import SettingsOverrides, flattened
from raysys.config.presets import PRESETS
from raysys.config.settings import Settings
from raysys.config.sources import Selection
from raysys.corpus.ingest.sources import is_fetched
from raysys.errors import UserError
from raysys.forecast.data.windows import parse_cutoffs, parse_length
from raysys.forecast.graph.edges import GraphSummary
from raysys.forecast.models import method_named
from raysys.ideate.data.extraction import instructions_for
from raysys.notices import Kind, Notice
from raysys.pipeline import checks
from raysys.pipeline.graph import STAGES, upstream
from raysys.pipeline.stage import Arguments, Run
from raysys.study.sweep import BEST_FILE, SweepSummary
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_TUNED = ("fit", "backtest", "study")
_FORECASTING = ("embed", "graph", "sweep", *_TUNED)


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


def kept_by(
    command: str, overrides: SettingsOverrides, stored: Mapping[str, Manifest]
) -> dict[str, Manifest]:
    """The rule's two documented exceptions. `left_aside` tells the user of both."""
    if command == "forecast":
        return {}
    anew = ("embeddings", "graph") if overrides.preset and command in _FORECASTING else ()
    return {name: made for name, made in stored.items() if name not in anew}


def remembered(stored: Mapping[str, Manifest]) -> dict[str, Any]:
    """The settings that these artefacts were built with, by dotted name."""
    found: dict[str, Any] = {}
    for name, made in stored.items():
        stage, recorded = STAGES[name], made.settings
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
    if names := found.pop("backtest.forecasters", None):  # a stored setting must not spend money
        unpaid = [name for name in names if not method_named(name).prompted]
        found |= {"backtest.forecasters": unpaid} if unpaid else {}
    return found


def resolve(
    command: str, overrides: SettingsOverrides, kept: Mapping[str, Any], given: Arguments
) -> Settings:
    """The command's settings. A mistyped one is refused before any work."""
    settings = overrides.resolve(kept)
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


def with_tuned_fame(run: Run, kept: Mapping[str, Any]) -> Settings:
    """FAME's settings come from the sweep, unless it has seen papers that are to be tested on."""
    made, settings = run.workspace.manifest("sweep"), run.settings
    by_command = {"fit": [settings.fit.forecaster], "backtest": settings.backtest.forecasters}
    uses_fame = any(
        "fame" in method_named(n).sections for n in by_command.get(run.command, ["fame"])
    )
    by_preset = "fame" in PRESETS.get(run.overrides.preset or "", {})
    if not made or run.command not in _TUNED or not uses_fame or by_preset:
        return settings
    sweep, untuned = SweepSummary.of(made), made.settings["fame"]
    # A stored result may have been built with the winner, so what the sweep changed is put back.
    best = {
        k: untuned[k] for k, v in sweep.changed.items() if kept.get(f"fame.{k}", untuned[k]) == v
    }
    run.built["papers"], first = (
        run.workspace.require("papers", "ingest SOURCE"),
        sweep.windows[0].cutoff,
    )
    if run.workspace.is_stale(made):
        said = "FAME is untuned: the sweep is older than the corpus."
    elif run.command != "fit" and checks.windows(run)[0].label < first:
        said = f"FAME is untuned: the sweep has seen the papers up to {first}."
    else:
        said = "FAME starts from the settings that `raysys sweep` chose."
        later = remembered({n: own for n, own in run.stored.items() if own.created > made.created})
        chosen = {k for k, usual in FameSettings() if later.get(f"fame.{k}", usual) != usual}
        best = {key: value for key, value in sweep.best.items() if key not in chosen}
    run.notices.append(Notice(Kind.SETTINGS, said))
    return run.overrides.resolve({**kept, **flattened({"fame": best})})


def left_aside(run: Run, stored: Mapping[str, Manifest]) -> Iterator[str]:
    """What the command does not keep of the workspace, and how to keep it."""
    aside = {name: made for name, made in stored.items() if name not in run.stored}
    subject, is_forecast = f"`{run.command}` leaves aside", run.command == "forecast"
    verifier = GraphSummary.of(aside["graph"]).llm if "graph" in aside else None
    if verifier and not (run.settings.llm.model and run.command in ("forecast", "graph")):
        flags = f"--llm {verifier.model}" + (
            f" --base-url {verifier.base_url}" if verifier.base_url else ""
        )
        how = f"add {flags}" if is_forecast else f"run `raysys graph {flags}`"
        yield (
            f"{subject} the edges that {verifier.model} verified: {how} to keep them. "
            "Their answers are not paid for again."
        )
    sweep = run.workspace.manifest("sweep") if is_forecast else None
    if sweep and not SweepSummary.of(sweep).best.items() <= run.settings.fame.recorded().items():
        yield (
            f"{subject} the settings that `raysys sweep` chose, so FAME is untuned: add --config "
            f"{run.workspace.folder(sweep)}/{BEST_FILE} to keep them, and test on --cutoffs from "
            f"{SweepSummary.of(sweep).windows[0].cutoff[:7]}."
        )
    kept = {k: v for k, v in remembered(aside).items() if not (sweep and k.startswith("fame."))}
    keeping = resolve(run.command, run.overrides, kept, run.arguments)
    now, then = (flattened(own.to_json()) for own in (run.settings, keeping))
    if lost := [f"--set {k}={_as_flag(then[k])}" for k in kept if then.get(k) != now.get(k)]:
        yield f"{subject} settings that the workspace had: add {' '.join(lost)} to keep them."


def _as_flag(value: Any) -> str:
    return shlex.quote(value if isinstance(value, str) else json.dumps(value))
