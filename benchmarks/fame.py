"""FAME beside other forecasters, what its edges say, and what it adds to the default.

python -m benchmarks.fame compare NAME,NAME WORKSPACE:CUTOFFS[:known] ...
python -m benchmarks.fame edges WORKSPACE:CUTOFFS ...
python -m benchmarks.fame blend WORKSPACE:CUTOFFS[:known] ...

A name is a forecaster's, and may change FAME's settings, as in `fame/pace=0/softness=0`.
Fits run in this process, and are kept in the workspace's cache.
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
import yaml
from scipy.stats import spearmanr, zscore
from sklearn.linear_model import Ridge

from benchmarks.windows import backtest_of
from raysys.config.forecasting import FAME_AS_PUBLISHED, FameSettings
from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import ForecasterScores
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.backtest.runs import SUBJECT, BacktestRun
from raysys.forecast.data import topics
from raysys.forecast.data.field import Field, History
from raysys.forecast.data.impact import recency
from raysys.forecast.models import fame, losses, method_named
from raysys.stats import Floats

_BLEND_WEIGHTS = (0.1, 0.25, 0.5)
_PENALTY, _HALF_LIFE_YEARS = 10, 3


def compare(backtest: Backtest, field: Field, names: str) -> None:
    shipped = backtest.evaluator.scores(_tables(backtest, field, "fame"))
    print(f"  fame: {shipped.measure('spearman').mean():.3f}")
    for name in names.split(","):
        other = backtest.evaluator.scores(_tables(backtest, field, name))
        print(f"  {name}: {other.measure('spearman').mean():.3f}; fame {_gain(shipped, other)}")


def blend(backtest: Backtest, field: Field) -> None:
    """The default's standardised score, plus a weight times that of one FAME fit."""
    default, fits = _tables(backtest, field, "default"), _tables(backtest, field, "fame")
    one_fit = {run.window: fits[run] for run in fits if run.seed == backtest.settings.fit.seed}
    for column in sorted({*next(iter(default.values())).column_names} - {SUBJECT}):
        alone = backtest.evaluator.scores(default, column)
        print(f"  default ({column}): {alone.measure('spearman').mean():.3f}")
        for weight in _BLEND_WEIGHTS:
            blended = {
                run: pa.table(
                    {"score": zscore(table[column]) + weight * zscore(one_fit[run.window]["score"])}
                )
                for run, table in default.items()
            }
            print(f"    with {weight} of fame: {_gain(backtest.evaluator.scores(blended), alone)}")


def edges(backtest: Backtest, field: Field) -> None:
    """How the two ends of an edge rank, and how well the direction of edges alone forecasts."""
    figures: dict[str, list[float]] = {}
    for window in backtest.windows:
        history = field.history(window.training(field.calendar), backtest.settings.impact)
        test = window.test(field.calendar)
        earlier, later = history.percentiles()[history.edges]
        row = {"earlier end's standing": earlier.mean(), "later end's": later.mean()}
        row["share that rise"] = np.mean(later > earlier)
        graphs = {
            "edges": history.edges,
            "rising edges": history.edges[:, later > earlier],
            "random edges": fame.random_edges(history.days, 0),
        }
        for name, (start, end) in graphs.items():
            steps = history.vectors[end] - history.vectors[start]
            weight = recency(history.days, _HALF_LIFE_YEARS)[end]
            score = field.vectors[test] @ _forwards(
                steps, weight * len(history.days) / weight.sum()
            )
            row[f"Spearman of {name}"] = spearmanr(score, backtest.evaluator.truth[test])[0]
        for name, value in (row | _inside_a_published_fit(history)).items():
            figures.setdefault(name, []).append(value)
    for name, values in figures.items():
        print(f"  {name}: {np.mean(values):.2f}")


def _inside_a_published_fit(history: History) -> dict[str, float]:
    """What the inspiration loss does, under the paper's equations and loss weights."""
    weights = {"spine_weight": 1, "inspiration_weight": 0.1, "vanguard_weight": 1}
    options = FameSettings(**FAME_AS_PUBLISHED, **weights, align_margin=0.5)
    model = fame.fit(history, Settings(fame=options), 0)
    network, time = fame.load(model).float(), fame.clock_time(model, history.days).float()
    topic = topics.assign(history.vectors, model["centroids"])
    fame_loss = fame.FameLoss(history, time.numpy(), topic, options)
    everything = np.arange(len(time)), history.edges
    _, inspiration, vanguard = (
        weight * torch.autograd.grad(term, network.mapper[0].weight, retain_graph=True)[0].flatten()
        for term, weight in zip(
            fame_loss.terms(network, *everything), weights.values(), strict=True
        )
    )
    (start, end), vectors = history.edges, torch.tensor(history.vectors)
    _, momentum = network.spine_and_momentum(torch.tensor(topic[end]), time[end])
    later = network.place(vectors[end], time[end])
    earlier, redated = (network.place(vectors[start], time[rows]) for rows in (start, end))
    return {
        "inspiration's gradient over vanguard's": (inspiration.norm() / vanguard.norm()).item(),
        "their cosine": torch.cosine_similarity(inspiration, vanguard, 0).item(),
        "an edge's cosine": losses.impact_score(later, earlier, momentum, 0).mean().item(),
        "with one date for both": losses.impact_score(later, redated, momentum, 0).mean().item(),
    }


def _forwards(steps: Floats, weight: Floats) -> Floats:
    """The direction along which each step is most nearly one unit long."""
    ridge = Ridge(_PENALTY, fit_intercept=False).fit(steps, np.ones(len(steps)), weight)
    return np.asarray(ridge.coef_)


def _tables(backtest: Backtest, field: Field, name: str) -> dict[BacktestRun, pa.Table]:
    method, *changes = name.split("/")
    options = yaml.safe_load("{" + ", ".join(changes).replace("=", ": ") + "}")
    settings = backtest.settings.model_copy(update={"fame": FameSettings(**options)})
    backtest = replace(backtest, settings=settings)
    jobs = {run: backtest.job(run) for run in backtest.runs(method_named(method))}
    for job in jobs.values():
        job.store(field)
    return {run: job.result() for run, job in jobs.items()}


def _gain(first: ForecasterScores, second: ForecasterScores) -> str:
    gap = first.against(second)
    return f"{gap.difference:+.3f} ({gap.ci95[0]:.3f} to {gap.ci95[1]:.3f})"


def main(command: str, *arguments: str) -> None:
    commands: dict[str, Callable[..., None]] = {"compare": compare, "edges": edges, "blend": blend}
    names, tests = (arguments[:1], arguments[1:]) if command == "compare" else ((), arguments)
    for test in tests:
        print(test, flush=True)
        backtest = backtest_of(test)
        commands[command](backtest, backtest.field(), *names)


if __name__ == "__main__":
    main(*sys.argv[1:])
