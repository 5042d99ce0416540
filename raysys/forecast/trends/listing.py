"""Papers' impact among those of their age, and the papers that a result lists."""

import numpy as np
import pyarrow as pa

from raysys.config.forecasting import ImpactSettings
from raysys.corpus.clean.dates import Published
from raysys.forecast.data.field import Mask
from raysys.forecast.data.impact import (
    cohort_percentile,
    cohorts,
    impact_weight,
    maturity,
    normal_score,
)
from raysys.forecast.data.loading import Corpus
from raysys.forecast.library.links import link
from raysys.forecast.measurements import Measurement, mean_interval
from raysys.forecast.trends.results import ListedPaper
from raysys.stats import Floats, Indices

_FEWEST_FOR_IMPACT = 5


class Listing:
    def __init__(self, corpus: Corpus, impact: ImpactSettings) -> None:
        calendar, counted = corpus.calendar, corpus.calendar.counted
        self.retracted: Mask = np.array(corpus.column("retracted").fill_null(False), bool)
        self._percentile: Floats = np.full(len(counted), np.nan)
        """From 0 to 1 within its cohort; NaN for a paper without counts."""
        if counted.any():
            weight = impact_weight({n: s[counted] for n, s in corpus.signals.items()}, impact)
            cohort = cohorts(
                calendar.days[counted], calendar.year_only[counted], calendar.counted_on
            )
            self._percentile[counted] = cohort_percentile(weight, cohort)
        self._merit = normal_score(self._percentile) * maturity(calendar.days, calendar.counted_on)
        self._papers = corpus.index.select(["id", "title", "published", "precision", "citations"])
        for name in ("doi", "aliases", "survey"):
            self._papers = self._papers.append_column(name, corpus.column(name))

    def impact(self, rows: Indices) -> Measurement:
        known = 100 * self._percentile[rows][~np.isnan(self._percentile[rows])]
        if len(known) < _FEWEST_FOR_IMPACT:
            return Measurement(value=None, ci95=None)
        bounds = np.clip(mean_interval(known, ddof=1), 0, 100).round(1).tolist()
        return Measurement(value=round(float(known.mean()), 1), ci95=bounds)

    def key_papers(self, rows: Indices, closeness: Floats, count: int) -> list[ListedPaper]:
        """Those with most impact in the half nearest the centre, where young counts weigh less."""
        rows = rows[~self.retracted[rows]]
        central = rows[np.argsort(-closeness[rows], kind="stable")][: max(len(rows) // 2, count)]
        return self._listed(central[np.argsort(-self._merit[central], kind="stable")][:count])

    def _listed(self, rows: Indices) -> list[ListedPaper]:
        papers = self._papers.take(pa.array(rows, pa.int64())).to_pylist()
        return [
            ListedPaper(
                id=paper["id"],
                title=paper["title"] or paper["id"],
                published=str(Published(paper["published"], paper["precision"])),
                citations=paper["citations"],
                url=link(paper["id"], paper["doi"], paper["aliases"], paper["title"]),
                survey=bool(paper["survey"]),
                percentile=None if np.isnan(percentile) else round(100 * float(percentile), 1),
            )
            for paper, percentile in zip(papers, self._percentile[rows], strict=True)
        ]
