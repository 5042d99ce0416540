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
from raysys.forecast.measurements import ReliabilityBin
from raysys.forecast.models import method_named
from raysys.forecast.models.novelty import nearest
from raysys.forecast.scoring.calibration import TOP_TENTH
from raysys.forecast.scoring.scale import Calibrator, Centre, Scale, rewritten, titles_of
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


@dataclass(frozen=True)
class DraftRun:
    run: BacktestRun
    encoder: Callable[[], Encoder] | None

    @property
    def name(self) -> str:
        return f"drafts for {self.run.name}"

    @property
    def file(self) -> str:
        return f"{digest(['drafts', 2, self.run.file])}.parquet"

    def table(self, field: Field, settings: Settings) -> pa.Table:
        """For each form of draft, a column of scores and one for each thing said of them."""
        method, window = self.run.method, self.run.window
        past = field.without(~window.training(field.calendar))
        calibrator = Calibrator(past, method, settings, self.encoder)
        model, history = self.run.model(field, settings), self.run.history(field, settings)
        scale = Scale.of(calibrator.reference() | calibrator.calibrations()[0], model)
        papers = field.papers(window.test(field.calendar))
        papers = replace(papers, days=np.full_like(papers.days, history.days.max()))
        columns: dict[str, Any] = {}
        for form, drafts in self._forms(papers):
            scores = method.forecaster.predict(model, drafts)
            closest = nearest(drafts.vectors, history.vectors, 1)[1][:, 0]
            columns[form] = scores
            columns[f"{form}/chance"] = scale.outlook(drafts, scores).top_tenth
            columns[f"{form}/far"] = scale.is_far(drafts, closest, Centre.of(history.vectors))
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
        forms[form] = FormMetrics(
            **dict(scores.metrics()),
            loss=None if form == WHOLE else scores.against(whole),
            far=said[f"{form}/far"].to_numpy().mean(),
            calibration=judged(said[f"{form}/chance"].to_numpy(), place),
        )
    return DraftsResult(forecaster=name, forms=forms)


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
