"""Papers with less impact than a model that never learnt from them forecasts."""

import numpy as np
import numpy.typing as npt

from raysys.forecast.data.field import Papers
from raysys.forecast.data.impact import DAYS_A_YEAR, cohort_percentile
from raysys.forecast.data.loading import Corpus
from raysys.forecast.models import method_named
from raysys.forecast.models.bibliography import as_drafts
from raysys.forecast.models.form import has_form
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.folds import read_folds
from raysys.forecast.trends.growth import FEWEST_IN_PERIOD, Periods
from raysys.forecast.trends.listing import Listing
from raysys.forecast.trends.results import UnderCited, UnderCitedPaper
from raysys.forecast.trends.topics import SPAN, Timeline
from raysys.stats import Floats, Indices, spearman
from raysys.workspace.manifest import Manifest

_HIGH_FORECAST, _LOW_IMPACT = 0.8, 0.5
_BLOCK = 4096


def under_cited(
    corpus: Corpus,
    timeline: Timeline,
    model: Manifest,
    periods: Periods,
    listing: Listing,
    topic_names: npt.NDArray[np.object_],
    count: int,
) -> UnderCited | None:
    """Looks among the latest papers that have had a year to be cited. None if they are too few."""
    calendar, read = corpus.calendar, timeline.reader
    papers = Papers(read.texts, timeline.vectors, calendar.days, read.titles, corpus.references)
    is_ripe = calendar.counted & (calendar.end + DAYS_A_YEAR <= calendar.counted_on)
    whole = has_form(papers)
    if whole.mean() > 0.5:  # a bare title among abstracts is often an editorial or a notice
        is_ripe &= whole
    if is_ripe.sum() < FEWEST_IN_PERIOD:
        return None
    rows = np.flatnonzero(is_ripe & (periods.number > periods.number[is_ripe].max() - 2 * SPAN))
    forecast, standing = _forecast(corpus, model, papers, rows, listing), listing.standing[rows]
    is_short = (forecast >= _HIGH_FORECAST) & (standing < _LOW_IMPACT) & ~listing.retracted[rows]
    short = np.flatnonzero(is_short)
    shown = short[np.argsort((standing - forecast)[short], kind="stable")][:count]
    return UnderCited(
        checked=len(rows),
        first=periods.labels[periods.number[rows].min()],
        last=periods.labels[periods.number[rows].max()],
        spearman=spearman(forecast, standing, np.ones((1, len(rows))))[0],
        found=len(short),
        papers=[
            UnderCitedPaper(
                **dict(paper),
                forecast_percentile=round(100 * float(forecast[place]), 1),
                topic=topic_names[rows[place]],
            )
            for place, paper in zip(shown, listing.listed(rows[shown]), strict=True)
        ],
    )


def _forecast(
    corpus: Corpus, model: Manifest, papers: Papers, rows: Indices, listing: Listing
) -> Floats:
    """Each row's score by the fold that left it out, as a percentile of its cohort."""
    folds = read_folds(corpus.workspace.folder(model))
    predict = method_named(ModelSummary.of(model).method).forecaster.predict
    scores = np.empty(len(rows))
    for number, fold in enumerate(folds):
        own = np.flatnonzero(rows % len(folds) == number)
        for start in range(0, len(own), _BLOCK):
            block = own[start : start + _BLOCK]
            scores[block] = predict(fold, as_drafts(fold, papers.take(rows[block])))
    return cohort_percentile(scores, listing.cohort[rows])
