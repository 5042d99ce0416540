"""Later papers scored as drafts, whole and cut down, by a model and scale from before them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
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
from raysys.forecast.measurements import (
    Measurement,
    ReliabilityBin,
    mean_interval,
)
from raysys.forecast.models import method_named
from raysys.forecast.models.novelty import nearest
from raysys.forecast.scoring.calibration import CONSTANT, TOP, interval_score
from raysys.forecast.scoring.scale import Calibrator, Scale, rewritten, titles_of
from raysys.ideate.data.sentences import goal_and_idea
from raysys.records import Record
from raysys.stats import Floats
from raysys.workspace.manifest import digest

WHOLE = "title and abstract"
_CHANCE_BOUNDS = (0.03, 0.07, 0.15, 0.25)


class IntervalMetrics(Record):
    """How well the 80% intervals and the chances of the top tenth held."""

    papers: int
    unstated: int
    coverage: Measurement
    width: float
    interval_score: float
    constant_interval_score: float
    gain: Measurement
    brier: float
    constant_brier: float
    bins: list[ReliabilityBin]


class FormMetrics(ForecasterMetrics):
    loss: SpearmanGap | None
    far: float
    calibration: IntervalMetrics | None


class DraftsResult(Record):
    forecaster: str
    forms: dict[str, FormMetrics]


@dataclass(frozen=True)
class DraftRun:
    run: BacktestRun
    encoder: Callable[[], Encoder] | None

    @property
    def name(self) -> str:
        return f"drafts for {self.run.name}"

    @property
    def file(self) -> str:
        return f"{digest(['drafts', self.run.file])}.parquet"

    def table(self, field: Field, settings: Settings) -> pa.Table:
        """For each form of draft, a column of scores and one for each thing said of them."""
        method, window = self.run.method, self.run.window
        past = field.without(~window.training(field.calendar))
        calibrator = Calibrator(past, method, settings, self.encoder)
        scale = Scale(calibrator.reference() | calibrator.calibrations()[0])
        model, history = self.run.model(field, settings), self.run.history(field, settings)
        papers = field.papers(window.test(field.calendar))
        papers = replace(papers, days=np.full_like(papers.days, history.days.max()))
        columns: dict[str, Any] = {}
        for form, drafts in self._forms(papers):
            scores = method.forecaster.predict(model, drafts)
            closest = nearest(drafts.vectors, history.vectors, 1)[1][:, 0]
            outlook = scale.outlook(drafts, scores, closest)
            low, high = outlook.interval.T
            said = {"chance": outlook.chance, "low": low, "high": high, "far": outlook.far}
            columns |= {form: scores} | {f"{form}/{key}": value for key, value in said.items()}
        return pa.table(columns)

    def _forms(self, papers: Papers) -> Iterator[tuple[str, Papers]]:
        if self.run.method.uses_references and len(papers.references.values):
            yield "with references", papers
        yield WHOLE, papers.without_references()
        if self.encoder is None:
            return
        encoder, titles = self.encoder(), titles_of(papers)
        untitled = pa.repeat("", len(titles))
        pairs = [  # where no sentence tells of a method, the title stands in
            goal_and_idea(title, text.removeprefix(title).lstrip(". ")) or ("", title)
            for title, text in zip(titles, papers.texts.to_pylist(), strict=True)
        ]
        both = [" ".join(pair).strip() for pair in pairs]
        yield "goal and idea", rewritten(papers, both, encoder, untitled)
        yield "idea alone", rewritten(papers, [idea for _, idea in pairs], encoder, untitled)
        yield "title alone", rewritten(papers, titles, encoder, papers.titles)


def drafts(backtest: Backtest) -> DraftsResult:
    name, encoder = backtest.settings.fit.forecaster, local_encoder(backtest.embeddings)
    runs = [
        run for run in backtest.runs(method_named(name)) if run.seed == backtest.settings.fit.seed
    ]
    done = backtest.finish([DraftRun(run, encoder) for run in runs], "Drafts")
    tables = {job.run: table for job, table in done.items()}
    whole, said = backtest.evaluator.scores(tables, WHOLE), pa.concat_tables(tables.values())
    place = np.concatenate([percentile_of(own.truth) for own in whole.windows.values()])
    forms = {}
    for form in (column for column in said.column_names if "/" not in column):
        scores = backtest.evaluator.scores(tables, form)
        chance, low, high = (said[f"{form}/{key}"].to_numpy() for key in ("chance", "low", "high"))
        forms[form] = FormMetrics(
            **dict(scores.metrics()),
            loss=None if form == WHOLE else scores.against(whole),
            far=said[f"{form}/far"].to_numpy().mean(),
            calibration=judged(chance, low, high, place),
        )
    return DraftsResult(forecaster=name, forms=forms)


def judged(chance: Floats, low: Floats, high: Floats, place: Floats) -> IntervalMetrics | None:
    """A paper of which nothing was said counts as given the constant interval and chance."""
    silent = np.isnan(chance)
    if silent.all():
        return None
    chance, truth, top = np.where(silent, TOP, chance), 100 * place, place > 1 - TOP
    low, high = np.where(silent, CONSTANT[0], low), np.where(silent, CONSTANT[1], high)
    own = interval_score(low, high, truth)
    constant = interval_score(np.array(CONSTANT[0]), np.array(CONSTANT[1]), truth)
    covered, gain = (low <= truth) & (truth <= high), constant - own
    return IntervalMetrics(
        papers=len(truth),
        unstated=silent.sum(),
        coverage=Measurement(value=covered.mean(), ci95=mean_interval(covered)),
        width=np.mean(high - low),
        interval_score=own.mean(),
        constant_interval_score=constant.mean(),
        gain=Measurement(value=gain.mean(), ci95=mean_interval(gain)),
        brier=np.mean((chance - top) ** 2),
        constant_brier=np.mean((TOP - top) ** 2),
        bins=ReliabilityBin.each(chance, top, np.digitize(chance, _CHANCE_BOUNDS)),
    )
