"""Two KernelPCA components of the manifold and of the raw vectors (the paper's figures 5 and 6)."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data import topics
from raysys.forecast.data.field import Field, Papers
from raysys.forecast.data.impact import impact_weight
from raysys.forecast.models import METHODS
from raysys.records import Record
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Folder, Tensors
from raysys.workspace.manifest import digest

FILE = "views.parquet"
RAW = "mlp"
MANIFOLDS = ("fame", "fame-no-spine", "fame-no-inspiration", "fame-no-vanguard")

_WINDOWS, _TOP = 3, 5
_MOST_PAST, _MOST_NEW, _SPINE_POINTS = 500, 300, 24

Points = tuple[Floats, Indices, Floats]
"""Places, topics and days."""


class ViewsResult(Record):
    cutoffs: list[str]


def views(backtest: Backtest, folder: Folder) -> ViewsResult:
    windows, jobs = backtest.windows[-_WINDOWS:], []
    wanted = [(name, window) for window in windows for name in (RAW, "fame")]
    wanted += [(name, windows[-1]) for name in MANIFOLDS[1:]]
    for name, window in wanted:
        run = next(run for run in backtest.runs(METHODS[name]) if run.window == window)
        file, view = f"{digest(['view', run.file])}.parquet", partial(_view, run, backtest.settings)
        jobs.append(replace(backtest.job(run), name=f"view of {run.name}", file=file, compute=view))
    folder.write_table(FILE, pa.concat_tables(backtest.finish(jobs, "Views")))
    return ViewsResult(cutoffs=[window.label for window in windows])


def _view(run: BacktestRun, settings: Settings, field: Field) -> pa.Table:
    """A row for each point. Its `part` is past, new or spine."""
    draw = np.random.default_rng(0)
    model, test = run.model(field, settings), run.window.test(field.calendar)
    new, history = field.papers(test), run.history(field, settings)
    past = history.take(np.sort(draw.permutation(len(history.days))[:_MOST_PAST]))
    predicted = _top(run.method.forecaster.predict(model, new))
    true = _top(impact_weight(field.signals, settings.impact)[test])
    shown = np.union1d(draw.permutation(len(new.days))[:_MOST_NEW], [*predicted, *true])
    new = new.take(shown)
    papers = {"past": past, "new": new}

    if run.method.name == RAW:
        parts = _in_text_space(papers)
    else:
        span = np.linspace(past.days.min(), new.days.max(), _SPINE_POINTS)
        parts = _on_manifold(model, papers, span)
    places, topic, days = map(np.concatenate, zip(*parts.values(), strict=True))
    part = np.repeat(list(parts), [len(part_days) for _, _, part_days in parts.values()])
    row = np.full(len(part), -1)
    row[part == "new"] = shown
    titles = dict(zip(shown, new.titles.to_pylist(), strict=True))
    x, y = _project(places).T
    marked = {"predicted": np.isin(row, predicted), "true": np.isin(row, true)}
    return pa.table(
        {
            "method": pa.repeat(run.method.name, len(part)),
            "cutoff": pa.repeat(run.window.label, len(part)),
            **{"part": part, "topic": topic, "day": days, "x": x, "y": y, **marked},
            "title": [titles[n] if n in (*predicted, *true) else "" for n in row],
        }
    )


def _in_text_space(papers: dict[str, Papers]) -> dict[str, Points]:
    return {name: (p.vectors, np.zeros(len(p.days), int), p.days) for name, p in papers.items()}


def _on_manifold(model: Tensors, papers: dict[str, Papers], span: Floats) -> dict[str, Points]:
    """The places of each group of papers, and of the spines over the days of `span`."""
    import torch

    from raysys.forecast.models import fame

    network, parts = fame.load(model).requires_grad_(False), {}
    for name, group in papers.items():
        z = network.place(torch.tensor(group.vectors).double(), fame.clock_time(model, group.days))
        parts[name] = z.numpy(), topics.assign(group.vectors, model["centroids"]), group.days
    count = len(model["centroids"])
    topic, days = np.repeat(np.arange(count), len(span)), np.tile(span, count)
    spines = network.spine_at(torch.tensor(topic), fame.clock_time(model, days))
    return {**parts, "spine": (spines.numpy(), topic, days)}


def _project(places: Floats) -> Floats:
    """The kernel's width follows the points' spread, which differs greatly between models."""
    from sklearn.decomposition import KernelPCA

    gamma = 0.5 / (places.var(axis=0).sum() or 1)
    projection = KernelPCA(2, kernel="rbf", gamma=gamma, eigen_solver="dense")
    return np.asarray(projection.fit_transform(places.astype(np.float64)))


def _top(values: Floats) -> Indices:
    return np.argsort(-values, kind="stable")[:_TOP]
