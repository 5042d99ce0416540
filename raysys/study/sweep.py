"""The `sweep` artefact: FAME tuned on early windows, and then tested on later ones."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import yaml

from raysys.config.forecasting import FameSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.backtest.evaluator import (
    Leaderboard,
)
from raysys.forecast.backtest.protocol import Backtest, BacktestSetup
from raysys.forecast.backtest.runs import BacktestRun, store
from raysys.forecast.data.field import Calendar
from raysys.forecast.data.windows import Window
from raysys.forecast.models import METHODS
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared
from raysys.runtime.tuning import Params, Trial, grid_search, optuna_search
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe

BEST_FILE = "best.yaml"
WEIGHTS = ("spine_weight", "inspiration_weight", "vanguard_weight")
CHOICES: dict[str, tuple[Any, ...]] = {
    "topics": (1, 2, 4, 8),
    "neighbourhood": (0.02, 0.05, 0.1, 0.2),
    "half_life_years": (1.5, 3.0, 6.0, None),
    "time_turn": (0.05, 0.1, 0.25, 0.5),
    "dropout": (0.2, 0.4, 0.55, 0.7),
    "learning_rate": (3e-4, 5e-4, 1e-3, 2e-3),
    "weight_decay": (0.0, 3.0, 8.0),
    "steps": (200, 300, 450),
    "base_margin": (0.0, 0.25, 0.5),
    "align_margin": (0.0, 0.25, 0.5),
    "latent_dim": (32, 64, 128),
}

_FAME = METHODS["fame"]
_LEAST_WEIGHT = 0.02


class TrialSummary(Record):
    settings: Params
    spearman: float
    windows: int


class SweepSummary(Leaderboard, BacktestSetup):
    best: Params
    changed: Params
    tuned_on: list[str]
    tuned_spearman: float
    simplex: list[TrialSummary]
    trials: list[TrialSummary]
    stopped_early: int


def sweep(backtest: Backtest, fixed: Collection[str]) -> Manifest:
    """Builds the `sweep` artefact. The search leaves the settings named in `fixed` as they are."""
    settings = backtest.settings

    def build(folder: Folder) -> Outcome:
        windows = tuning_windows(backtest.corpus.calendar, backtest.windows, settings)
        grid, start, searched = _search(backtest, windows, fixed)
        best = max([start, *searched], key=lambda trial: (trial.steps, trial.score))
        tuned = _with(settings, start.params | best.params)

        before = backtest.tables(["fame", "svr"], "Testing the start")
        after = replace(backtest, settings=tuned).tables(["fame"], "Testing the winner")
        named = {"fame": after["fame"], "fame, untuned": before["fame"], "svr": before["svr"]}
        winner = tuned.fame.model_dump(mode="json")
        folder.write(BEST_FILE, yaml.safe_dump({"fame": winner}, sort_keys=False).encode())
        summary = SweepSummary(
            **dict(backtest.setup()),
            **dict(backtest.evaluator.leaderboard(named)),
            best=winner,
            changed=_changes(winner, dict(settings.fame)),
            tuned_on=sorted(window.label for window in windows),
            tuned_spearman=best.score,
            simplex=list(map(_summarise, grid)),
            trials=list(map(_summarise, searched)),
            stopped_early=sum(trial.steps < len(windows) for trial in searched),
        )
        return backtest.outcome(summary)

    chosen = settings.sections("sweep", "backtest", "impact", "fame", "baselines")
    del chosen["backtest"]["forecasters"]
    chosen |= {"seed": settings.fit.seed, "fixed": sorted(fixed), "revision": _FAME.revision}
    recipe = Recipe(name="sweep", settings=chosen, inputs=backtest.inputs)
    return backtest.corpus.workspace.ensure(recipe, build)


def tuning_windows(
    calendar: Calendar, reported: Sequence[Window], settings: Settings
) -> list[Window]:
    """The windows to tune on, newest first. All end by the first cutoff that is reported."""
    window = reported[0]
    found: list[Window] = []
    while len(found) < settings.sweep.windows and window.training(calendar).any():
        window = Window(window.cutoff - window.months, window.months)
        if not window.shortfall(calendar):
            found.append(window)
    if not found:
        raise UserError(
            f"No window before {reported[0].label} has enough papers to tune on: "
            "give later --cutoffs."
        )
    return found


def simplex(start: FameSettings, divisions: int) -> list[Params]:
    """The start's loss weights, then a grid that sums to one. No weight is zero, an ablation."""
    steps = range(divisions + 1) if divisions else ()
    grid = [(a, b, divisions - a - b) for a in steps for b in steps if a + b <= divisions]
    points = (_LEAST_WEIGHT + (1 - 3 * _LEAST_WEIGHT) * np.array(grid) / max(divisions, 1)).round(3)
    shares = (dict(zip(WEIGHTS, point, strict=True)) for point in points.tolist())
    return [start.model_dump(include=set(WEIGHTS)), *shares]


def _search(
    backtest: Backtest, windows: list[Window], fixed: Collection[str]
) -> tuple[list[Trial], Trial, list[Trial]]:
    """The grid of loss weights, its best trial, and the distinct changes to that one."""
    settings, workspace = backtest.settings, backtest.corpus.workspace
    connect(settings.ray, workspace.root)
    field, scratch = Shared(backtest.field()), workspace.cache / "tune"
    # The objective is sent to the workers, so it holds these and not the whole corpus.
    inputs, known = backtest.inputs, backtest.known
    evaluator, cache = backtest.evaluator, backtest.cache

    def objective(base: Params, params: Params) -> Iterator[float]:
        """A step is a window, whose fit is cached. Each has its own seed, so none wins by luck."""
        own, found = _with(settings, base | params), []
        for number, window in enumerate(windows):
            run = BacktestRun(
                _FAME, window, own.fit.seed + number, _FAME.fingerprint(own, inputs), known
            )
            store(run, field.value, own, cache)
            found.append(evaluator.scores({run: cache.read_table(run.file)}).measure("spearman"))
            yield float(np.mean(found))

    points = simplex(settings.fame, settings.sweep.divisions)
    grid = grid_search(partial(objective, {}), points, scratch, "Loss weights")
    start = max(grid, key=lambda trial: trial.score)
    start = start._replace(params=dict(settings.fame) | start.params)
    choices = {name: values for name, values in CHOICES.items() if name not in fixed}
    distinct: dict[str, Trial] = {}
    if choices and settings.sweep.trials:
        budget = settings.sweep.trials, len(windows), settings.fit.seed
        vary = partial(objective, start.params)
        for trial in optuna_search(vary, choices, start, *budget, scratch, "Other settings"):
            if changes := _changes(start.params | trial.params, start.params):
                distinct.setdefault(str(changes), trial._replace(params=changes))
    return grid, start, list(distinct.values())


def _with(settings: Settings, params: Params) -> Settings:
    return settings.model_copy(update={"fame": settings.fame.model_copy(update=params)})


def _changes(params: Params, start: Params) -> Params:
    return {name: value for name, value in params.items() if value != start[name]}


def _summarise(trial: Trial) -> TrialSummary:
    return TrialSummary(settings=trial.params, spearman=trial.score, windows=trial.steps)
