"""A backtest's run: the fit of one forecaster at one cutoff with one seed, and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.data.field import Calendar, Field, History, Papers, day_number
from raysys.forecast.data.impact import cohort_percentile, cohorts
from raysys.forecast.data.labels import YEARLY, DatedCitations
from raysys.forecast.data.windows import Window
from raysys.forecast.jobs import Job
from raysys.forecast.models import Method, stack
from raysys.stats import Floats, spearman
from raysys.workspace.folder import Tensors
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace

TEXT_ONLY, SUBJECT = "text_only", "subject"
_LEAST_AGREEMENT = 0.5
_BLOCK = 16_384


@dataclass(frozen=True)
class BacktestRun:
    method: Method
    window: Window
    seed: int
    identity: str
    known: bool = False
    """Whether it learns only from the citations that had been made by the cutoff."""

    @property
    def name(self) -> str:
        return f"{self.method.name} at {self.window.label}"

    @property
    def file(self) -> str:
        parts = [self.identity, self.window.label, self.window.months, self.seed]
        return f"{digest([*parts, 'known'] if self.known else parts)}.parquet"

    @property
    def known_on(self) -> float | None:
        return day_number(self.window.cutoff) if self.known else None

    def history(self, field: Field, settings: Settings) -> History:
        return field.history(self.window.training(field.calendar), settings.impact, self.known_on)

    def model(self, field: Field, settings: Settings) -> Tensors:
        return self.method.forecaster.fit(self.history(field, settings), settings, self.seed)

    def table(self, field: Field, settings: Settings) -> pa.Table:
        """The window's scores; also those from text alone and their subjects', if it has such."""
        model, rows = self.model(field, settings), np.flatnonzero(self.window.test(field.calendar))
        blocks = map(field.store.take, np.split(rows, range(_BLOCK, len(rows), _BLOCK)))
        table = pa.concat_tables(self._scores(model, papers) for papers in blocks).combine_chunks()
        if self.method.has_parts and not len(field.references.values):
            return table.drop_columns(TEXT_ONLY)
        return table

    def job(self, workspace: Workspace, settings: Settings) -> Job:
        compute = partial(self.table, settings=settings)
        return Job(self.name, workspace.cache / "backtest", self.file, compute, fits=self.method)

    def _scores(self, model: Tensors, papers: Papers) -> pa.Table:
        if not self.method.has_parts:
            return pa.table({"score": self.method.forecaster.predict(model, papers)})
        scores = stack.discounted(model, papers)
        subject = stack.subject_scores(model, papers.vectors)
        return pa.table({"score": scores.total, TEXT_ONLY: scores.text, SUBJECT: subject})


def can_run_live(
    calendar: Calendar, dated: DatedCitations | None, truth: Floats, windows: Sequence[Window]
) -> bool:
    """Whether the citations made by each cutoff are known well enough to learn from.

    Citations from inside the corpus serve only if they rank papers much as the counts do.
    """
    if dated is None:
        return False
    if dated.source == YEARLY:
        return all((window.training(calendar) & dated.covered).any() for window in windows)
    rows = np.flatnonzero(calendar.counted)
    inside = dated.before(calendar.end[rows].max() + 1)[rows]
    cohort = cohorts(calendar.days[rows], calendar.year_only[rows], calendar.counted_on)
    percentiles = cohort_percentile(inside, cohort), cohort_percentile(truth[rows], cohort)
    return bool(spearman(*percentiles, np.ones((1, len(rows))))[0] > _LEAST_AGREEMENT)
