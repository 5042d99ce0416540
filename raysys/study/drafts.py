"""Later papers scored as drafts, whole and cut down, by a model and scale from before them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import ForecasterMetrics, SpearmanGap
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data.field import Field, Papers
from raysys.forecast.data.impact import percentile_of
from raysys.forecast.embeddings.embed import local_encoder
from raysys.forecast.embeddings.encoder import Encoder
from raysys.forecast.measurements import ReliabilityBin
from raysys.forecast.models import method_named
from raysys.forecast.models.novelty import nearest
from raysys.forecast.scoring.calibration import TOP_TENTH, calibrate, calibration_runs
from raysys.forecast.scoring.folds import HeldOut, fit_older
from raysys.forecast.scoring.scale import Centre, Scale, limits, rewritten, titles_of
from raysys.ideate.data.sentences import goal_and_idea
from raysys.records import Record
from raysys.stats import Floats
from raysys.workspace.manifest import digest

WHOLE = "title and abstract"
_CHANCE_BOUNDS = (0.03, 0.07, 0.15, 0.25)


class ChanceMetrics(Record):
    """How well the chances of the top tenth held."""

    papers: int
    unstated: int
    brier: float
    constant_brier: float
    bins: list[ReliabilityBin]


class FormMetrics(ForecasterMetrics):
    loss: SpearmanGap | None
    far: float
    calibration: ChanceMetrics | None


class DraftsResult(Record):
    forecaster: str
    forms: dict[str, FormMetrics]


def drafts(backtest: Backtest) -> DraftsResult:
    settings, encoder = backtest.settings, local_encoder(backtest.embeddings)
    runs = backtest.runs(method_named(settings.fit.forecaster))
    runs = [run for run in runs if run.seed == settings.fit.seed]
    jobs = [
        replace(
            backtest.job(run),
            name=f"drafts for {run.name}",
            file=f"{digest(['drafts', 2, run.file])}.parquet",
            compute=partial(_scored_forms, run, settings, encoder),
        )
        for run in runs
    ]
    tables = dict(zip(runs, backtest.finish(jobs, "Drafts"), strict=True))
    whole, together = backtest.evaluator.scores(tables, WHOLE), pa.concat_tables(tables.values())
    place = np.concatenate([percentile_of(window.truth) for window in whole.windows.values()])
    forms = {}
    for form in (column for column in together.column_names if "/" not in column):
        scores = backtest.evaluator.scores(tables, form)
        forms[form] = FormMetrics(
            **dict(scores.metrics()),
            loss=None if form == WHOLE else scores.against(whole),
            far=together[f"{form}/far"].to_numpy().mean(),
            calibration=judged(together[f"{form}/chance"].to_numpy(), place),
        )
    return DraftsResult(forecaster=settings.fit.forecaster, forms=forms)


def _scored_forms(
    run: BacktestRun, settings: Settings, load: Callable[[], Encoder] | None, field: Field
) -> pa.Table:
    """For each form of draft, a column of scores and one for each thing said of them."""
    model, history = run.model(field, settings), run.history(field, settings)
    past, encoder = field.without(~run.window.training(field.calendar)), load() if load else None
    held_out = HeldOut.of(past, settings, fit_older(past, settings))
    earlier_runs = calibration_runs(past, settings, run.method, run.identity)
    chances, _ = calibrate(past, settings, {r: r.table(past, settings) for r in earlier_runs})
    scale = Scale.of(limits(held_out, encoder, settings.fit.seed) | chances, model)

    papers = field.papers(run.window.test(field.calendar))
    papers = replace(papers, days=np.full_like(papers.days, history.days.max()))
    forms = {WHOLE: papers.without_references()} | (_cut_down(papers, encoder) if encoder else {})
    if run.method.uses_references and len(papers.references.values):
        forms = {"with references": papers} | forms
    columns: dict[str, Any] = {}
    for form, texts in forms.items():
        columns[form] = scores = run.method.forecaster.predict(model, texts)
        closest = nearest(texts.vectors, history.vectors, 1)[1][:, 0]
        columns[f"{form}/chance"] = scale.outlook(texts, scores).top_tenth
        columns[f"{form}/far"] = scale.is_far(texts, closest, Centre.of(history.vectors))
    return pa.table(columns)


def _cut_down(papers: Papers, encoder: Encoder) -> dict[str, Papers]:
    titles = titles_of(papers)
    untitled = pa.repeat("", len(titles))
    pairs = [  # where no sentence tells of a method, the title stands in
        goal_and_idea(title, text.removeprefix(title).lstrip(". ")) or ("", title)
        for title, text in zip(titles, papers.texts.to_pylist(), strict=True)
    ]
    both = [" ".join(pair).strip() for pair in pairs]
    return {
        "goal and idea": rewritten(papers, both, encoder, untitled),
        "idea alone": rewritten(papers, [idea for _, idea in pairs], encoder, untitled),
        "title alone": rewritten(papers, titles, encoder, papers.titles),
    }


def judged(chance: Floats, place: Floats) -> ChanceMetrics | None:
    """A paper of which nothing was said counts as given the constant chance."""
    silent = np.isnan(chance)
    if silent.all():
        return None
    chance, top = np.where(silent, TOP_TENTH, chance), place > 1 - TOP_TENTH
    return ChanceMetrics(
        papers=len(place),
        unstated=silent.sum(),
        brier=np.mean((chance - top) ** 2),
        constant_brier=np.mean((TOP_TENTH - top) ** 2),
        bins=ReliabilityBin.each(chance, top, np.digitize(chance, _CHANCE_BOUNDS)),
    )
