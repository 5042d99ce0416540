"""The `sweep` artefact: FAME tuned on early windows, and then tested on later ones."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import yaml

from raysys.config.forecasting import FameSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.backtest.evaluator import Leaderboard
from raysys.forecast.backtest.protocol import Backtest, BacktestSetup
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data.field import Calendar
from raysys.forecast.data.windows import Window
from raysys.forecast.inputs import FIELD, WINDOWS, check_periods, corpus_of, windows_of
from raysys.forecast.models import METHODS
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared
from raysys.runtime.tuning import Params, Trial, grid_search, optuna_search
from raysys.stage import Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe
from raysys.workspace.store import Workspace

BEST_FILE = "best.yaml"
WEIGHTS = ("spine_weight", "inspiration_weight", "vanguard_weight")
CHOICES: dict[str, tuple[Any, ...]] = {
    "topics": (1, 2, 4),
    "half_life_years": (2.0, 4.0, 8.0),
    "pace": (0.0, 0.03, 0.06, 0.12),
    "softness": (0.5, 1.0, 2.0),
    "align_margin": (0.0, 0.25, 0.5),
    "dropout": (0.15, 0.3, 0.5),
    "learning_rate": (2.5e-3, 5e-3, 1e-2),
    "weight_decay": (1.0, 3.0, 10.0),
    "steps": (80, 160),
    "hidden_dim": (128, 256),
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


class SweepResult(SweepSummary, Result):
    config: str


def recipe(context: Context) -> Recipe:
    """The search leaves alone the settings that a flag has named, now or in the last sweep."""
    settings, before = context.settings, context.stored.get("sweep")
    flags = context.overrides.overrides
    fixed = {key.removeprefix("fame.") for key in flags if key.startswith("fame.")}
    fixed.update(before.settings["fixed"] if before else ())
    chosen = settings.sections("sweep", "backtest", "impact", "fame", "baselines")
    del chosen["backtest"]["forecasters"]
    chosen |= {"seed": settings.fit.seed, "fixed": sorted(fixed), "revision": _FAME.revision}
    return Recipe(name="sweep", settings=chosen, inputs=context.inputs(*FIELD, "graph"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    settings, fixed = context.settings, recipe.settings["fixed"]
    backtest = Backtest(corpus_of(context), settings, context["embeddings"], context["graph"])
    windows = tuning_windows(backtest.corpus.calendar, backtest.windows, settings)
    grid, best, searched = search([(backtest, windows)], fixed)
    tuned = _with(settings, best.params)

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


def result(context: Context) -> SweepResult:
    config = f"{context.folder('sweep')}/{BEST_FILE}"
    notices = context.notices_of("papers", "sweep")
    return SweepResult.from_stage(context["sweep"], config=config, notices=notices)


def _check_windows(context: Context) -> None:
    tuning_windows(corpus_of(context).calendar, windows_of(context), context.settings)


STAGE = Stage(
    needs=(*FIELD, "graph"),
    settings=("sweep", *WINDOWS, "impact"),
    offers=("embeddings",),
    recipe=recipe,
    build=build,
    result=result,
    trained=True,
    in_report=True,
    check=check_periods,
    check_input={"papers": _check_windows},
)


def tuning_windows(
    calendar: Calendar, reported: Sequence[Window], settings: Settings
) -> list[Window]:
    """The windows to tune on, newest first. All end by the first cutoff that is reported."""
    window = reported[0]
    windows: list[Window] = []
    while len(windows) < settings.sweep.windows and window.training(calendar).any():
        window = Window(window.cutoff - window.months, window.months)
        if not window.shortfall(calendar):
            windows.append(window)
    if not windows:
        raise UserError(
            f"No window before {reported[0].label} has enough papers to tune on: "
            "give later --cutoffs."
        )
    return windows


def simplex(start: FameSettings, divisions: int) -> list[Params]:
    """The start's loss weights, then a grid that sums to one. No weight is zero, an ablation."""
    steps = range(divisions + 1) if divisions else ()
    grid = [(a, b, divisions - a - b) for a in steps for b in steps if a + b <= divisions]
    points = (_LEAST_WEIGHT + (1 - 3 * _LEAST_WEIGHT) * np.array(grid) / max(divisions, 1)).round(3)
    shares = (dict(zip(WEIGHTS, point, strict=True)) for point in points.tolist())
    return [start.model_dump(include=set(WEIGHTS)), *shares]


def search(
    tests: Sequence[tuple[Backtest, Sequence[Window]]], fixed: Collection[str]
) -> tuple[list[Trial], Trial, list[Trial]]:
    """The grid of loss weights, the winner with all its settings, and the distinct later trials.

    A trial's score is the mean over `tests`, which are backtests with the same FAME settings,
    each beside its windows to tune on.
    """
    settings, workspace = tests[0][0].settings, tests[0][0].corpus.workspace
    connect(settings.ray, workspace.root)
    scratch = workspace.cache / "tune"
    measures = [_window_measures(backtest, windows) for backtest, windows in tests]
    steps = max(map(len, measures))

    def objective(base: Params, params: Params) -> Iterator[float]:
        """A step is the next window of each test that has one left."""
        trial_settings = _with(settings, base | params)
        spearmans: list[list[float]] = [[] for _ in measures]
        for step in range(steps):
            for so_far, by_window in zip(spearmans, measures, strict=True):
                if step < len(by_window):
                    so_far.append(by_window[step](trial_settings))
            yield float(np.mean([np.mean(so_far) for so_far in spearmans]))

    points = simplex(settings.fame, settings.sweep.divisions)
    grid = grid_search(partial(objective, {}), points, scratch, "Loss weights")
    start = max(grid, key=lambda trial: trial.score)
    start = start._replace(params=dict(settings.fame) | start.params)
    choices = {name: values for name, values in CHOICES.items() if name not in fixed}
    distinct: dict[str, Trial] = {}
    if choices and settings.sweep.trials:
        budget = settings.sweep.trials, steps, settings.fit.seed
        vary = partial(objective, start.params)
        for trial in optuna_search(vary, choices, start, *budget, scratch, "Other settings"):
            if changes := _changes(start.params | trial.params, start.params):
                distinct.setdefault(str(changes), trial._replace(params=changes))
    best = max([start, *distinct.values()], key=lambda trial: (trial.steps, trial.score))
    return grid, best._replace(params=start.params | best.params), list(distinct.values())


def _window_measures(
    backtest: Backtest, windows: Sequence[Window]
) -> list[Callable[[Settings], float]]:
    """For each window, a function from settings to FAME's Spearman, whose fits are cached."""
    # The functions are sent to the workers, so they hold these and not the whole corpus.
    field, inputs, known = Shared(backtest.field()), backtest.inputs, backtest.known
    evaluator, root = backtest.evaluator, backtest.corpus.workspace.root

    def measure(number: int, window: Window, settings: Settings) -> float:
        seed = settings.fit.seed + number  # each window has its own, so no trial wins by one seed
        run = BacktestRun(_FAME, window, seed, _FAME.fingerprint(settings, inputs), known)
        job = run.job(Workspace(root), settings)
        job.store(field.value)
        return float(evaluator.scores({run: job.result()}).measure("spearman").mean())

    return [partial(measure, number, window) for number, window in enumerate(windows)]


def _with(settings: Settings, params: Params) -> Settings:
    return settings.model_copy(update={"fame": settings.fame.model_copy(update=params)})


def _changes(params: Params, start: Params) -> Params:
    return {name: value for name, value in params.items() if value != start[name]}


def _summarise(trial: Trial) -> TrialSummary:
    return TrialSummary(settings=trial.params, spearman=trial.score, windows=trial.steps)
