"""Jobs whose tables are cached. A `BacktestRun` is the fit of one forecaster, window and seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.data.field import Calendar, Field, History, day_number
from raysys.forecast.data.impact import cohort_percentile, cohorts
from raysys.forecast.data.labels import YEARLY, DatedCitations
from raysys.forecast.data.windows import Window
from raysys.forecast.models import Method, stack
from raysys.stats import Floats, spearman
from raysys.workspace.folder import Folder, Tensors
from raysys.workspace.manifest import digest

TEXT_ONLY, SUBJECT = "text_only", "subject"
_LEAST_AGREEMENT = 0.5
_BLOCK = 16_384


class CachedJob(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def file(self) -> str:
        """The table's name in the cache, which changes whenever its content may."""

    def table(self, field: Field, settings: Settings) -> pa.Table: ...


AnyJob = TypeVar("AnyJob", bound=CachedJob)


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
        model, predict = self.model(field, settings), self.method.forecaster.predict
        rows, tables = np.flatnonzero(self.window.test(field.calendar)), []
        for papers in map(field.store.take, np.split(rows, range(_BLOCK, len(rows), _BLOCK))):
            columns = {"score": predict(model, papers)}
            if self.method.uses_references and len(field.references.values):
                columns[TEXT_ONLY] = predict(model, papers.without_references())
            if self.method.has_parts:
                columns[SUBJECT] = stack.subject_scores(model, papers.vectors)
            tables.append(pa.table(columns))
        return pa.concat_tables(tables).combine_chunks()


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
    standings = cohort_percentile(inside, cohort), cohort_percentile(truth[rows], cohort)
    return bool(spearman(*standings, np.ones((1, len(rows))))[0] > _LEAST_AGREEMENT)


def store(job: CachedJob, field: Field, settings: Settings, cache: Folder) -> None:
    if not cache.exists(job.file):
        cache.write_table(job.file, job.table(field, settings))
